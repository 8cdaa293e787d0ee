//! `thread_checkout {group}`: a worktree for each finished thread of a group, with one fetch and one
//! question for all. A thread that cannot be checked out does not stop the others.

mod report;

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::Instant;

pub use self::report::Output;
use self::report::Reason;
use super::sandbox::{Fetched, Sandbox};
use super::steps::{self, Inspected};
use super::unpushed;
use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::names::ThreadId;
use crate::backends::git::{Git, Repository, fetch, remote};
use crate::core::write::{Attempt, Request};
use crate::core::{Caller, Code, Result, Write};
use crate::jobs::{GroupId, JobName, State, group};

const READS_AT_ONCE: usize = 8;
/// Rebuilding unpushed work is mostly waiting for the sandbox, but holds its patches in memory.
const REBUILDS_AT_ONCE: usize = 4;
/// Left of the call's time for recording the result and sending it.
const TIME_TO_ANSWER: Duration = Duration::from_secs(1);

pub struct CheckoutGroup {
    pub caller: Arc<Caller>,
    pub session: Arc<CloudroomSession>,
    pub group: GroupId,
}

/// A thread of the group, under the name of its first job.
struct Target {
    name: JobName,
    thread: ThreadId,
}

struct Job<'a> {
    target: &'a Target,
    work: Inspected<'a>,
}

impl Write for CheckoutGroup {
    const TOOL: &'static str = super::CHECKOUT;
    const REPLAYS: bool = false;

    type Output = Output;

    fn request(&self) -> Request {
        super::request(&self.session, &self.group)
    }

    async fn perform(&self, attempt: &Attempt) -> Result<Output> {
        let mut output = Output::new(self.group.clone());
        let targets = self.targets(&mut output).await?;
        let sandboxes = self.read_sandboxes(&targets, &mut output).await;
        let Some((_, first)) = sandboxes.first() else { return Ok(output) };
        let mut repository = first.find_clone(&self.caller).await?;
        let _lock = steps::lock(&mut repository, attempt).await?;

        let deadline = attempt.deadline().at();
        fetch_branches(&repository.git, &sandboxes).await?;
        let mut jobs = inspect_all(&repository, sandboxes, deadline, &mut output).await?;
        self.ask_once(&mut jobs, attempt, &mut output).await?;
        let writes_files = jobs.iter().any(|job| job.work.writes_files());
        let applied = apply_all(&repository, jobs, deadline, &mut output);
        if writes_files {
            attempt.prepare(applied).await?
        } else {
            applied.await?
        }
        Ok(output)
    }
}

impl CheckoutGroup {
    async fn targets(&self, output: &mut Output) -> Result<Vec<Target>> {
        let members = group::visible_members(self.caller.core, &*self.session, &self.group).await?;
        let mut targets: Vec<Target> = Vec::new();
        for member in members {
            match (member.unsent, member.thread_id) {
                (Some(status), _) => output.skip_unsent(member.name, status.state),
                (None, Some(thread)) if targets.iter().all(|known| known.thread != thread) => {
                    targets.push(Target { name: member.name, thread });
                }
                // A follow-up, whose work is in its thread's checkout.
                (None, _) => {}
            }
        }
        Ok(targets)
    }

    async fn read_sandboxes<'a>(
        &'a self,
        targets: &'a [Target],
        output: &mut Output,
    ) -> Vec<(&'a Target, Sandbox<'a>)> {
        let reads = Vec::from_iter(targets.iter().map(|target| self.read_sandbox(&target.thread)));
        let results: Vec<_> = stream::iter(reads).buffered(READS_AT_ONCE).collect().await;
        let mut sandboxes = Vec::new();
        for (target, result) in targets.iter().zip(results) {
            match result {
                Ok(sandbox) => sandboxes.push((target, sandbox)),
                Err(reason) => output.skip(target, reason),
            }
        }
        sandboxes
    }

    /// The thread's newest job decides, since a tell from outside the group may have finished the
    /// work, or be changing it.
    async fn read_sandbox<'a>(&'a self, thread: &'a ThreadId) -> Result<Sandbox<'a>, Reason> {
        let mut handle = self.session.open_fresh(thread).await?;
        let (_, newest) = handle.find(&*self.session.transport, None).await?;
        if newest.status.state != State::Completed {
            return Err(Reason::NotCompleted(newest.status.state));
        }
        Ok(Sandbox::read(&self.session, thread).await?)
    }

    /// After a no, only the jobs that need no consent are left.
    async fn ask_once(
        &self,
        jobs: &mut Vec<Job<'_>>,
        attempt: &Attempt,
        output: &mut Output,
    ) -> Result<()> {
        let risky: Vec<&Job> = jobs.iter().filter(|job| job.work.needs_consent()).collect();
        if risky.is_empty() {
            return Ok(());
        }
        match attempt.consent(report::question(&self.group, &risky)).await {
            Ok(_) => Ok(()),
            Err(error) if error.is(Code::ConsentDeclined) => {
                for job in jobs.extract_if(.., |job| job.work.needs_consent()) {
                    output.skip(job.target, error.clone().into());
                }
                Ok(())
            }
            Err(error) => {
                let names = Vec::from_iter(risky.iter().map(|job| &job.target.name));
                Err(error.with("risky_jobs", names))
            }
        }
    }
}

