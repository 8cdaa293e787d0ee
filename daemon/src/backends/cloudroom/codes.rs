//! The error codes of the thread tools.

use strum::{EnumMessage, EnumString, IntoStaticStr, VariantArray};

use crate::core::{self, Error};

#[derive(Clone, Copy, Debug, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    /// A spawn in Personal named a branch.
    #[strum(message = "Leave base_branch out, or name a github_repo.")]
    BranchNotApplicable,
    /// The repository is not on this agent's allowlist.
    #[strum(
        message = "The person can add it to CLOUDROOM_ALLOWED_GITHUB_REPOS and restart this agent."
    )]
    RepositoryNotAllowed,
    /// Several projects have this repository as their remote.
    #[strum(message = "Hide or delete the extra projects in Cloudroom.")]
    AmbiguousRepository,
    /// The project's remote is another repository, or is not on GitHub.
    RepositoryMismatch,
    /// The thread runs on the person's machine.
    CloudOnly,
    /// The thread is archived or deleted.
    ThreadNotWritable,
    /// The thread to fork is archived, or has not finished a turn.
    ForkUnavailable,
    /// Cloudroom does not say which model the thread has.
    ExecutionUnknown,
    /// The thread is busy, has queued messages or waits for the person.
    #[strum(
        message = "Leave provider, model and reasoning_level out, or wait until the thread is idle."
    )]
    SettingsChangeBlocked,
    /// The new settings were not applied, so the message was not sent.
    SettingsMismatch,
    /// As many threads are running as roomd may have.
    #[strum(
        message = "Wait for one to finish, or stop one. The person can raise ROOMD_MAX_RUNNING."
    )]
    TooManyRunning,
    /// The message to cancel is not in the queue.
    #[strum(
        message = "thread_wait says what became of it. A plain thread_stop interrupts its turn."
    )]
    NotQueued,
    /// Cloudroom does not answer, or hung up.
    #[strum(message = "Start the Cloudroom app, or check CLOUDROOM_SERVER_URL.")]
    CloudroomUnreachable,
    /// Cloudroom answered with an error: see `http_status` and `upstream_code`.
    CloudroomRejected,
    /// Cloudroom's answer cannot be read.
    #[strum(
        message = "Cloudroom's routes may have changed. Set ROOMD_TRANSPORT=cli to go through room-cli."
    )]
    InvalidCloudroomResponse,
    /// `room-cli` cannot do this.
    #[strum(message = "It needs ROOMD_TRANSPORT=http.")]
    UnsupportedByTransport,
    /// The thread has no repository, or its sandbox cannot show it now.
    GitUnavailable,
    /// Cloudroom's answer is too long.
    OutputLimit,
    /// `room-cli` could not be started.
    #[strum(message = "Check CLOUDROOM_CLI_PATH.")]
    CliStartFailed,
    /// `room-cli` failed. The message quotes it.
    CliFailed,
    /// `room-cli` printed something other than JSON.
    InvalidCliJson,
    /// `room-cli` printed JSON of another shape.
    InvalidCliResponse,
    /// Cloudroom refused to register the repository, or did not answer.
    GithubRegistrationFailed,
    /// Cloudroom did not accept the caller proof for a registration.
    GithubRegistrationRequiresApproval,
    /// The answer to a registration is too long.
    GithubResponseLimit,
    /// The answer to a registration names no project.
    InvalidGithubResponse,
}

/// The code in an error answer of Cloudroom's.
#[derive(Clone, Copy, PartialEq, Eq, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum UpstreamCode {
    /// The server has no such route.
    NotFound,
    ThreadNotFound,
    InvalidRequest,
    RequestConflict,
    QueuedMessageStarted,
    ThreadBusy,
    /// The model is not on offer.
    CloudroomModel,
    /// The command was saved, and then failed or was cancelled.
    CloudroomCommandFailed,
    /// The source has no finished turn, or no checkpoint of it.
    ForkSourceSessionUnavailable,
    /// The sandbox is asleep, or the file is missing or too large.
    CloudGitUnavailable,
    /// One that roomd does not act on.
    Other,
}

impl UpstreamCode {
    /// `None` if Cloudroom did not answer, or gave no code.
    pub fn of(error: &Error) -> Option<Self> {
        let code = error.field("upstream_code")?.as_str()?;
        Some(code.parse().unwrap_or(Self::Other))
    }
}

/// Whether Cloudroom itself said that the thing asked for does not exist. A 404 for the route, or
/// from some other server on the port, does not count.
pub fn is_gone(error: &Error) -> bool {
    error.http_status() == Some(404)
        && UpstreamCode::of(error).is_some_and(|code| code != UpstreamCode::NotFound)
}

pub fn is_thread_deleted(error: &Error) -> bool {
    error.http_status() == Some(404)
        && UpstreamCode::of(error) == Some(UpstreamCode::ThreadNotFound)
}

/// Whether a read failed in a way that says nothing about the thing asked for.
pub fn is_outage(error: &Error) -> bool {
    const FAILED_READS: [Code; 8] = [
        Code::CloudroomUnreachable,
        Code::CloudroomRejected,
        Code::InvalidCloudroomResponse,
        Code::OutputLimit,
        Code::CliStartFailed,
        Code::CliFailed,
        Code::InvalidCliJson,
        Code::InvalidCliResponse,
    ];
    // A daemon that has run out of file descriptors is overloaded.
    let has_failed = error.is(core::Code::Timeout)
        || error.is(core::Code::Overloaded)
        || FAILED_READS.into_iter().any(|code| error.is(code));
    has_failed && !is_gone(error)
}

/// Whether the caller's allowlist refused it.
pub fn is_out_of_bounds(error: &Error) -> bool {
    error.is(Code::RepositoryNotAllowed) || error.is(Code::RepositoryMismatch)
}
