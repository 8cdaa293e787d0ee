//! What a batch takes from its caller's disk: attachments, and a look at the clone.

use std::sync::Arc;

use super::input::{Input, JobInput, in_job};
use super::instruction::{Instruction, Start};
use super::output::BatchOutput;
use super::plan::{Plan, PlannedJob};
use crate::backends::cloudroom::CloudroomSession;
use crate::core::journal::RequestId;
use crate::core::{Caller, Code, Error, Result};
use crate::jobs::group::{self, store};
use crate::tools::files::{self, BatchAttachments, Selection};
use crate::tools::threads::spawn::local_work;

/// Gives each job of the plan its attachments, and refuses a base branch that is only local.
pub async fn attach(
    caller: &Arc<Caller>,
    input: &Input,
    plan: &mut Plan,
    batch_id: &RequestId,
) -> Result<BatchAttachments> {
    let mut attachments = BatchAttachments::new(caller.clone(), batch_id.clone());
    let mut checked_bases = Vec::new();
    for (index, (job, asked)) in plan.jobs.iter_mut().zip(input.jobs()?).enumerate() {
        let PlannedJob { name, repo, instruction, .. } = job;
        let located = |error| in_job(error, index, Some(&asked.name));
        if let Start::Afresh { github_repo: Some(repo), base_branch: Some(branch) } =
            &instruction.start
            && !checked_bases.contains(&(repo.clone(), branch.clone()))
        {
            local_work::check_base_branch(caller, repo, branch).await.map_err(located)?;
            checked_bases.push((repo.clone(), branch.clone()));
        }
        let repo = repo.as_ref().and_then(|repo| repo.parse().ok());
        let kept =
            attachments.add(name, selection(&asked, input), repo, instruction.attached.take());
        instruction.attached = kept.await.map_err(located)?;
    }
    Ok(attachments)
}

/// What the first job that starts from GitHub lacks of the caller's clone.
pub async fn warning(session: &CloudroomSession, caller: &Caller, plan: &Plan) -> Option<String> {
    let (repo, base) = plan.jobs.iter().find_map(|job| match &job.instruction {
        Instruction { attached: Some(kept), .. } if kept.has_local_changes() => None,
        Instruction { start: Start::Afresh { github_repo, base_branch }, .. } => {
            Some((github_repo.as_ref(), base_branch.as_ref()))
        }
        _ => None,
    })?;
    local_work::warning(session, caller, repo, base).await
}

/// For a repeat: fails if the files that the batch names are not those that it was accepted with.
pub async fn check_unchanged(
    caller: &Arc<Caller>,
    input: &Input,
    recorded: &BatchOutput,
) -> Result<()> {
    let (core, mut jobs) = (caller.core, Vec::new());
    for (asked, row) in input.jobs()?.iter().zip(&recorded.jobs) {
        let selection = selection(asked, input);
        if selection.files.is_none() && selection.local_changes.is_none() {
            continue;
        }
        let Some(member) = group::member_of(core, &row.request_id).await? else { continue };
        let stored = core.journal.store.read(move |db| store::instruction(db, &member)).await?;
        let instruction = stored.map(serde_json::from_value::<Instruction>).transpose();
        let instruction = instruction.map_err(|why| Error::new(Code::OperationFailed, why))?;
        jobs.extend(instruction.and_then(|it| it.attached).map(|kept| (selection, kept)));
    }
    files::check_unchanged(caller, jobs).await
}

/// A job that continues another has the batch's attachments in its sandbox already.
fn selection(job: &JobInput, batch: &Input) -> Selection {
    let (mut files, mut local_changes) = (job.files.clone(), job.local_changes);
    if job.fork.is_none() && job.tell.is_none() {
        files = files.or_else(|| batch.files.clone());
        local_changes = local_changes.or(batch.local_changes);
    }
    Selection { files, local_changes }
}
