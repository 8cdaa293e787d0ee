//! Why a task is refused, or ends as `error`.

use strum::{EnumMessage, IntoStaticStr, VariantArray};

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    #[strum(message = "Install @earendil-works/pi-coding-agent with npm, or set ROOMD_PI_PATH.")]
    PiNotFound,
    #[strum(message = "Put Node 22.19 or newer first on the agent's PATH, and restart the agent.")]
    NodeUnusable,
    #[strum(message = "Install it, or list `tools` without the one that needs it.")]
    ProgramMissing,
    #[strum(message = "The person can allow it with PI_EXEC_ALLOW_TOOLS or PI_EXEC_ALLOW_WRITE.")]
    ToolNotAllowed,
    ModelNotAllowed,
    #[strum(message = "Name a model exactly as `pi --list-models` shows it, as provider/id.")]
    ModelUnavailable,
    #[strum(message = "Correct the file. roomd never changes Pi's configuration.")]
    PiSettingsUnreadable,
    #[strum(message = "Wait for a task to end, or cancel one.")]
    TooManyTasks,
    #[strum(message = "Try again when more memory is free.")]
    LowMemory,
    #[strum(message = "Call get_status with wait_ms until the task has ended.")]
    TaskNotFinished,
    #[strum(message = "Check that ROOMD_PI_PATH names Pi 1.1 or newer.")]
    GuardNotLoaded,
    PiFailed,
    ProviderError,
    #[strum(
        message = "The text is cut short. Ask for less, or choose a model with a higher limit."
    )]
    OutputLimit,
    #[strum(message = "It was not run again. Check what it had done before you dispatch it anew.")]
    DaemonEnded,
}
