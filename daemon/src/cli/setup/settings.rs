//! The settings that an entry gives its shim: what they come to, and whether the daemon takes them.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::anyhow;
use roomd_proto::environment::Environment;

use super::entry::Launch;
use crate::core::registry;
use crate::core::settings::Settings;
use crate::tools;

pub const KEEP_IN_FILE: &str = "Put them in ~/.config/roomd/env, which every agent reads.";

const SECRET_WORDS: [&str; 7] =
    ["TOKEN", "KEY", "APIKEY", "SECRET", "PASSWORD", "PASSWD", "CREDENTIALS"];

/// A variable of roomd's says whether it is secret. Any other is judged by its name.
pub fn is_secret(name: &str, value: &str) -> bool {
    let by_name = match registry::variables(tools::ALL).find(|known| known.covers(name)) {
        Some(known) => known.secret,
        None => name.to_uppercase().split('_').any(|word| SECRET_WORDS.contains(&word)),
    };
    let has_login = |url: url::Url| !url.username().is_empty() || url.password().is_some();
    let holds_secret = by_name || url::Url::parse(value).is_ok_and(has_login);
    holds_secret && !value.is_empty() && !is_reference(value)
}

/// A value that the client replaces with one of its own environment.
fn is_reference(value: &str) -> bool {
    ["${", "{env:"].iter().any(|opening| value.starts_with(opening)) && value.ends_with('}')
}

impl Launch {
    /// What the shim would get, if the client were started from this terminal.
    pub fn environment(&self) -> anyhow::Result<Environment> {
        self.environment_with(|name| !self.withholds(name))
    }

    /// The value that the entry or a settings file gives, whatever this shell has.
    pub fn own_value(&self, name: &str) -> Option<String> {
        match self.environment_with(|_| false) {
            Ok(environment) => environment.get(name).map(str::to_owned),
            Err(_) => self.variables.get(name).cloned(),
        }
    }

    fn environment_with(&self, is_inherited: impl Fn(&str) -> bool) -> anyhow::Result<Environment> {
        let file = self.env_files().into_iter().map(Path::new).find(|file| file.is_absolute());
        let mut environment = Environment::load_inheriting(file, is_inherited)?;
        for (name, value) in &self.variables {
            environment.set(name, value);
        }
        Ok(environment)
    }

    /// The names of the toolsets that it turns on.
    pub fn toolsets(&self) -> BTreeSet<&'static str> {
        let environment = self.environment().unwrap_or_default();
        let chosen = registry::chosen(Settings(&environment), tools::ALL).unwrap_or_default();
        chosen.iter().map(|toolset| toolset.name()).collect()
    }

    /// Fails if the shim would refuse these settings, as far as that can be known.
    pub fn validate(&self) -> anyhow::Result<()> {
        let verdict = if self.is_literal() { validate(self.environment()?) } else { Ok(()) };
        verdict.map_err(|error| match self.lost_settings() {
            Some(lost) => anyhow!("{error:#} This client {lost}. {KEEP_IN_FILE}"),
            None => error,
        })
    }

    /// Says which of this shell's settings do not reach the shim, if any.
    pub fn lost_settings(&self) -> Option<String> {
        let (here, there) = (Environment::load(None).ok()?, self.environment().ok()?);
        let lost = here.iter().map(|(name, _)| name).filter(|name| there.get(name).is_none());
        let names = Vec::from_iter(lost).join(", ");
        if names.is_empty() {
            return None;
        }
        Some(format!("does not pass on your shell's {names}"))
    }

    fn withholds(&self, name: &str) -> bool {
        self.forwarded.as_ref().is_some_and(|forwarded| forwarded.iter().all(|one| one != name))
            && registry::variables(tools::ALL).any(|known| known.covers(name))
    }

    /// Whether [`Self::environment`] is exact. It is not if the client expands a value or resolves
    /// a relative path.
    pub fn is_literal(&self) -> bool {
        let computed = |value: &String| value.contains(['$', '{']) || value.starts_with('!');
        !self.variables.values().any(computed)
            && self.env_files().iter().all(|file| Path::new(file).is_absolute())
    }
}

/// Applies the daemon's own rules, without a daemon.
fn validate(environment: Environment) -> anyhow::Result<()> {
    let directory = std::env::current_dir()?;
    registry::check_settings(Settings(&environment), &directory, tools::ALL)?;
    Ok(())
}
