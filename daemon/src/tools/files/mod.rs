//! The `files` toolset: sending files and local changes with a job, and fetching a sandbox's file.
//!
//! Its inputs belong to the tools of other toolsets, whose schemas mark them with `x-toolset`.

mod attachments;
mod concern;
pub mod fetch;
mod input;
mod instructions;
mod kept;
mod manifest;
pub mod outbox;
mod returned;
mod stage_changes;
mod stage_file;
mod staged;
mod upload;

use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use strum::{EnumMessage, IntoStaticStr, VariantArray};

pub use self::attachments::{Attachments, Destination, Prepared, for_fork};
pub use self::input::{FilePaths, LocalChanges, Selection, Wanted};
pub use self::instructions::Sandbox;
pub use self::kept::{BatchAttachments, Kept, check_unchanged};
pub use self::manifest::{Attached, Sent};
pub use self::returned::{SnapshotCheck, was_sent_changes};
pub use self::stage_file::absolute;
use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::settings::CloudroomSettings;
use crate::core::blocking::on_disk;
use crate::core::error::{CodeRow, codes};
use crate::core::settings::{BadSetting, Settings, Variable};
use crate::core::toolset::BoundToolset;
use crate::core::{Caller, Core, Effect, Error, Tool, Toolset};

pub struct Files;

static TOOLS: LazyLock<Vec<Tool<CloudroomSession>>> =
    LazyLock::new(|| vec![Tool::new(fetch::FILE, Effect::Read, fetch::ABOUT, fetch::file)]);

#[derive(Clone, Copy, Debug, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum FilesCode {
    #[strum(message = "Leave it out, or use another provider.")]
    AttachmentUnsupported,
    #[strum(message = "Give the job its files or local changes again.")]
    AttachmentExpired,
}

fn expired(name: &str) -> Error {
    Error::new(FilesCode::AttachmentExpired, format!("roomd no longer has its copy of {name}."))
}

pub fn is_on_for(caller: &Caller) -> bool {
    caller.toolsets().is_ok_and(|all| all.iter().any(|toolset| toolset.name() == Files.name()))
}

#[async_trait]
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
        codes::<FilesCode>()
    }

    fn check_settings(&self, settings: Settings, _: &Path) -> Result<(), BadSetting> {
        CloudroomSettings::read(settings).map(drop)
    }

    fn connect(&self, caller: &Arc<Caller>) -> Result<BoundToolset, BadSetting> {
        Ok(BoundToolset::new(CloudroomSession::connect(caller)?, &*TOOLS, ""))
    }

    /// Removes old copies and records for as long as the daemon runs.
    async fn recover(&self, core: &'static Core) {
        loop {
            let folder = outbox::folder(&core.paths);
            let swept = on_disk(move || outbox::sweep(&folder)).await;
            if let Err(error) = swept.and(upload::forget_old(&core.journal).await) {
                tracing::warn!(code = error.code(), "cannot remove old attachments");
            }
            tokio::time::sleep(Duration::from_hours(1)).await;
        }
    }
}
