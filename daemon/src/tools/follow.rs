//! The `follow` toolset: waiting for work, finding it again, and bringing it back.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;

use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::settings::CloudroomSettings;
use crate::backends::git::GitCode;
use crate::core::error::{CodeRow, codes};
use crate::core::settings::{BadSetting, Settings, Variable};
use crate::core::toolset::{BoundToolset, Check, Route};
use crate::core::{Caller, Effect, Tool, Toolset};
use crate::tools::checkout;
use crate::tools::checkout::doctor;
use crate::tools::diff;
use crate::tools::jobs::ids;
use crate::tools::jobs::list;
use crate::tools::jobs::routes;
use crate::tools::jobs::show;
use crate::tools::jobs::transcript;
use crate::tools::jobs::wait;
use crate::tools::requests;

pub struct Follow;

static TOOLS: LazyLock<Vec<Tool<CloudroomSession>>> = LazyLock::new(|| {
    vec![
        Tool::new("thread_wait", Effect::Wait, wait::ABOUT, wait::wait),
        Tool::new("thread_list", Effect::Read, list::ABOUT, list::list),
        Tool::new("thread_diff", Effect::Read, diff::ABOUT, diff::diff),
        Tool::new(checkout::CHECKOUT, Effect::Write, checkout::ABOUT, checkout::checkout),
    ]
});

/// What the `roomd` command needs, and no agent does.
static PERSON_TOOLS: LazyLock<[Tool<CloudroomSession>; 5]> = LazyLock::new(|| {
    [
        Tool::new("id_complete", Effect::Read, ids::ABOUT, ids::complete),
        Tool::new("thread_card", Effect::Read, show::ABOUT, show::card),
        Tool::new("thread_transcript", Effect::Wait, transcript::ABOUT, transcript::transcript),
        Tool::new("request_list", Effect::Read, requests::ABOUT_LIST, requests::list),
        Tool::new("request_show", Effect::Read, requests::ABOUT_SHOW, requests::show),
    ]
    .map(Tool::person_only)
});

#[async_trait]
impl Toolset for Follow {
    fn name(&self) -> &'static str {
        "follow"
    }

    fn on_by_default(&self) -> bool {
        true
    }

    /// It reads those of `threads`.
    fn variables(&self) -> &'static [Variable] {
        &[]
    }

    fn codes(&self) -> Vec<CodeRow> {
        let mut rows = codes::<checkout::CheckoutCode>();
        rows.extend(codes::<GitCode>());
        rows
    }

    fn check_settings(&self, settings: Settings, _: &Path) -> Result<(), BadSetting> {
        CloudroomSettings::read(settings).map(drop)
    }

    fn connect(&self, caller: &Arc<Caller>) -> Result<BoundToolset, BadSetting> {
        let instructions = "Follow jobs with one thread_wait on all their request_ids, not by polling. \
            Only completion_verified proves that one finished. thread_list finds earlier work.";
        Ok(BoundToolset::new(
            CloudroomSession::connect(caller)?,
            TOOLS.iter().chain(&*PERSON_TOOLS),
            instructions,
        ))
    }

    fn routes(&self) -> Vec<Route> {
        routes::routes()
    }

    async fn checks(&self, caller: &Arc<Caller>) -> Vec<Check> {
        vec![doctor::git(caller).await]
    }
}
