//! Following a request up to the moment at which it is sent. From there on its backend follows it.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::group::unsent;
use super::{Backend, GroupId, JobReport, JobStatus, Notice, State, Watch};
use crate::core::consent::Verdict;
use crate::core::journal::{Entry, RequestId, Stage};
use crate::core::{Code, Core, Error, Result};

/// How often the journal is read while a request is being sent, or waits for the person.
const LOOK_AGAIN: Duration = Duration::from_millis(250);

const DECLINED: &str = "The person declined it, so it was never sent.";

pub async fn follow(
    core: &'static Core,
    backends: &[Arc<dyn Backend>],
    id: &RequestId,
    watch: &Watch<'_>,
) -> Result<()> {
    if unsent::follow(core, backends, id, watch).await?.is_break() {
        return Ok(());
    }
    let is_being_sent =
        || backends.iter().any(|backend| core.writes.is_under_way(backend.server(), id));
    loop {
        // Asked before and after the journal is read, since an attempt may end or begin meanwhile.
        let was_being_sent = is_being_sent();
        let found = find(core, backends, id).await;
        let may_change = was_being_sent || is_being_sent();
        let found = match found {
            // The store logs the fault, and the next look may succeed.
            Err(error) if may_change && error.is(Code::StorageUnavailable) => None,
            found => found?,
        };
        let report = match found {
            Some((backend, entry)) if matches!(entry.stage, Stage::Unknown | Stage::Done) => {
                return backend.follow_request(&entry, watch).await;
            }
            Some((_, entry)) if may_change => {
                JobReport::of_request(&entry, JobStatus::new(State::Queued))
            }
            None if may_change => JobReport {
                request_id: Some(id.clone()),
                status: JobStatus::new(State::Queued),
                ..JobReport::default()
            },
            None => return Err(not_a_job(core.journal.find(None, id).await?)),
            // It stays at this stage if its outcome could not be journaled.
            Some((backend, entry)) if entry.stage == Stage::Sending => {
                return backend.follow_request(&entry, watch).await;
            }
            Some((_, entry)) if entry.stage == Stage::Waiting => {
                awaiting_consent(core, &entry).await?
            }
            Some((_, entry)) => {
                (watch.post)(JobReport::of_request(&entry, never_sent(core, &entry).await?));
                return Ok(());
            }
        };
        (watch.post)(report);
        if watch.is_last_look {
            return Ok(());
        }
        sleep(LOOK_AGAIN).await;
    }
}

/// The newest request under this id that starts a job.
async fn find<'a>(
    core: &'static Core,
    backends: &'a [Arc<dyn Backend>],
    id: &RequestId,
) -> Result<Option<(&'a dyn Backend, Entry)>> {
    let mut entries = Vec::new();
    for backend in backends {
        let entry = core.journal.find(Some(backend.server()), id).await?;
        entries.extend(entry.map(|entry| (&**backend, entry)));
    }
    // Each backend has its own ids, so a caller may have used this one twice.
    entries.sort_by_key(|(_, entry)| Reverse(entry.seq));
    for (backend, entry) in entries {
        if backend.starts_job(&entry)? {
            return Ok(Some((backend, entry)));
        }
    }
    Ok(None)
}

/// A batch has a request id too, which is easily taken for one that can be waited for.
fn not_a_job(entry: Option<Entry>) -> Error {
    let message = match entry.and_then(|entry| entry.target?.parse::<GroupId>().ok()) {
        Some(group) => format!("This request_id is not a job's. Wait for its group, {group}."),
        None => "roomd has sent no spawn or tell under this request_id.".to_owned(),
    };
    Error::new(Code::UnknownId, message)
}

async fn never_sent(core: &'static Core, entry: &Entry) -> Result<JobStatus> {
    let reason = entry.reason.as_deref().unwrap_or_default();
    // A repeat of the call uses up the verdict, and leaves the error's code as the reason.
    let was_declined = reason == <&str>::from(Code::ConsentDeclined)
        || core.journal.verdict_on(entry.seq).await? == Some(Verdict::No);
    if was_declined {
        return Ok(JobStatus::because(State::Cancelled, DECLINED));
    }
    Ok(JobStatus::because(State::Failed, format!("It was never delivered: {reason}")))
}

async fn awaiting_consent(core: &'static Core, entry: &Entry) -> Result<JobReport> {
    let questions = core.journal.pending_questions().await?;
    if questions.iter().any(|question| question.request_id == entry.id) {
        let reason = format!(
            "It waits for the person to run `roomd approve {}`. Wait again for their decision.",
            entry.id
        );
        let report = JobReport::of_request(entry, JobStatus::because(State::NeedsInput, reason));
        return Ok(JobReport { notice: Some(Notice::NeedsConsent(entry.id.clone())), ..report });
    }
    let (state, reason) = match core.journal.verdict_on(entry.seq).await? {
        Some(Verdict::No) => (State::Cancelled, DECLINED),
        Some(Verdict::Yes { .. }) => {
            (State::Paused, "The person approved it. Repeat the call unchanged to send it.")
        }
        None => (
            State::Paused,
            "The person did not answer in time. Repeat the call unchanged to ask again.",
        ),
    };
    Ok(JobReport::of_request(entry, JobStatus::because(state, reason)))
}
