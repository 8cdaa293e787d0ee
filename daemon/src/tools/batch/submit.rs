//! `thread_batch`: checks a batch, and journals it in one transaction. It sends nothing itself.

use std::sync::Arc;

use roomd_shim::service::Service;
use serde_json::json;

use super::input::Input;
use super::output::{BatchOutput, JobRow};
use super::plan::{Plan, PlannedJob};
use super::{local_files, spending};
use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::policy::CloudroomPolicy;
use crate::core::blocking::blocking;
use crate::core::write::{Attempt, Request, Retry, WriteResult};
use crate::core::{Call, Caller, Core, Result, Write};
use crate::jobs::group::store::{self, Addition, NewJob};
use crate::jobs::{State, group, scheduler};

pub const BATCH: &str = "thread_batch";
pub const ABOUT: &str = "Start many Cloud jobs as a group. roomd starts each once when due, even after you quit. \
    Spawn inputs here are defaults. after, fork and tell wait for a job: give its name, request_id or thread id.";

const NEXT: &str = "Give the group to thread_wait.";
const NEXT_IF_CUT: &str =
    "Give the group to thread_wait. thread_list with the group has every job.";
const NO_SERVICE: &str = "After a reboot, jobs that still wait their turn start only once roomd does. \
    The person can have it start at login, with: roomd service install";

struct Submit {
    session: Arc<CloudroomSession>,
    caller: Arc<Caller>,
    input: Input,
    /// What the jobs are sent under, once the caller has gone.
    policy: CloudroomPolicy,
}

pub async fn batch(
    session: Arc<CloudroomSession>,
    call: Call,
    input: Input,
) -> WriteResult<BatchOutput> {
    let (core, policy) = (call.caller.core, session.policy());
    let policy = CloudroomPolicy { settings: policy.settings.for_batch(), ..policy };
    let (recorded, has_service) = tokio::join!(
        call.write(Submit { session, caller: call.caller.clone(), input, policy }),
        has_service(core)
    );
    let mut recorded = recorded?;
    let output = &mut recorded.output;
    if recorded.replayed {
        update_states(core, output).await;
    }
    if !has_service && output.has_later_jobs {
        output.warning = Some(match output.warning.take() {
            Some(first) => format!("{first} {NO_SERVICE}"),
            None => NO_SERVICE.to_owned(),
        });
    }
    if !call.caller.is_person() {
        output.cut_to_fit();
        output.note = Some(if output.more_jobs > 0 { NEXT_IF_CUT } else { NEXT }.to_owned());
    }
    Ok(recorded)
}

async fn has_service(core: &'static Core) -> bool {
    // The panic hook logs a failure.
    blocking(|| Ok(Service::find(&core.paths).is_some())).await.unwrap_or(false)
}

async fn update_states(core: &Core, output: &mut BatchOutput) {
    for job in &mut output.jobs {
        // The store logs a fault, and the recorded state is then given.
        if let Ok(Some(member)) = group::member_of(core, &job.request_id).await {
            job.state = member.status().state;
        }
    }
}

impl Write for Submit {
    const TOOL: &'static str = BATCH;
    const RETRY: Retry = Retry::WithFreshId;

    type Output = BatchOutput;

    fn request(&self) -> Request {
        let (id, server) = (self.input.request_id.clone(), self.session.server.name().to_owned());
        Request { id, server, target: None, arguments: self.input.arguments() }
    }

    async fn perform(&self, attempt: &Attempt) -> Result<BatchOutput> {
        let (session, input, core) = (&self.session, &self.input, self.session.server.core);
        if let Some(group) = &input.group {
            attempt.hold(attempt.lock("group", group).await?);
        }
        let mut plan = Plan::check(session, input, &attempt.id()).await?;
        let attachments =
            local_files::attach(&self.caller, input, &mut plan, &attempt.id()).await?;
        let warning = local_files::warning(session, &self.caller, &plan).await;

        // Two batches at once must not both be counted as within the limit.
        attempt.hold(attempt.lock("batches", "all").await?);
        if let Some(question) = spending::question(session, &plan, &attachments).await? {
            attachments.ask(attempt, question).await?;
        }
        attachments.keep().await?;

        let at_once = input.max_parallel.unwrap_or(usize::MAX).min(session.settings.max_running);
        let has_later_jobs = plan.jobs.len() > at_once
            || plan.jobs.iter().flat_map(|job| &job.waits_on).any(|other| !other.had_ended);
        let rows = plan.jobs.iter().map(|job| JobRow {
            name: job.name.clone(),
            request_id: job.request_id.clone(),
            state: State::Queued,
        });
        let rows: Vec<JobRow> = rows.collect();
        let addition = Addition {
            group: input.group.clone(),
            batch: attempt.id(),
            server: session.server.name().to_owned(),
            label: input.label.as_deref().map(str::to_owned),
            max_parallel: input.max_parallel,
            jobs: plan.jobs.into_iter().map(new_job).collect(),
            answers: plan.answers,
        };
        let sent = attachments.sent();
        let add = move |db: &rusqlite::Connection, seq: i64| {
            let group = store::add(core, db, seq, addition)?;
            Ok(BatchOutput { warning, sent, has_later_jobs, ..BatchOutput::new(group, rows) })
        };
        let output = attempt.apply::<Self>(&self.policy, add).await?;
        scheduler::wake(core, &output.group);
        Ok(output)
    }

    async fn replay(&self, recorded: &BatchOutput, _: &Attempt) -> Result<()> {
        let core = self.session.server.core;
        group::visible_members(core, &*self.session, &recorded.group).await?;
        local_files::check_unchanged(&self.caller, &self.input, recorded).await
    }

    fn created(output: &BatchOutput) -> Option<String> {
        Some(output.group.to_string())
    }
}

fn new_job(job: PlannedJob) -> NewJob {
    NewJob {
        name: job.name,
        request_id: job.request_id,
        title: job.title,
        repo: job.repo,
        provider: job.agent.provider.as_deref().map(str::to_owned),
        model: job.agent.model.as_deref().map(str::to_owned),
        waits_on: job.waits_on,
        instruction: json!(job.instruction),
    }
}
