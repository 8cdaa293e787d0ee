//! The error codes of the thread tools.

use strum::{EnumMessage, IntoStaticStr, VariantNames};

use crate::core::Error;

#[derive(Clone, Copy, Debug, EnumMessage, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    #[strum(message = "Leave base_branch out, or name a github_repo.")]
    BranchNotApplicable,
    #[strum(
        message = "The person can add it to CLOUDROOM_ALLOWED_GITHUB_REPOS and restart this agent."
    )]
    RepositoryNotAllowed,
    #[strum(message = "Hide or delete the extra projects in Cloudroom.")]
    AmbiguousRepository,
    RepositoryMismatch,
    CloudOnly,
    ThreadNotWritable,
    ExecutionUnknown,
    #[strum(
        message = "Leave provider, model and reasoning_level out, or wait until the thread is idle."
    )]
    SettingsChangeBlocked,
    SettingsMismatch,
    #[strum(
        message = "Wait for one to finish, or stop one. The person can raise ROOMD_MAX_RUNNING."
    )]
    TooManyRunning,
    #[strum(
        message = "thread_wait says what became of it. A plain thread_stop interrupts its turn."
    )]
    NotQueued,
    #[strum(message = "Start the Cloudroom app, or check CLOUDROOM_SERVER_URL.")]
    CloudroomUnreachable,
    CloudroomRejected,
    #[strum(
        message = "Cloudroom's routes may have changed. Set ROOMD_TRANSPORT=cli to go through room-cli."
    )]
    InvalidCloudroomResponse,
    #[strum(message = "It needs ROOMD_TRANSPORT=http.")]
    UnsupportedByTransport,
    GitUnavailable,
    OutputLimit,
    #[strum(message = "Check CLOUDROOM_CLI_PATH.")]
    CliStartFailed,
    CliFailed,
    InvalidCliJson,
    InvalidCliResponse,
    GithubRegistrationFailed,
    GithubRegistrationRequiresApproval,
    GithubResponseLimit,
    InvalidGithubResponse,
}

/// Whether Cloudroom said that the thing asked for does not exist, as opposed to the route.
pub fn is_gone(error: &Error) -> bool {
    error.field("http_status").is_some_and(|status| status == 404)
        && error.field("upstream_code").is_none_or(|code| code != "not_found")
}
