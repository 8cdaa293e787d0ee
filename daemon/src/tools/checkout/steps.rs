//! The steps of one thread's checkout, which a single checkout and a group's have in common.

use super::report::{self, Output, PATHS_IN_RESULT};
use super::sandbox::{Fetched, Sandbox, Tell};
use super::unpushed::{self, Unpushed};
use crate::backends::git::risk_scan::{self, RiskScan};
use crate::backends::git::worktree::{Plan, Source, Step};
use crate::backends::git::{Repository, missing};
use crate::core::Result;
use crate::core::locks::LockGuard;
use crate::core::view::inert;
use crate::core::write::Attempt;
use crate::tools::files::SnapshotCheck;

const REASON_CHARS: usize = 500;

/// Takes the repository's lock, and reads the configuration that the last holder may have changed.
pub async fn lock(repository: &mut Repository, attempt: &Attempt) -> Result<LockGuard> {
    let lock = attempt.lock("repository", &repository.common.to_string_lossy()).await?;
    repository.git.read_config().await?;
    Ok(lock)
}

/// A thread's work, fetched and scanned. None of its files is on disk yet.
pub struct Inspected<'a> {
    pub sandbox: Sandbox<'a>,
    fetched: Fetched,
    pub scan: RiskScan,
    pub plan: Plan,
    local_changes: Option<SnapshotCheck>,
}

impl<'a> Inspected<'a> {
    pub async fn new(repository: &Repository, sandbox: Sandbox<'a>) -> Result<Self> {
        let fetched = unpushed::fetch(&sandbox, &repository.git).await?;
        Self::of_fetched(repository, sandbox, fetched).await
    }

    pub async fn of_fetched(
        repository: &Repository,
        sandbox: Sandbox<'a>,
        fetched: Fetched,
    ) -> Result<Self> {
        let source = source(&sandbox, &fetched);
        let (plan, scan, local_changes) = tokio::try_join!(
            repository.plan(&source),
            risk_scan::scan(repository, source.remote, source.commit),
            SnapshotCheck::of(sandbox.session, sandbox.thread, &repository.git, source.commit)
        )?;
        // The worktree may hold the only copy of what is now left out.
        if let (Step::Replace { .. }, Unpushed::LeftOut(why)) = (&plan.step, &fetched.unpushed) {
            let kept = "The worktree keeps its unpushed work, since the newer cannot be had whole.";
            return Err(Tell::to_push(sandbox.thread).recommend_in(why.clone().preface(kept)));
        }
        Ok(Self { sandbox, fetched, scan, plan, local_changes })
    }

    pub fn source(&self) -> Source<'_> {
        source(&self.sandbox, &self.fetched)
    }

    pub fn writes_files(&self) -> bool {
        !matches!(self.plan.step, Step::Keep)
    }

    /// Whether it has no worktree yet.
    pub fn is_new(&self) -> bool {
        matches!(self.plan.step, Step::Create { .. })
    }

    /// Whether a new worktree would hold nothing that the clone lacks.
    pub fn is_empty(&self) -> bool {
        self.is_new() && self.scan.line_counts.is_empty() && !self.sandbox.has_uncommitted
    }

    pub fn needs_consent(&self) -> bool {
        self.writes_files() && !self.scan.risks.is_empty()
    }

    pub async fn apply(&self, repository: &Repository) -> Result<()> {
        repository.apply(&self.plan, &self.source()).await
    }

    /// Describes the worktree once the plan has been applied.
    pub async fn output(self, repository: &Repository) -> Result<Output> {
        let reused = !self.is_new();
        let Self { sandbox, fetched, scan, plan, local_changes } = self;
        let Fetched { commit, found_on, unpushed, .. } = fetched;
        let missing = missing::find(&repository.git, &plan, &scan).await?;
        let build_files = scan.build_files.iter().take(PATHS_IN_RESULT);
        let is_own_commit = matches!(unpushed, Unpushed::Included { .. });
        let (warning, mut notes) = match unpushed {
            Unpushed::Nothing => (None, Vec::new()),
            Unpushed::Included { notes } => (None, notes),
            Unpushed::LeftOut(why) => {
                let what = "The sandbox has uncommitted work, which is not in this checkout.";
                let why = inert::excerpt(why.message(), REASON_CHARS);
                (Some(format!("{what} {why}")), Vec::new())
            }
        };
        let (previous_commit, previous_branch) = match plan.step {
            Step::FastForward { from } => (Some(from), None),
            Step::Replace { from, keep_on } => (Some(from), keep_on),
            Step::Keep | Step::Create { .. } => (None, None),
        };
        notes.extend(previous_branch.iter().map(|branch| {
            format!("Some work of the last checkout is gone from the sandbox. {branch} keeps it.")
        }));
        let thread_tell = warning.is_some().then(|| Tell::to_push(sandbox.thread));
        Ok(Output {
            thread_id: sandbox.thread.to_string(),
            path: plan.path.to_string_lossy().into_owned(),
            branch: plan.branch,
            reused,
            previous_commit,
            previous_branch,
            diffstat: scan.line_counts.into_iter().collect(),
            ahead_of_sandbox: !is_own_commit && commit != *sandbox.head,
            commit,
            unpushed: is_own_commit,
            notes,
            found_on: found_on.map(|base| base.to_string()),
            stale: !sandbox.is_awake,
            warning,
            thread_tell,
            missing,
            local_changes,
            build_files: build_files.map(|path| report::legible(path)).collect(),
            build_files_omitted: scan.build_files.len().saturating_sub(PATHS_IN_RESULT),
        })
    }
}

fn source<'a>(sandbox: &'a Sandbox, fetched: &'a Fetched) -> Source<'a> {
    let Fetched { remote, commit, .. } = fetched;
    Source { thread: sandbox.thread, remote, branch: &sandbox.branch, commit }
}
