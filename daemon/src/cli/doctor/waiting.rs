//! Whether an entry lets its agent wait for a long job without polling.

use crate::cli::output::tilde;
use crate::cli::setup::clients::Scope;
use crate::cli::setup::extensions;
use crate::cli::setup::registration::Found;
use crate::core::toolset::Check;
use crate::core::wait_limits::MAX_WAIT;

/// `setup` is the command that brings this entry up to date.
pub fn limit(found: &Found, setup: &str) -> Option<Check> {
    let Found { location, entry, launch } = found;
    let client = location.client;
    let (longest, timeout) = (launch.longest_wait()?, client.timeout.of(entry));
    let (name, seconds) = (MAX_WAIT.name, longest.as_secs());

    if longest >= timeout {
        let problem = format!(
            "{location} allows waits of {seconds} s ({name}), but the client's timeout is {} s",
            timeout.as_secs()
        );
        let fix = if client.timeout.allows_long_waits() {
            format!("Run {setup}, which raises the timeout.")
        } else {
            format!("Set {name}={} in that entry.", MAX_WAIT.default)
        };
        return Some(Check::warning(client.name, problem, fix));
    }
    if client.timeout.allows_long_waits() && !launch.sets_longest_wait() {
        let problem = format!("{location} has no {name}, so a wait ends after {seconds} s");
        return Some(Check::warning(client.name, problem, format!("Run {setup}.")));
    }
    None
}

/// The client loads an extension from any of these scopes.
pub fn extension(found: &Found, scopes: &[Scope], setup: &str) -> Option<Check> {
    let client = found.location.client;
    let files = Vec::from_iter(scopes.iter().filter_map(|scope| extensions::file(client, scope)));
    if files.iter().any(|file| file.exists()) {
        return None;
    }
    let problem = format!("{} is missing, so roomd cannot wake this agent", tilde(files.last()?));
    Some(Check::warning(client.name, problem, format!("Run {setup}.")))
}
