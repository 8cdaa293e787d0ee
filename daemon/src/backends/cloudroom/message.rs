//! Recognising one message in a thread's queue and events, by its key and never by its text.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::ProjectRef;
use super::history::Topic;
use super::names::ThreadId;
use super::settings::TransportKind;
use crate::core::Core;
use crate::core::clock::Millis;
use crate::core::journal::{Entry, RequestId};
use crate::core::tool::Turn;
use crate::core::write::digest;

pub const SPAWN: &str = "thread_spawn";
pub const TELL: &str = "thread_tell";

/// How the id of a child thread's report to its parent starts.
pub const REPORT: &str = "notice_";

/// How the prompt starts with which Cloudroom resumes a turn after a provider's limit.
pub const RESUME_PROMPT: &str = "[Cloudroom automation \"Resume after ";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Message {
    /// The prompt of a spawn.
    First(ThreadId),
    /// Sent by roomd under this key, to which the server may add its tag.
    Keyed { key: String, is_steer: bool, sent_at: Millis },
    /// Seen in the queue under this id.
    Queued(String),
    /// Seen in the events under this `creq_` id.
    Requested(String),
    /// Sent by a `room-cli` that takes no key.
    Untraceable,
}

/// What the journal keeps of a spawn or a tell, to find it again.
#[derive(Serialize, Deserialize)]
pub struct Note {
    pub transport: TransportKind,
    pub key: Option<String>,
    pub is_steer: bool,
    pub home: ProjectRef,
    /// Of the first attempt.
    pub sent_at: Millis,
    /// The model that the message was sent to. Absent from older records.
    pub model: Option<String>,
}

impl Note {
    pub fn of(entry: &Entry) -> Option<Self> {
        Self::deserialize(&entry.note).ok()
    }

    /// The message that a tell with this note sent.
    pub fn message(&self) -> Message {
        let Self { is_steer, sent_at, .. } = *self;
        self.key.clone().map_or(Message::Untraceable, |key| Message::Keyed {
            key,
            is_steer,
            sent_at,
        })
    }
}

/// The names under which a message may appear.
#[derive(Default)]
pub struct Aliases {
    /// In the queue, and as the id of the turn that it starts.
    pub ids: Vec<String>,
    /// In `client/turn/requested` and `turn/input/accepted`.
    pub creqs: Vec<String>,
}

impl Aliases {
    /// The topics of the events that request and accept it.
    pub fn as_messages(&self) -> impl Iterator<Item = Topic<'_>> {
        self.creqs.iter().map(|creq| Topic::Message(creq))
    }
}

impl Message {
    /// The thread and message of a request that starts a turn.
    pub fn of(core: &Core, entry: &Entry) -> Option<(ThreadId, Self)> {
        let thread: ThreadId = entry.target.as_ref()?.parse().ok()?;
        let message = match core.turn_started_by(&entry.tool)? {
            Turn::First => Self::First(thread.clone()),
            Turn::FollowUp => Note::of(entry)?.message(),
        };
        Some((thread, message))
    }

    /// The key under which Cloudroom can look it up.
    pub fn key(&self) -> Option<String> {
        match self {
            Self::First(thread) => Some(format!("first_{thread}")),
            Self::Keyed { key, .. } | Self::Queued(key) => Some(key.clone()),
            Self::Requested(_) | Self::Untraceable => None,
        }
    }

    pub fn is_steer(&self) -> bool {
        matches!(self, Self::Keyed { is_steer: true, .. })
    }

    /// `tags` are the installation tags seen in this thread's message ids.
    pub fn aliases(&self, tags: &[String]) -> Aliases {
        let ids: Vec<String> = match self {
            Self::Requested(creq) => return Aliases { ids: Vec::new(), creqs: vec![creq.clone()] },
            Self::Keyed { key, .. } => {
                let keys = [key.clone()].into_iter().chain(self.keys_if_refused(tags));
                keys.flat_map(|key| spellings(&key, tags)).collect()
            }
            other => other.key().into_iter().collect(),
        };
        Aliases { creqs: ids.iter().map(|id| creq(id)).collect(), ids }
    }

    /// A steer that the remote agent refuses is queued under a key made from its id.
    pub fn keys_if_refused(&self, tags: &[String]) -> Vec<String> {
        let Self::Keyed { key, is_steer: true, .. } = self else { return Vec::new() };
        spellings(key, tags).iter().map(|id| format!("queued-{}", &digest(id)[..32])).collect()
    }
}

/// 32 hex digits pass through Cloudroom unchanged, where a hyphenated UUID would not.
pub fn key_of(request: &RequestId) -> String {
    request.lowercase().replace('-', "")
}

/// The installation's tag, if the id has one.
pub fn tag_of(id: &str) -> Option<&str> {
    let (tag, _) = id.strip_prefix("app_")?.split_once('_')?;
    (tag.len() == 12).then_some(tag)
}

fn spellings(key: &str, tags: &[String]) -> Vec<String> {
    tags.iter().map(|tag| format!("app_{tag}_{key}")).chain([key.to_owned()]).collect()
}

/// The first 48 bits of the id's SHA-256, as ten digits of Cloudroom's base 32.
pub fn creq(id: &str) -> String {
    const DIGITS: &[u8; 32] = b"23456789abcdefghijkmnpqrstuvwxyz";
    let bits =
        Sha256::digest(id)[..6].iter().fold(0usize, |bits, byte| bits << 8 | usize::from(*byte));
    let digits = (0..10).rev().map(|digit| char::from(DIGITS[bits >> (5 * digit) & 31]));
    "creq_".chars().chain(digits).collect()
}

#[cfg(test)]
mod tests {
    use super::creq;

    #[test]
    fn client_request_ids_match_cloudrooms() {
        assert_eq!(creq("first_thr_example234"), "creq_88a58845xw");
        assert_eq!(creq("job-0001"), "creq_4dtc4pg9u3");
        assert_eq!(creq("app_0123456789ab_job-0001"), "creq_63mp9stnif");
    }
}
