//! `thread_checkout`: a thread's pushed branch, in a worktree beside the caller's repository.
//!
//! The branch is untrusted. It is fetched, then scanned without being written out, and from there
//! on only its commit id is used. A risky one needs consent, which names that id.

pub mod doctor;
mod report;
mod sandbox;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use strum::{EnumMessage, IntoStaticStr, VariantArray};

use self::report::{Output, PATHS_IN_RESULT};
use self::sandbox::{Fetched, Sandbox, Tell};
use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::names::ThreadId;
use crate::backends::git::risk_scan;
use crate::backends::git::worktree::{Repository, Source, Step};
use crate::core::write::{Attempt, Request, WriteResult};
use crate::core::{Call, Caller, Code, Error, Result, Write};

pub const CHECKOUT: &str = "thread_checkout";
pub const ABOUT: &str = "Fetch a thread's pushed commits into a worktree beside this repository, \
    and return its path. Your own tree does not change. Call again for new commits.";

#[derive(Clone, Copy, Debug, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum CheckoutCode {
    BranchNotPushed,
    BranchBehind,
    BranchUnusable,
}

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    thread_id: ThreadId,
}

struct Checkout {
    caller: Arc<Caller>,
    session: Arc<CloudroomSession>,
    thread: ThreadId,
}

pub async fn checkout(
    session: Arc<CloudroomSession>,
    call: Call,
    input: Input,
) -> WriteResult<Output> {
    let call = match call.wait_limit {
        Some(timeout) => call.with_timeout(timeout),
        None => call,
    };
    let result = call
        .write(Checkout { caller: call.caller.clone(), session, thread: input.thread_id })
        .await;
    result.map_err(|failure| {
        failure.map(|error| {
            if error.is(Code::Timeout) {
                error.guide("Call again. If the fetch is too slow, `roomd checkout` waits longer.")
            } else {
                error
            }
        })
    })
}

impl Write for Checkout {
    const TOOL: &'static str = CHECKOUT;
    const REPLAYS: bool = false;

    type Output = Output;

    /// The server is `git`, because nothing is written to Cloudroom.
    fn request(&self) -> Request {
        let arguments = json!({ "cloudroom": self.session.server.name() });
        Request { id: None, server: "git".into(), target: Some(self.thread.to_string()), arguments }
    }

    async fn perform(&self, attempt: &Attempt) -> Result<Output> {
        let (thread, caller) = (&self.thread, &self.caller);
        let (sandbox, repository) =
            tokio::join!(Sandbox::read(&self.session, thread), Repository::of(caller));
        let sandbox = sandbox?;
        let mut repository = repository.map_err(|error| sandbox.suggest_clone(error))?;
        let _lock = attempt.lock("repository", &repository.common.to_string_lossy()).await?;
        // A checkout that held the lock before us may have created a branch.
        repository.git.read_config().await?;

        let Fetched { remote, commit, found_on } = sandbox.fetch(&repository.git).await?;
        let source = Source { thread, remote: &remote, branch: &sandbox.branch, commit: &commit };
        let (plan, scan) = tokio::try_join!(
            repository.plan(&source),
            risk_scan::scan(&repository.git, &repository.root, &commit)
        )?;
        if !matches!(plan.step, Step::Keep) {
            if !scan.risks.is_empty() {
                let question = report::question(&sandbox.repo, &source, &plan, &scan.risks);
                let named = report::sample(&scan.risks, PATHS_IN_RESULT);
                let with_paths =
                    |error: Error| error.with("commit", &commit).with("risky_paths", named);
                attempt.consent(question).await.map_err(with_paths)?;
            }
            // A retry inspects the worktree again, so the outcome is never unknown.
            attempt.prepare(repository.apply(&plan, &source)).await?;
        }

        let build_files = scan.build_files.iter().take(PATHS_IN_RESULT);
        let (warning, thread_tell) = if sandbox.has_uncommitted {
            let warning = "The sandbox has uncommitted work, which is not in this checkout.";
            (Some(warning.to_owned()), Some(Tell::to_push(thread)))
        } else {
            (None, None)
        };
        Ok(Output {
            thread_id: thread.to_string(),
            path: plan.path.to_string_lossy().into_owned(),
            branch: plan.branch,
            reused: !matches!(plan.step, Step::Create { .. }),
            previous_commit: match plan.step {
                Step::FastForward { from } => Some(from),
                _ => None,
            },
            diffstat: scan.line_counts.into_iter().collect(),
            ahead_of_sandbox: commit != *sandbox.head,
            commit,
            found_on: found_on.map(|base| base.to_string()),
            stale: !sandbox.is_awake,
            warning,
            thread_tell,
            build_files: build_files.map(|path| report::legible(path)).collect(),
            build_files_omitted: scan.build_files.len().saturating_sub(PATHS_IN_RESULT),
        })
    }
}
