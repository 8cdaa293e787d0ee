//! Delegating work to a Pi on this machine.
//!
//! `dispatch_task` validates a task and starts one `pi` process for it. The other tools read or
//! cancel that task. [`crate::backends::pi`] runs the process and records its events.

mod cancel;
mod dispatch;
mod doctor;
mod result;
mod route;
pub mod status;

use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use axum::routing::get;

use crate::backends::pi::board::Board;
use crate::backends::pi::error;
use crate::backends::pi::settings;
use crate::backends::pi::settings::Config;
use crate::core::error::{CodeRow, codes};
use crate::core::settings::{BadSetting, Settings, Variable};
use crate::core::tool::Session;
use crate::core::toolset::{BoundToolset, Check, Route, Skill};
use crate::core::{Caller, Core, Effect, Tool, Toolset};

const INSTRUCTIONS: &str = "dispatch_task runs work in a Pi agent on this machine. It is no \
    substitute for a Cloud thread: never use it because a Cloud request failed.";

static TOOLS: LazyLock<[Tool<Config>; 4]> = LazyLock::new(|| {
    [
        Tool::new("dispatch_task", Effect::Write, dispatch::ABOUT, dispatch::run),
        Tool::new("get_status", Effect::Wait, status::ABOUT, status::run).waits_long(),
        Tool::new("get_result", Effect::Read, result::ABOUT, result::run),
        Tool::new("cancel_task", Effect::Destructive, cancel::ABOUT, cancel::run),
    ]
});

impl Session for Config {}

pub struct Tasks;

impl Tasks {
    pub fn are_visible_to(caller: &Caller) -> bool {
        let is_on = |toolset: &&dyn Toolset| toolset.name() == Self.name();
        caller.is_person() || caller.toolsets().is_ok_and(|toolsets| toolsets.iter().any(is_on))
    }
}

#[async_trait]
impl Toolset for Tasks {
    fn name(&self) -> &'static str {
        "tasks"
    }

    fn variables(&self) -> &'static [Variable] {
        settings::VARIABLES
    }

    fn codes(&self) -> Vec<CodeRow> {
        codes::<error::Code>()
    }

    fn check_settings(&self, settings: Settings, directory: &Path) -> Result<(), BadSetting> {
        Config::read(settings, directory).map(drop)
    }

    fn connect(&self, caller: &Arc<Caller>) -> Result<BoundToolset, BadSetting> {
        Ok(BoundToolset::new(
            Arc::new(Config::read(caller.settings(), &caller.directory)?),
            TOOLS.iter(),
            INSTRUCTIONS,
        ))
    }

    fn skill(&self) -> Option<Skill> {
        Some(Skill { name: "local-tasks", text: include_str!("SKILL.md") })
    }

    fn routes(&self) -> Vec<Route> {
        let about = "Local tasks, newest first, without their text: limit, cursor";
        vec![Route { path: "/v1/tasks", about, handler: get(route::tasks) }]
    }

    async fn checks(&self, caller: &Arc<Caller>) -> Vec<Check> {
        doctor::checks(caller).await
    }

    async fn recover(&self, core: &'static Core) {
        loop {
            // A fault is logged by the store, and reported to whoever next asks for a task.
            let _ = Board::of(core).evict_old().await;
            tokio::time::sleep(Duration::from_hours(24)).await;
        }
    }

    async fn stop(&self, core: &'static Core) {
        Board::of(core).stop().await;
    }
}
