//! Everything that can be checked before Pi starts. All of it blocks.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use roomd_proto::paths;

use super::error::Code;
use super::grant::PiTool;
use super::models::{ModelRef, Policy};
use super::settings::Config;
use crate::core::{Caller, Error, Result};

/// A task that has passed its checks.
pub struct Plan {
    pub config: Arc<Config>,
    pub program: PathBuf,
    /// With its links resolved.
    pub cwd: PathBuf,
    pub model: Option<ModelRef>,
    pub models: Policy,
    pub tools: Vec<PiTool>,
    pub rg: Option<PathBuf>,
}

impl Plan {
    pub fn make(
        config: Arc<Config>,
        caller: &Caller,
        cwd: &Path,
        model: Option<ModelRef>,
        tools: Vec<PiTool>,
    ) -> Result<Self> {
        let cwd = working_directory(cwd, &config.home)?;
        let models = config.model_policy(model.as_ref())?;
        let programs = Programs { config: &config, caller };
        let program = programs.pi()?;
        let rg = if tools.contains(&PiTool::Grep) { Some(programs.rg()?) } else { None };
        if tools.contains(&PiTool::Find) {
            programs.fd()?;
        }
        enough_memory(config.min_free_mb)?;
        Ok(Self { config, program, cwd, model, models, tools, rg })
    }
}

fn working_directory(cwd: &Path, home: &Path) -> Result<PathBuf> {
    if !cwd.is_absolute() {
        return Err(Error::invalid("cwd", "must be an absolute path"));
    }
    let real =
        cwd.canonicalize().map_err(|why| Error::invalid("cwd", format!("must exist: {why}")))?;
    if !real.is_dir() {
        return Err(Error::invalid("cwd", "must be a folder"));
    }
    // An agent may have its own HOME. The user's real home folder is refused too.
    let homes = [home.to_owned(), paths::home().unwrap_or_default()];
    let is_home = homes.iter().any(|home| home.canonicalize().is_ok_and(|home| home == real));
    if is_home || real.parent().is_none() {
        return Err(Error::invalid("cwd", "must lead to neither / nor the home folder"));
    }
    Ok(real)
}

/// Finds programs as the agent that dispatches would, and as its Pi will.
pub struct Programs<'a> {
    pub config: &'a Config,
    pub caller: &'a Caller,
}

impl Programs<'_> {
    pub fn pi(&self) -> Result<PathBuf> {
        self.on_path(&self.config.pi).ok_or_else(|| {
            let name = self.config.pi.display();
            Error::new(
                Code::PiNotFound,
                format!("Pi was not found: this agent cannot run `{name}`."),
            )
        })
    }

    pub fn rg(&self) -> Result<PathBuf> {
        self.helper(&["rg"], "The grep tool needs ripgrep (`rg`)")
    }

    pub fn fd(&self) -> Result<PathBuf> {
        self.helper(&["fd", "fdfind"], "The find tool needs `fd`")
    }

    fn helper(&self, names: &[&str], need: &str) -> Result<PathBuf> {
        let own = self.config.agent_dir.join("bin");
        let find = |name| self.on_path(own.join(name)).or_else(|| self.on_path(name));
        names.iter().find_map(find).ok_or_else(|| {
            let message = format!("{need}, which is neither on PATH nor in {}.", own.display());
            Error::new(Code::ProgramMissing, message)
        })
    }

    fn on_path(&self, program: impl AsRef<OsStr>) -> Option<PathBuf> {
        which::which_in(program, self.caller.environment.get("PATH"), &self.caller.directory).ok()
    }
}

/// The check is skipped on a system without `/proc/meminfo`.
fn enough_memory(floor_mb: u64) -> Result<()> {
    if floor_mb == 0 {
        return Ok(());
    }
    let available_mb = || {
        let table = fs::read_to_string("/proc/meminfo").ok()?;
        let row = table.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
        Some(row.split_whitespace().next()?.parse::<u64>().ok()? / 1024)
    };
    match available_mb() {
        Some(free) if free < floor_mb => Err(Error::new(
            Code::LowMemory,
            format!("{free} MB of memory are available, and PI_EXEC_MIN_FREE_MB is {floor_mb}."),
        )),
        _ => Ok(()),
    }
}
