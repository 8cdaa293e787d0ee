//! `roomd service`: installs or removes the systemd or launchd service that runs the daemon.

mod manager;

use std::process::ExitCode;
use std::{fs, io};

use anyhow::{Context, ensure};
use roomd_proto::control::Request;
use roomd_proto::paths::Paths;
use roomd_shim::launch::StartLock;
use roomd_shim::service::Service;
use serde_json::json;

use self::manager::{Manager, Units};
use super::link::Daemon;
use super::output::tilde;
use super::setup::document::write_file;
use super::{Options, doctor, installed};
use crate::core::toolset::{Check, Health};
use crate::core::view::{self, View};
use crate::words;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// The service manager to use
    #[arg(long, global = true, default_value_t = Manager::NATIVE)]
    manager: Manager,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Install and start the service, taking over from a running daemon
    Install {
        /// Show the files and where they go, and install nothing
        #[arg(long)]
        print: bool,
    },
    /// Remove the service; agents then start the daemon when they need it
    Uninstall,
    /// Say whether the service is installed and working
    Status,
}

impl Args {
    pub(super) fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let mut daemon = options.daemon()?;
        // The manager is about to decide which program runs.
        daemon.client.hello.successor = None;
        let program = installed::roomd()?;
        let units = self.manager.units(&program, &daemon.client.paths)?;

        let (changed, said) = match self.action {
            Action::Install { print: true } => return print(options, &units),
            Action::Install { print: false } => match install(&mut daemon, &units)? {
                true => (true, "is installed and running."),
                false => (false, "was already installed."),
            },
            Action::Uninstall => match uninstall(&mut daemon, &units)? {
                true => (true, "is removed. Agents start the daemon when they need it."),
                false => (false, "was not installed."),
            },
            Action::Status => return status(options, &mut daemon, &units),
        };
        let line = words!["The ", view::name(&self.manager.to_string()), " service ", said];
        options.output().show(&json!({ "changed": changed }), &View::new().line(line))?;
        Ok(ExitCode::SUCCESS)
    }
}

fn print(options: &Options, units: &Units) -> anyhow::Result<ExitCode> {
    let files = units.files.iter().map(|(path, text)| (tilde(path), text.clone()));
    options.output().files(files.collect())?;
    Ok(ExitCode::SUCCESS)
}

/// Whether anything had to change.
fn install(daemon: &mut Daemon, units: &Units) -> anyhow::Result<bool> {
    let paths = daemon.client.paths.clone();
    units.ensure_same_state()?;
    let unavailable = "there is no service manager to use, so nothing was changed. \
        roomd works without one";
    units.manager.reach().context(unavailable)?;
    if matches!(examine(daemon, units), ServiceState::Working) {
        return Ok(false);
    }

    // While this is held, shims that lose their daemon wait, and then resend their calls.
    let lock = StartLock::take(&paths)?;
    retire(daemon)?;
    if units.are_installed() {
        // Broken files are one reason to install again, and cannot be unloaded.
        let _ = units.unload();
    }
    if let Err(error) = start(daemon, units, &lock) {
        // The failure to start is the error to report, and the service may never have loaded.
        let _ = units.unload();
        delete(units, &paths)?;
        let undone = "the service did not start, and was removed. Agents start the daemon instead";
        return Err(error.context(undone));
    }
    Ok(true)
}

fn start(daemon: &mut Daemon, units: &Units, lock: &StartLock) -> anyhow::Result<()> {
    for (path, text) in &units.files {
        write_file(path, text)?;
    }
    let record = serde_json::to_string_pretty(&units.record()?)?;
    write_file(&daemon.client.paths.service_record(), &record)?;
    units.load()?;
    let logs = units.manager.logs(&daemon.client.paths);
    ensure!(lock.await_listener() && daemon.is_running()?, "no daemon answers; see {logs}");
    Ok(())
}

