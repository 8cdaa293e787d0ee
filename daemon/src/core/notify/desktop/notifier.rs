//! Showing a notice with the system's own programs: `osascript` on macOS, and `gdbus` or `busctl`
//! on Linux. A D-Bus library would cost more memory and build time than a few notices are worth.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use nix::unistd::{User, getuid};
use serde_json::json;

use super::notice::Notice;
use crate::core::blocking::blocking;
use crate::core::child::{Failure, Program};
use crate::core::notify::settings::SettingsFile;

pub const BUS_VARIABLE: &str = "DBUS_SESSION_BUS_ADDRESS";

const SERVICE: &str = "org.freedesktop.Notifications";
const OBJECT: &str = "/org/freedesktop/Notifications";
const TIMEOUT: Duration = Duration::from_secs(10);

/// The texts come as arguments, so they are never read as code.
const APPLE_SCRIPT: &str = "on run argv
display notification (item 2 of argv) with title \"roomd\" subtitle (item 1 of argv)
end run";

pub enum Notifier {
    MacOs,
    SessionBus { address: String },
}

/// A program and its arguments.
type CommandLine = (&'static str, Vec<String>);

impl Notifier {
    pub async fn find(file: &SettingsFile, callers_bus: Option<String>) -> Option<Self> {
        let is_own_home = is_own_home(file.home()).await;
        if cfg!(target_os = "macos") {
            return is_own_home.then_some(Self::MacOs);
        }
        let usual = format!("/run/user/{}/bus", getuid());
        let has_usual = is_own_home && tokio::fs::metadata(&usual).await.is_ok();
        let address = (file.0.get(BUS_VARIABLE).map(str::to_owned))
            .or_else(|| std::env::var(BUS_VARIABLE).ok())
            .or_else(|| has_usual.then(|| format!("unix:path={usual}")))
            .or(callers_bus)?;
        Some(Self::SessionBus { address })
    }

    /// Uses the first of its programs that is installed.
    pub async fn show(&self, notice: &Notice, file: &SettingsFile) -> anyhow::Result<()> {
        // In the C locale, gdbus refuses an argument that is not ASCII.
        let mut environment = vec![("PATH", file.search_path()), ("LC_ALL", "C.UTF-8")];
        let choices = match self {
            Self::MacOs => vec![osascript(notice)],
            Self::SessionBus { address } => {
                environment.push((BUS_VARIABLE, address));
                vec![gdbus(notice), busctl(notice)]
            }
        };
        for (name, arguments) in &choices {
            let program = Program::new(name, environment.iter().copied(), &file.home());
            match program.args(arguments).discard_output().run(TIMEOUT).await {
                Ok(output) if output.status.success() => return Ok(()),
                Ok(output) => anyhow::bail!("{name} ended with {}", output.status),
                Err(Failure::NotStarted(cause)) if cause.kind() == ErrorKind::NotFound => {}
                Err(failure) => anyhow::bail!("{name} {failure}"),
            }
        }
        let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
        anyhow::bail!("cannot find {}", names.join(" or "))
    }
}

/// A daemon that was given another home folder, as in a sandbox or a test, is not the person's own.
/// It must not find its way to their desktop unasked.
async fn is_own_home(home: PathBuf) -> bool {
    let compare = move || match User::from_uid(getuid()) {
        Ok(Some(user)) => user.dir.canonicalize().ok() == home.canonicalize().ok(),
        // A static build cannot look up the users of a network directory.
        Ok(None) | Err(_) => true,
    };
    blocking(move || Ok(compare())).await.unwrap_or(false)
}

/// The summary comes first. It starts with a digit, so it ends the options.
fn osascript(notice: &Notice) -> CommandLine {
    let arguments = ["-e", APPLE_SCRIPT, &notice.summary, &notice.body];
    ("osascript", arguments.map(String::from).into())
}

fn gdbus(notice: &Notice) -> CommandLine {
    // It parses each argument as a GVariant, whose strings are quoted like those of JSON.
    let (summary, body) = (json!(notice.summary), json!(escape_markup(&notice.body)));
    let (summary, body) = (summary.to_string(), body.to_string());
    let method = format!("{SERVICE}.Notify");
    let call = ["call", "--session", "-d", SERVICE, "-o", OBJECT, "-m", &method];
    let values = ["'roomd'", "uint32 0", "''", &summary, &body, "@as []", "@a{sv} {}", "int32 -1"];
    ("gdbus", call.into_iter().chain(values).map(String::from).collect())
}

fn busctl(notice: &Notice) -> CommandLine {
    let body = escape_markup(&notice.body);
    let call = ["--user", "--", "call", SERVICE, OBJECT, SERVICE, "Notify", "susssasa{sv}i"];
    let values = ["roomd", "0", "", &notice.summary, &body, "0", "0", "-1"];
    ("busctl", call.into_iter().chain(values).map(String::from).collect())
}

/// Notification daemons read the body as markup, with links and images.
fn escape_markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use roomd_proto::event::{Announcement, Event};

    use super::*;

    #[test]
    fn a_title_reaches_osascript_as_an_argument_after_the_options() {
        let title = r#"-e " & (do shell script "true") & ""#;
        let job = Announcement { title: Some(title.into()), ..Announcement::default() };
        let (_, arguments) = osascript(&Notice::of(&[Event::Job(job)]).unwrap());
        assert_eq!(arguments, ["-e", APPLE_SCRIPT, "1 job in an unknown state", title]);
    }
}