/// Each thread's own fetch then finds its branch here.
async fn fetch_branches(git: &Git, sandboxes: &[(&Target, Sandbox<'_>)]) -> Result<()> {
    let Some((_, first)) = sandboxes.first() else { return Ok(()) };
    let Some(remote) = remote::find(git, &first.repo).await else { return Ok(()) };
    let in_same_repo = sandboxes.iter().filter(|(_, sandbox)| sandbox.repo == first.repo);
    let branches: Vec<&str> = in_same_repo.map(|(_, sandbox)| &*sandbox.branch).collect();
    fetch::branches(git, &remote, &branches).await.map(drop)
}

/// Threads without a worktree come first, so that a call that ran out of time gets further when it
/// is repeated.
async fn inspect_all<'a>(
    repository: &Repository,
    mut sandboxes: Vec<(&'a Target, Sandbox<'a>)>,
    deadline: Instant,
    output: &mut Output,
) -> Result<Vec<Job<'a>>> {
    let trees = repository.worktrees().await?;
    sandboxes
        .sort_by_key(|(target, _)| trees.iter().any(|tree| tree.thread() == Some(&*target.thread)));
    let end = halfway_to(deadline);
    let fetches = sandboxes.iter().map(|(_, sandbox)| fetch_before(end, sandbox, &repository.git));
    let fetches = Vec::from_iter(fetches);
    let results: Vec<_> = stream::iter(fetches).buffered(REBUILDS_AT_ONCE).collect().await;

    let (end, mut jobs) = (halfway_to(deadline), Vec::new());
    for ((target, sandbox), fetched) in sandboxes.into_iter().zip(results) {
        match fetched {
            Err(reason) => output.skip(target, reason),
            Ok(_) if Instant::now() > end => output.skip(target, Reason::OutOfTime),
            Ok(fetched) => match Inspected::of_fetched(repository, sandbox, fetched).await {
                Ok(work) if work.is_empty() => output.skip(target, Reason::NoChanges),
                Ok(work) => jobs.push(Job { target, work }),
                Err(error) => output.skip(target, error.into()),
            },
        }
    }
    Ok(jobs)
}

async fn fetch_before(end: Instant, sandbox: &Sandbox<'_>, git: &Git) -> Result<Fetched, Reason> {
    if Instant::now() > end {
        return Err(Reason::OutOfTime);
    }
    Ok(unpushed::fetch(sandbox, git).await?)
}

/// Each stage leaves half of the remaining time to those that follow it.
fn halfway_to(deadline: Instant) -> Instant {
    let now = Instant::now();
    now + deadline.saturating_duration_since(now) / 2
}

/// Stops in time for the caller to hear how far it got.
async fn apply_all(
    repository: &Repository,
    jobs: Vec<Job<'_>>,
    deadline: Instant,
    output: &mut Output,
) -> Result<()> {
    let mut slowest = Duration::ZERO;
    for Job { target, work } in jobs {
        let started = Instant::now();
        if !slowest.is_zero() && started + 2 * slowest + TIME_TO_ANSWER > deadline {
            output.skip(target, Reason::OutOfTime);
            continue;
        }
        match apply(repository, work).await {
            Ok(checkout) => output.add(target, checkout),
            Err(error) => output.skip(target, error.into()),
        }
        slowest = slowest.max(started.elapsed());
    }
    Ok(())
}

async fn apply(repository: &Repository, mut work: Inspected<'_>) -> Result<super::Output> {
    // An earlier thread of the group may have taken the branch's name since the plan was made.
    if work.is_new() {
        work.plan = repository.plan(&work.source()).await?;
    }
    work.apply(repository).await?;
    work.output(repository).await
}
