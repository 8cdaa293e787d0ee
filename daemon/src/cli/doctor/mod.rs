//! `roomd doctor`: everything between an agent and Cloudroom, with a fix for each problem.

mod access;
mod clients;
mod installation;
mod settings;
mod waiting;

use std::process::ExitCode;

use roomd_proto::control::Request;
use serde::Serialize;

use self::settings::Setting;
use super::link::Daemon;
use super::{Options, service};
use crate::core::toolset::{Check, Health};
use crate::core::view::{self, Line, Tone, View};
use crate::words;

#[derive(clap::Args)]
pub struct Args {
    /// Compare a live Cloudroom's answers with what roomd expects. Only reads, and prints nothing
    /// private
    #[arg(long)]
    contract: bool,
}

#[derive(Default, Serialize)]
struct Report {
    checks: Vec<Check>,
    settings: Vec<Setting>,
}

impl Args {
    pub(super) fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let report = match options.daemon() {
            daemon if self.contract => check_contract(daemon?)?,
            Ok(daemon) => run_checks(daemon),
            Err(error) => Report { checks: vec![installation::unusable(&error)], settings: vec![] },
        };
        let is_failed = |check: &&Check| matches!(check.health, Health::Failed { .. });
        let failures = report.checks.iter().filter(is_failed).count();
        let verdict = match failures {
            0 => words![view::toned(Tone::Good, "No check failed.")],
            _ => words![view::count(failures, "check"), " failed."],
        };
        let view = settings::table(&report.settings).then(lines(&report.checks)).line(verdict);
        let mut data = serde_json::to_value(&report)?;
        data["ok"] = (failures == 0).into();
        options.output().show(&data, &view)?;
        Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn run_checks(mut daemon: Daemon) -> Report {
    let environment = daemon.client.hello.environment.clone();
    let mut checks = vec![installation::programs()];
    checks.extend(installation::folders(&daemon.client.paths));
    checks.extend(settings::exposed_files(&environment));

    let reached = installation::daemon(&mut daemon);
    let is_up = !matches!(reached.health, Health::Failed { .. });
    checks.push(reached);
    checks.extend(service::check(&mut daemon));

    let entries = clients::entries(&mut checks);
    if is_up {
        checks.extend(ask(&mut daemon));
        // An entry's own variables may turn on other toolsets, or name another server.
        for (client, theirs) in entries {
            if settings::differ(&environment, &theirs) {
                let own = ask(daemon.with_settings(theirs));
                let new: Vec<Check> = own.into_iter().filter(|one| !checks.contains(one)).collect();
                let label = |one: Check| Check { name: format!("{} ({client})", one.name), ..one };
                checks.extend(new.into_iter().map(label));
            }
        }
    }
    access::compare(&mut checks, &daemon.client.hello.directory);
    Report { checks, settings: settings::list(&environment) }
}

/// The checks that run inside the daemon: its stores, and each toolset's.
fn ask(daemon: &mut Daemon) -> Vec<Check> {
    let answer = daemon.request(&Request::Checks);
    let checks = answer.and_then(|done| Ok(serde_json::from_value(done.data)?));
    checks.unwrap_or_else(|error| vec![installation::unresponsive_daemon(&error)])
}

fn check_contract(mut daemon: Daemon) -> anyhow::Result<Report> {
    let answer = daemon.request(&Request::Contract)?;
    let (os, arch) = (std::env::consts::OS, std::env::consts::ARCH);
    let mut checks = vec![Check::ok("roomd", format!("{}, {os} {arch}", roomd_proto::version()))];
    checks.extend(serde_json::from_value::<Vec<Check>>(answer.data)?);
    Ok(Report { checks, settings: Vec::new() })
}

/// A row for each check, and under it the fix if it needs one.
pub(super) fn lines(checks: &[Check]) -> View {
    let rows = checks.iter().flat_map(|check| {
        let (mark, fix) = match &check.health {
            Health::Ok => (view::toned(Tone::Good, "ok"), None),
            Health::Warning { fix } => (view::toned(Tone::Attention, "warn"), Some(fix)),
            Health::Failed { fix } => (view::toned(Tone::Bad, "FAIL"), Some(fix)),
        };
        let row = [mark, view::name(&check.name), view::prose(&check.found)].map(Line::from);
        let fix = fix.map(|fix| [Line::default(), Line::default(), words!["→ ", view::prose(fix)]]);
        [row].into_iter().chain(fix)
    });
    View::new().table(["", "check", "found"], rows)
}
