//! Replaces every id with a numbered one. People choose some ids, so an id can be private too.

use std::collections::HashMap;

use super::Source;
use crate::backends::cloudroom::history::LifecycleKind;
use crate::backends::cloudroom::message::{Message, creq};

pub const THREAD: &str = "thr_trace";

/// Of the traced job, unless it is the thread's first.
pub const REQUEST_ID: &str = "00000000-0000-4000-8000-000000000001";

/// These say who sent a message, so they are kept.
const MESSAGE_PREFIXES: [&str; 3] = ["auto_", "notice_", "continue_"];

pub struct Ids {
    /// The new id of each message or turn, by the `creq_` hash of its old id. Events name a message
    /// in both ways, and the two must still match afterwards.
    messages: HashMap<String, String>,
    threads: HashMap<String, String>,
    items: HashMap<String, String>,
    is_first_job: bool,
}

impl Ids {
    pub fn new(Source { snapshot, history, message, .. }: &Source) -> Self {
        let thread = &snapshot.details.thread.id;
        let first = Message::First(thread.clone()).aliases(&[]).creqs;
        let own = message.aliases(&history.tags).creqs;
        let mut ids = Self {
            messages: HashMap::new(),
            threads: HashMap::from([(thread.to_string(), THREAD.to_owned())]),
            items: HashMap::new(),
            is_first_job: own == first,
        };
        for hash in own {
            ids.messages.insert(hash, REQUEST_ID.replace('-', ""));
        }
        for hash in first {
            ids.messages.insert(hash, format!("first_{THREAD}"));
        }

        // A hash can come before the id that it was made from, and only the id shows the prefix.
        for event in &history.lifecycle {
            if let LifecycleKind::Requested { message: Some(id), .. } = &event.what {
                ids.message(id);
            }
            if let Some(turn) = &event.turn {
                ids.message(turn);
            }
        }
        for queued in &snapshot.queue {
            ids.message(&queued.id);
        }
        ids
    }

    pub fn is_first_job(&self) -> bool {
        self.is_first_job
    }

    pub fn message(&mut self, id: &str) -> String {
        let prefix = MESSAGE_PREFIXES.into_iter().find(|prefix| id.starts_with(prefix));
        numbered(&mut self.messages, &creq(id), prefix.unwrap_or("message_"))
    }

    pub fn message_hash(&mut self, hash: &str) -> String {
        creq(&numbered(&mut self.messages, hash, "message_"))
    }

    pub fn thread(&mut self, id: &str) -> String {
        numbered(&mut self.threads, id, "thr_other")
    }

    pub fn item(&mut self, id: &str) -> String {
        numbered(&mut self.items, id, "item_")
    }
}

fn numbered(known: &mut HashMap<String, String>, old: &str, prefix: &str) -> String {
    let number = known.len();
    known.entry(old.to_owned()).or_insert_with(|| format!("{prefix}{number}")).clone()
}
