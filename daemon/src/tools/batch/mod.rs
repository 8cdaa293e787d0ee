//! The `batch` toolset: many jobs in one call, which the daemon then starts by itself.
//!
//! A batch's `input` gives each job an `instruction`. `plan` checks them as a whole, and
//! `submit` journals them. The scheduler sends each through the `launcher` when it is due.

mod earlier;
mod input;
mod instruction;
mod launcher;
mod local_files;
mod order;
mod output;
mod plan;
mod preview;
mod spending;
mod submit;

use std::path::Path;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;

pub use self::input::Input;
pub use self::submit::BATCH;
use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::settings::CloudroomSettings;
use crate::core::error::CodeRow;
use crate::core::settings::{BadSetting, Settings, Variable};
use crate::core::toolset::BoundToolset;
use crate::core::{Caller, Core, Effect, Tool, Toolset};
use crate::jobs::scheduler;

pub struct Batches;

static TOOLS: LazyLock<[Tool<CloudroomSession>; 2]> = LazyLock::new(|| {
    [
        Tool::new(BATCH, Effect::Write, submit::ABOUT, submit::batch),
        Tool::new("batch_preview", Effect::Read, preview::ABOUT, preview::preview).person_only(),
    ]
});

#[async_trait]
impl Toolset for Batches {
    fn name(&self) -> &'static str {
        "batch"
    }

    fn on_by_default(&self) -> bool {
        true
    }

    /// It reads those of `threads`.
    fn variables(&self) -> &'static [Variable] {
        &[]
    }

    fn codes(&self) -> Vec<CodeRow> {
        Vec::new()
    }

    fn check_settings(&self, settings: Settings, _: &Path) -> Result<(), BadSetting> {
        CloudroomSettings::read(settings).map(drop)
    }

    fn connect(&self, caller: &Arc<Caller>) -> Result<BoundToolset, BadSetting> {
        Ok(BoundToolset::new(CloudroomSession::connect(caller)?, &*TOOLS, ""))
    }

    async fn recover(&self, core: &'static Core) {
        scheduler::run(core, launcher::connect).await;
    }
}
