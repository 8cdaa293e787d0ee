//! The `files` toolset: sending files and local changes with a job, and fetching a sandbox's file.
//!
//! Its inputs belong to the tools of other toolsets, whose schemas mark them with `x-toolset`.

pub mod fetch;

use std::path::Path;
use std::sync::{Arc, LazyLock};

use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::settings::CloudroomSettings;
use crate::core::error::CodeRow;
use crate::core::settings::{BadSetting, Settings, Variable};
use crate::core::toolset::BoundToolset;
use crate::core::{Caller, Effect, Tool, Toolset};

pub struct Files;

static TOOLS: LazyLock<Vec<Tool<CloudroomSession>>> =
    LazyLock::new(|| vec![Tool::new(fetch::FILE, Effect::Read, fetch::ABOUT, fetch::file)]);

impl Toolset for Files {
    fn name(&self) -> &'static str {
        "files"
    }

    fn on_in_terminal(&self) -> bool {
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
}
