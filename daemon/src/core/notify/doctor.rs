//! What `roomd doctor` says of the hook and the desktop.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use roomd_proto::environment::Environment;

use super::desktop::Desktop;
use super::hook::Hook;
use super::settings::{NOTIFY, SettingsFile, VARIABLES};
use crate::core::toolset::Check;
use crate::core::{Core, clock};

const CORRECT_IT: &str = "Correct it in ~/.config/roomd/env. No restart is needed.";

/// `environment` is that of the caller.
pub async fn checks(core: &'static Core, environment: &Environment) -> Vec<Check> {
    let file = match SettingsFile::read().await {
        Ok(file) => file,
        Err(error) => return vec![Check::failed("notifications", error, CORRECT_IT)],
    };
    let mut checks = Vec::new();
    for name in VARIABLES.map(|variable| variable.name) {
        if environment.get(name).is_some_and(|theirs| Some(theirs) != file.0.get(name)) {
            let found = format!("{name} is set where it has no effect");
            checks.push(Check::warning("notifications", found, "Move it to ~/.config/roomd/env."));
        }
    }
    checks.extend(hook(core, &file).await);
    checks.push(desktop(core, &file).await);
    checks
}

async fn hook(core: &'static Core, file: &SettingsFile) -> Option<Check> {
    let path = match file.hook() {
        Ok(hook) => hook?.path,
        Err(bad) => return Some(Check::failed("hook", bad, CORRECT_IT)),
    };
    Some(match (check_program(&path).await, core.shared::<Hook>().last_failure()) {
        (Err(failed), _) => failed,
        (Ok(()), Some(failure)) => {
            let (when, reason) = (clock::format(failure.at), failure.reason);
            let fix =
                "Give it a line of `roomd events --json` on its input, to see what it prints.";
            Check::warning("hook", format!("{} at {when}: {reason}", path.display()), fix)
        }
        (Ok(()), None) => Check::ok("hook", path.display()),
    })
}

async fn check_program(path: &Path) -> Result<(), Check> {
    let shown = path.display();
    match tokio::fs::metadata(path).await {
        Ok(file) if file.is_file() && file.permissions().mode() & 0o111 != 0 => Ok(()),
        Ok(_) => {
            let fix = "Name a program, and make it executable with `chmod +x`.";
            Err(Check::failed("hook", format!("{shown} cannot be run"), fix))
        }
        Err(cause) => {
            let fix = "ROOMD_HOOK is the path of one program. It takes no arguments.";
            Err(Check::failed("hook", format!("{shown}: {cause}"), fix))
        }
    }
}

async fn desktop(core: &'static Core, file: &SettingsFile) -> Check {
    let events = match file.notified_events() {
        Ok(events) if events.is_empty() => return Check::ok("desktop", "notifications are off"),
        Ok(events) => events.join(", "),
        Err(bad) => return Check::failed("desktop", bad, CORRECT_IT),
    };
    let desktop = core.shared::<Desktop>();
    let problem = match desktop.notifier(file).await {
        Some(_) => desktop.last_failure(),
        None if file.0.get(NOTIFY.name).is_some() => Some("no desktop was found".to_owned()),
        None => return Check::ok("desktop", "none was found, so there are no notifications"),
    };
    match problem {
        Some(problem) => {
            let fix = "On Linux, notifications need a session bus, a notification daemon, and gdbus \
                or busctl. ROOMD_NOTIFY=none turns them off.";
            Check::warning("desktop", problem, fix)
        }
        None => Check::ok("desktop", format!("notifications for: {events}")),
    }
}
