//! Whether archiving a thread could lose work. Cloudroom stops the sandbox even in mid-turn, and
//! may keep no backup of its disk. It checks neither.

use std::collections::HashSet;

use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::model::ThreadDetails;
use crate::backends::cloudroom::names::ThreadId;
use crate::core::{Caller, Result};
use crate::jobs::{JobId, Member, State, group};
use crate::tools::checkout::saved::{Saved, is_saved};

const BUSY: &str = "It is still at work, or has work waiting. Wait for it, or stop it.";

/// The reason, if there is one. Cloudroom archives a thread's descendants with it, so they count.
pub async fn of_family(
    session: &CloudroomSession,
    caller: &Caller,
    root: &ThreadId,
) -> Result<Option<String>> {
    let (mut unchecked, mut seen) = (vec![root.clone()], HashSet::new());
    while let Some(id) = unchecked.pop() {
        if !seen.insert(id.clone()) {
            continue;
        }
        match of_thread(session, caller, &id).await? {
            Some(reason) if id == *root => return Ok(Some(reason)),
            Some(reason) => return Ok(Some(format!("Its child {id} would go with it. {reason}"))),
            None => {}
        }
        let children = session.transport.children(&id).await?;
        unchecked.extend(children.into_iter().map(|child| child.id));
    }
    Ok(None)
}

/// The state of the thread's newest job.
pub async fn state(session: &CloudroomSession, id: &ThreadId) -> Result<State> {
    let (_, newest) = session.open_fresh(id).await?.find(&*session.transport, None).await?;
    Ok(newest.status.state)
}

async fn of_thread(
    session: &CloudroomSession,
    caller: &Caller,
    id: &ThreadId,
) -> Result<Option<String>> {
    let (details, _) = session.inspect(id).await?;
    if is_busy(&details, state(session, id).await?) {
        return Ok(Some(BUSY.to_owned()));
    }
    if let Some(job) = job_waiting_for(session, id).await? {
        return Ok(Some(format!(
            "The job {} of {} is still to go on from it.",
            job.name, job.group
        )));
    }
    if details.cloud.failed_start == Some(true) {
        return Ok(None);
    }
    Ok(match is_saved(session, caller, id).await? {
        Saved::No(reason) => Some(format!("Its work may be only in its sandbox. {reason}")),
        Saved::NoRepository | Saved::Unchanged | Saved::Pushed | Saved::CheckedOut => None,
    })
}

/// A job that has not been sent, and will fork this thread or follow up on it.
async fn job_waiting_for(session: &CloudroomSession, id: &ThreadId) -> Result<Option<Member>> {
    let core = session.server.core;
    for group in group::open_ids(core).await? {
        for job in group::members(core, &group).await?.into_iter().filter(Member::is_pending) {
            let source = job.waits_on.iter().find(|dependency| dependency.is_source);
            let thread = match source.map(|source| &source.id) {
                Some(JobId::Thread(thread)) => Some(thread.to_string()),
                Some(JobId::Request(request)) => core
                    .journal
                    .find(Some(&job.server), request)
                    .await?
                    .and_then(|sent| sent.target),
                Some(JobId::Task(_)) | None => None,
            };
            if thread.as_deref() == Some(id) {
                return Ok(Some(job));
            }
        }
    }
    Ok(None)
}

fn is_busy(details: &ThreadDetails, newest_job: State) -> bool {
    let thread = &details.thread;
    let may_go_on = !newest_job.is_final() && newest_job != State::Unknown;
    may_go_on
        || !thread.is_at_rest()
        || details.has_undelivered()
        || thread.queued_message_count.is_some_and(|count| count > 0)
        || thread.background_count().is_some_and(|count| count > 0)
}
