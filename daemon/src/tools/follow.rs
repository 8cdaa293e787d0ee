//! The `follow` toolset: waiting for work, finding it again, and bringing it back.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;

use super::archive::{self, preview};
use super::checkout::{self, clean, doctor, patch};
use super::jobs::{ids, list, log, overview, routes, show, transcript, under_way, wait};
use super::tasks::Tasks;
use super::{default_review, diff, explain, models, requests, retry};
use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::settings::CloudroomSettings;
use crate::backends::git::GitCode;
use crate::backends::pi::jobs::PiBackend;
use crate::core::error::{CodeRow, codes};
use crate::core::settings::{BadSetting, Settings, Variable};
use crate::core::toolset::{BoundToolset, Check, Route};
use crate::core::{Caller, Effect, Tool, Toolset};
use crate::jobs::{Backend, Jobs};

pub struct Follow;

/// The tools that work on the jobs of any backend.
static JOB_TOOLS: LazyLock<Vec<Tool<Jobs>>> = LazyLock::new(|| {
    vec![
        Tool::new(wait::NAME, Effect::Wait, wait::ABOUT, wait::wait).waits_long(),
        Tool::new("thread_list", Effect::Read, list::ABOUT, list::list),
        Tool::new("job_overview", Effect::Wait, overview::ABOUT, overview::overview).person_only(),
        Tool::new("job_under_way", Effect::Read, under_way::ABOUT, under_way::under_way)
            .person_only(),
        Tool::new(retry::NAME, Effect::Read, retry::ABOUT, retry::retry).person_only(),
    ]
});

static THREAD_TOOLS: LazyLock<Vec<Tool<CloudroomSession>>> = LazyLock::new(|| {
    vec![
        Tool::new("thread_log", Effect::Read, log::ABOUT, log::log),
        Tool::new("thread_models", Effect::Read, models::ABOUT, models::models),
        Tool::new("thread_diff", Effect::Read, diff::ABOUT, diff::diff),
        Tool::new(checkout::CHECKOUT, Effect::Write, checkout::ABOUT, checkout::checkout),
        Tool::new(patch::PATCH, Effect::Wait, patch::ABOUT, patch::patch).person_only(),
        Tool::new(clean::LIST, Effect::Wait, clean::ABOUT_LIST, clean::list).person_only(),
        Tool::new(clean::REMOVE, Effect::Destructive, clean::ABOUT_REMOVE, clean::remove)
            .person_only(),
    ]
});

/// What the `roomd` command needs, and no agent does.
static PERSON_TOOLS: LazyLock<Vec<Tool<CloudroomSession>>> = LazyLock::new(|| {
    let tools = [
        Tool::new("group_threads", Effect::Read, archive::group::ABOUT, archive::group::threads),
        Tool::new("archive_preview", Effect::Read, preview::ABOUT, preview::preview),
        Tool::new(archive::ARCHIVE, Effect::Destructive, archive::ABOUT, archive::set_archived),
        Tool::new(
            default_review::NAME,
            Effect::Read,
            default_review::ABOUT,
            default_review::review,
        ),
        Tool::new("id_complete", Effect::Read, ids::ABOUT, ids::complete),
        Tool::new("thread_card", Effect::Read, show::ABOUT, show::card),
        Tool::new("thread_transcript", Effect::Wait, transcript::ABOUT, transcript::transcript),
        Tool::new("job_explain", Effect::Read, explain::ABOUT_EXPLAIN, explain::explain),
        Tool::new("job_trace", Effect::Read, explain::ABOUT_TRACE, explain::trace),
        Tool::new("request_list", Effect::Read, requests::ABOUT_LIST, requests::list),
        Tool::new("request_show", Effect::Read, requests::ABOUT_SHOW, requests::show),
    ];
    tools.map(Tool::person_only).into()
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
        rows.extend(codes::<archive::ArchiveCode>());
        rows
    }

    fn check_settings(&self, settings: Settings, _: &Path) -> Result<(), BadSetting> {
        CloudroomSettings::read(settings).map(drop)
    }

    fn connect(&self, caller: &Arc<Caller>) -> Result<BoundToolset, BadSetting> {
        let instructions = "Never poll: call thread_wait once, with all request_ids and background: true. \
            On will_wake, end your turn. Only the state completed proves that a job is done. thread_list finds earlier work.";
        let cloudroom = CloudroomSession::connect(caller)?;
        let mut backends: Vec<Arc<dyn Backend>> = vec![cloudroom.clone()];
        if Tasks::are_visible_to(caller) {
            backends.push(Arc::new(PiBackend::new(caller.core)));
        }
        let jobs = Arc::new(Jobs::new(caller.core, backends, cloudroom.settings.timeout));
        let mut bound = BoundToolset::new(jobs, &*JOB_TOOLS, instructions);
        let others = THREAD_TOOLS.iter().chain(&*PERSON_TOOLS);
        bound.tools.extend(others.map(|tool| tool.bind(&cloudroom)));
        if caller.is_person() {
            allow_any_number_of_ids(&mut bound);
        }
        Ok(bound)
    }

    fn routes(&self) -> Vec<Route> {
        routes::routes()
    }

    async fn checks(&self, caller: &Arc<Caller>) -> Vec<Check> {
        vec![doctor::git(caller).await, doctor::folder_access(caller).await]
    }
}

/// The limit keeps an agent's result small. `roomd wait --all` may have more to wait for.
fn allow_any_number_of_ids(bound: &mut BoundToolset) {
    for tool in bound.tools.iter_mut().filter(|tool| tool.spec.name == "thread_wait") {
        if let Some(ids) = Arc::make_mut(&mut tool.schema)["properties"]["ids"].as_object_mut() {
            ids.shift_remove("maxItems");
        }
    }
}
