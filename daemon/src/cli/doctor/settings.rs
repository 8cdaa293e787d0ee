//! The settings in force, and where each came from.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use roomd_proto::environment::Environment;
use serde::Serialize;

use crate::backends::cloudroom::settings::{MODEL, PROVIDER};
use crate::cli::output::tilde;
use crate::cli::setup::settings::is_secret;
use crate::core::registry;
use crate::core::settings::{Settings, Variable};
use crate::core::toolset::Check;
use crate::core::view::{self, Line, View};
use crate::core::wait_limits::MAX_WAIT;
use crate::tools;

#[derive(Serialize)]
pub struct Setting {
    name: &'static str,
    value: String,
    /// `environment`, `default`, or a file.
    source: String,
}

/// Every variable that is set, and the defaults of the toolsets that are on.
pub fn list(environment: &Environment) -> Vec<Setting> {
    let chosen = registry::chosen(Settings(environment), tools::ALL).unwrap_or_default();
    let on = chosen.iter().map(|toolset| toolset.name()).collect::<Vec<_>>().join(",");
    let has_other_provider = Settings(environment).raw(PROVIDER) != PROVIDER.default;
    let describe = |Variable { name, default, .. }| {
        let (value, source) = match environment.get(name) {
            Some(value) => (value, environment.file_of(name).map_or("environment".into(), tilde)),
            None if name == registry::TOOLSETS.name => (on.as_str(), "default".to_owned()),
            None if default.is_empty() => return None,
            None if name == MODEL.name && has_other_provider => return None,
            None if registry::variables(&chosen).all(|used| used.name != name) => return None,
            None => (default, "default".to_owned()),
        };
        let value = if is_secret(name, value) { "(hidden)" } else { value };
        Some(Setting { name, value: value.to_owned(), source })
    };
    // Toolsets may share a variable.
    let mut seen = BTreeSet::new();
    registry::variables(tools::ALL)
        .filter(|one| seen.insert(one.name))
        .filter_map(describe)
        .collect()
}

pub fn table(settings: &[Setting]) -> View {
    let row = |one: &Setting| [one.name, &one.value, &one.source].map(view::name).map(Line::from);
    View::new().table(["setting", "value", "from"], settings.iter().map(row))
}

/// Most entries set the longest wait, on which none of the daemon's checks depends.
pub fn differ(ours: &Environment, theirs: &Environment) -> bool {
    registry::variables(tools::ALL)
        .any(|one| one.name != MAX_WAIT.name && ours.get(one.name) != theirs.get(one.name))
}

/// Settings files that hold a secret and that other users can read.
pub fn exposed_files(environment: &Environment) -> Vec<Check> {
    let secrets = environment.iter().filter(|(name, value)| is_secret(name, value));
    let files: BTreeSet<&Path> =
        secrets.filter_map(|(name, _)| environment.file_of(name)).collect();
    let is_exposed = |file: &&Path| file.metadata().is_ok_and(|file| file.mode() & 0o044 != 0);
    let warn = |file: &Path| {
        let found = format!("{} holds a secret, and other users can read it", tilde(file));
        Check::warning("settings", found, format!("chmod 600 '{}'", file.display()))
    };
    files.into_iter().filter(is_exposed).map(warn).collect()
}
