//! Following a job of a group for as long as it waits in roomd.

use std::ops::ControlFlow;
use std::sync::Arc;

use tokio::sync::broadcast;

use super::{Member, existing_member, member_of, unknown};
use crate::core::journal::RequestId;
use crate::core::{Code, Core, Result};
use crate::jobs::{Backend, JobReport, Watch};

/// A follower that falls further behind than this reads its job again.
const BACKLOG: usize = 1024;

/// Names each job whose standing in the journal has changed.
struct Changes(broadcast::Sender<RequestId>);

impl Default for Changes {
    fn default() -> Self {
        Self(broadcast::Sender::new(BACKLOG))
    }
}

pub fn note_change(core: &'static Core, id: &RequestId) {
    // This fails only when nobody follows any job.
    let _ = core.shared::<Changes>().0.send(id.clone());
}

/// Reports on a request while it is an unsent job. Gives `Continue` if there is more to learn from
/// the journal's entry, as there is for any request outside a group.
pub(in crate::jobs) async fn follow(
    core: &'static Core,
    backends: &[Arc<dyn Backend>],
    id: &RequestId,
    watch: &Watch<'_>,
) -> Result<ControlFlow<()>> {
    let mut changes = core.shared::<Changes>().0.subscribe();
    let mut member = match member_of(core, id).await {
        // The store logs the fault. Looking for the entry meets it too, and knows what to do.
        Err(error) if error.is(Code::StorageUnavailable) => None,
        member => member?,
    };
    while let Some(job) = &member {
        // A tell that may have arrived can still be found in its thread.
        let is_on_thread = job.is_lost() && job.thread_id.is_some();
        let Some(status) = job.unsent.clone().filter(|_| !is_on_thread) else { break };
        let backend = backends.iter().find(|backend| backend.server() == job.server);
        job.check_visible(&**backend.ok_or_else(|| unknown(&job.group))?)?;

        let has_ended = status.state.is_final();
        (watch.post)(JobReport {
            request_id: Some(job.request_id.clone()),
            title: job.title.clone(),
            model: job.model.clone(),
            repo: job.repo.clone(),
            status,
            ..JobReport::default()
        });
        if has_ended || watch.is_last_look {
            return Ok(ControlFlow::Break(()));
        }
        next_change(&mut changes, &job.request_id).await;
        member = member_of(core, id).await?;
    }
    Ok(ControlFlow::Continue(()))
}

/// Waits until a job has been sent, or never will be.
pub async fn until_settled(core: &'static Core, id: &RequestId) -> Result<Member> {
    let mut changes = core.shared::<Changes>().0.subscribe();
    loop {
        let member = existing_member(core, id).await?;
        if !member.is_pending() {
            return Ok(member);
        }
        next_change(&mut changes, &member.request_id).await;
    }
}

async fn next_change(changes: &mut broadcast::Receiver<RequestId>, id: &RequestId) {
    while changes.recv().await.is_ok_and(|changed| changed != *id) {}
}
