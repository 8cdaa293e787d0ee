//! The tools that one connection has, as its settings choose them.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use roomd_proto::paths::STATE_DIR_VARIABLE;

use super::settings::{BadSetting, Settings, Variable};
use super::tool::Bound;
use super::wait_limits::{MAX_BACKGROUND, MAX_WAIT, WaitLimits};
use super::{Caller, Toolset, caller, consent, log, notify, schema};

pub const TOOLSETS: Variable = Variable::new(
    "ROOMD_TOOLSETS",
    "",
    "The toolsets to offer. Without it, `threads,follow,batch`",
);
const STATE_DIR: Variable = Variable::new(
    STATE_DIR_VARIABLE,
    "",
    "An absolute path in place of `~/.local/state/roomd`. Each such folder has its own daemon",
);

pub struct ToolRegistry {
    pub caller: Arc<Caller>,
    pub tools: Vec<Bound>,
    pub instructions: String,
    pub form_timeout: Duration,
}

impl ToolRegistry {
    pub fn open(caller: &Arc<Caller>) -> Result<Self, BadSetting> {
        refuse_unknown(caller.settings(), caller.core.toolsets)?;
        log::level(caller.settings())?;
        let form_timeout = consent::form_timeout(caller.settings())?;
        let wait_limits = WaitLimits::read(caller.settings())?;
        let (mut tools, mut instructions) = (Vec::new(), Vec::new());
        let toolsets = caller.toolsets()?;
        for toolset in &toolsets {
            let bound = toolset.connect(caller)?;
            tools.extend(bound.tools);
            instructions.push(bound.instructions);
        }
        tools.retain(|tool| caller.is_person() || !tool.spec.person_only);
        let mut names: Vec<&str> = toolsets.iter().map(|toolset| toolset.name()).collect();
        if caller.is_person() {
            names.push(schema::TERMINAL);
        }
        for tool in &mut tools {
            schema::restrict(&mut tool.schema, &names);
            tool.limit_waits(wait_limits);
            tool.share_schema();
        }
        instructions.retain(|text| !text.is_empty());
        Ok(Self {
            caller: caller.clone(),
            tools,
            instructions: instructions.join(" "),
            form_timeout,
        })
    }

    pub async fn add_workspace_notes(&mut self) {
        // The settings were checked when the registry was opened.
        for toolset in self.caller.toolsets().unwrap_or_default() {
            if let Some(note) = toolset.workspace_note(&self.caller).await {
                self.instructions.extend([" ", &note]);
            }
        }
    }

    pub fn tool(&self, name: &str) -> Option<&Bound> {
        self.tools.iter().find(|tool| tool.spec.name == name)
    }
}

/// Fails if an agent with these settings would be refused. It needs no daemon, and sends nothing.
pub fn check_settings(
    settings: Settings,
    directory: &Path,
    all: &[&'static dyn Toolset],
) -> Result<(), BadSetting> {
    refuse_unknown(settings, all)?;
    consent::form_timeout(settings)?;
    WaitLimits::read(settings)?;
    for toolset in chosen(settings, all)? {
        toolset.check_settings(settings, directory)?;
    }
    Ok(())
}

/// The toolsets that these settings turn on, in the order of the table.
pub fn chosen(
    settings: Settings,
    all: &[&'static dyn Toolset],
) -> Result<Vec<&'static dyn Toolset>, BadSetting> {
    let named: Vec<String> = settings.list(TOOLSETS)?;
    let known: Vec<&str> = all.iter().map(|toolset| toolset.name()).collect();
    if !named.iter().all(|name| known.contains(&name.as_str())) {
        return Err(settings.refuse(TOOLSETS.name, format!("may list only: {}", known.join(", "))));
    }
    let is_on = |toolset: &&dyn Toolset| {
        if named.is_empty() {
            toolset.on_by_default()
        } else {
            named.iter().any(|name| name == toolset.name())
        }
    };
    Ok(all.iter().copied().filter(is_on).collect())
}

/// Every variable that roomd reads.
pub fn variables(all: &[&'static dyn Toolset]) -> impl Iterator<Item = Variable> {
    let of_toolsets = all.iter().flat_map(|toolset| toolset.variables()).copied();
    [
        TOOLSETS,
        STATE_DIR,
        caller::WORKSPACE,
        MAX_WAIT,
        MAX_BACKGROUND,
        consent::FORM_TIMEOUT,
        log::LEVEL,
    ]
    .into_iter()
    .chain(notify::VARIABLES)
    .chain(of_toolsets)
}

/// A mistyped name is refused, since it would silently leave a safeguard off.
fn refuse_unknown(settings: Settings, all: &[&'static dyn Toolset]) -> Result<(), BadSetting> {
    let mut ours =
        settings.0.iter().map(|(name, _)| name).filter(|name| name.starts_with("ROOMD_"));
    match ours.find(|name| variables(all).all(|known| !known.covers(name))) {
        Some(name) => Err(settings.refuse(name, "is not a setting of roomd; check its spelling")),
        None => Ok(()),
    }
}