/// Whether there was anything to remove.
fn uninstall(daemon: &mut Daemon, units: &Units) -> anyhow::Result<bool> {
    let paths = daemon.client.paths.clone();
    units.ensure_same_state()?;
    if !units.are_installed() {
        return delete(units, &paths).map(|()| false);
    }
    let _lock = StartLock::take(&paths)?;
    // If the manager cannot be reached, removing the files still lets shims start a daemon again.
    if units.manager.reach().is_ok() {
        // A service that keeps failing has to be removable too.
        let _ = retire(daemon);
        // A service with a missing file cannot be unloaded, which is harmless if it does not run.
        if let Err(error) = units.unload()
            && units.manager.is_loaded()
        {
            return Err(error);
        }
    }
    delete(units, &paths).map(|()| true)
}

/// Lets the running daemon, if any, finish its writes and tasks, and waits for it to go.
fn retire(daemon: &mut Daemon) -> anyhow::Result<()> {
    if daemon.is_running()? {
        super::output::note("Waiting for the running daemon to finish its work.")?;
    }
    daemon.shut_down(&Request::Retire).map(drop)
}

fn delete(units: &Units, paths: &Paths) -> anyhow::Result<()> {
    for path in units.files.iter().map(|(path, _)| path).chain([&paths.service_record()]) {
        match fs::remove_file(path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(error).context(format!("cannot remove {}", path.display()));
            }
            _ => {}
        }
    }
    Ok(())
}

enum ServiceState {
    Absent,
    Working,
    /// Its files differ from what this program would write.
    Outdated,
    Broken(&'static str),
}

fn examine(daemon: &mut Daemon, units: &Units) -> ServiceState {
    if !units.are_installed() || units.ensure_same_state().is_err() {
        return ServiceState::Absent;
    }
    match Service::find(&daemon.client.paths) {
        None => ServiceState::Broken("the state folder has no record of it"),
        Some(service) if !service.daemon.exists() => ServiceState::Broken("its program is gone"),
        _ if !units.manager.is_loaded() => ServiceState::Broken("it is not loaded"),
        _ if !daemon.is_running().unwrap_or(false) => ServiceState::Broken("no daemon answers"),
        _ if !units.are_current() => ServiceState::Outdated,
        _ => ServiceState::Working,
    }
}

fn describe(daemon: &mut Daemon, units: &Units) -> Check {
    let (manager, file) = (units.manager, tilde(units.main_file()));
    let again = "Run `roomd service install`";
    match examine(daemon, units) {
        ServiceState::Absent => {
            Check::ok("service", "none; agents start the daemon when they need it")
        }
        ServiceState::Working => {
            Check::ok("service", format!("{manager} runs the daemon ({file})"))
        }
        ServiceState::Outdated => {
            let found = format!("{file} is from another copy or release of roomd, or was edited");
            Check::warning("service", found, format!("{again}."))
        }
        ServiceState::Broken(why) => {
            let logs = manager.logs(&daemon.client.paths);
            let fix = format!("{again} or `roomd service uninstall`. For the cause, see {logs}.");
            Check::failed("service", format!("{file} is installed, but {why}"), fix)
        }
    }
}

fn status(options: &Options, daemon: &mut Daemon, units: &Units) -> anyhow::Result<ExitCode> {
    let check = describe(daemon, units);
    let installed = units.are_installed() && units.ensure_same_state().is_ok();
    let working = installed && !matches!(check.health, Health::Failed { .. });
    let data = json!({ "installed": installed, "working": working, "check": check });
    options.output().show(&data, &doctor::lines(&[check]))?;
    Ok(if working { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// For `roomd doctor`. `None` where no service could be installed.
pub(super) fn check(daemon: &mut Daemon) -> Option<Check> {
    let program = installed::roomd().ok()?;
    let units = Manager::NATIVE.units(&program, &daemon.client.paths).ok()?;
    Some(describe(daemon, &units))
}
