//! Which models a task may use. Pi enforces neither an exact name nor its own `enabledModels`.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use glob::{MatchOptions, Pattern};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::error::Code;
use super::task::clip;
use crate::checked_text;
use crate::core::input::keep_if;
use crate::core::{Error, Result};

const THINKING_LEVELS: [&str; 7] = ["off", "minimal", "low", "medium", "high", "xhigh", "max"];

checked_text!(ModelRef, |text| {
    keep_if(is_reference(&text) && !text.contains('*'), text, "must be one model, as provider/id")
});

checked_text!(
    /// An entry of the allowlist.
    Allowed,
    |text| {
        let exact = !text.strip_suffix("/*").unwrap_or(&text).contains('*');
        keep_if(is_reference(&text) && exact, text, "must list provider/id or provider/*")
    }
);

fn is_reference(text: &str) -> bool {
    text.split_once('/').is_some_and(|(provider, id)| !provider.is_empty() && !id.is_empty())
        && text.len() <= 200
        && !text.starts_with('-')
        && !text.contains(char::is_control)
}

/// Ids may hold slashes, so the provider ends at the first one.
fn split(model: &str) -> (&str, &str) {
    model.split_once('/').unwrap_or(("", model))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScopeRule {
    Ignored,
    ExceptCustomProviders,
    Strict,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PiSettings {
    enabled_models: Option<Vec<String>>,
    default_provider: Option<String>,
    default_model: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CustomModels {
    providers: BTreeMap<String, IgnoredAny>,
}

pub struct Policy {
    /// The model that Pi has to start with, if anyone chose one.
    wanted: Option<String>,
    allowlist: Vec<Allowed>,
    scope: Vec<String>,
    exempt_providers: Vec<String>,
}

impl Policy {
    /// Blocks. Refuses a forbidden model at once, if that can be decided without starting Pi.
    pub fn load(
        agent_dir: &Path,
        scope_rule: ScopeRule,
        allowlist: &[Allowed],
        named: Option<&ModelRef>,
    ) -> Result<Self> {
        let pi: PiSettings = read(&agent_dir.join("settings.json"))?;
        let mut scope = pi.enabled_models.unwrap_or_default();
        // If `enabledModels` is set, Pi may skip its default model, so that one is not required.
        let default = match (pi.default_provider, pi.default_model) {
            (Some(provider), Some(id)) if scope.is_empty() => Some(format!("{provider}/{id}")),
            _ => None,
        };

        let mut custom = CustomModels::default();
        match scope_rule {
            ScopeRule::Ignored => scope.clear(),
            ScopeRule::ExceptCustomProviders if !scope.is_empty() => {
                custom = read(&agent_dir.join("models.json"))?;
            }
            _ => {}
        }
        let policy = Self {
            wanted: named.map(ModelRef::to_string).or(default),
            allowlist: allowlist.to_vec(),
            scope,
            exempt_providers: custom.providers.into_keys().collect(),
        };
        if let Some(model) = &policy.wanted {
            policy.permit(model, &[])?;
        }
        Ok(policy)
    }

    /// Checks the model that Pi started with. `catalog` lists every model that Pi can use.
    pub fn confirm(&self, chosen: &str, catalog: &[String]) -> Result<()> {
        let wanted = self.wanted.as_deref().unwrap_or(chosen);
        if catalog.is_empty() {
            return Err(Error::new(Code::ModelUnavailable, "Pi has credentials for no provider.")
                .guide("Log in inside `pi`, or give this agent the provider's key variable."));
        }
        let problem = if !catalog.iter().any(|model| model == wanted) {
            format!("Pi has no usable model named exactly {wanted}.")
        } else if chosen != wanted {
            format!("Pi would use {chosen} in place of {wanted}.")
        } else {
            return self.permit(chosen, catalog);
        };
        Err(Error::new(Code::ModelUnavailable, problem))
    }

    fn permit(&self, model: &str, catalog: &[String]) -> Result<()> {
        let refuse = |list: &str, entries: String| {
            let message = format!("{model} is outside {list}, which has: {}.", clip(&entries, 600));
            Err(Error::new(Code::ModelNotAllowed, message).guide("Name one of those as `model`."))
        };
        let (provider, _) = split(model);
        let allows =
            |entry: &Allowed| **entry == *model || entry.strip_suffix("/*") == Some(provider);
        if !self.allowlist.is_empty() && !self.allowlist.iter().any(allows) {
            let entries: Vec<&str> = self.allowlist.iter().map(|entry| &**entry).collect();
            return refuse("PI_EXEC_ALLOWED_MODELS", entries.join(", "));
        }
        let in_scope = self.scope.is_empty()
            || self.exempt_providers.iter().any(|exempt| exempt == provider)
            || self.scope.iter().any(|entry| covers(entry, model, catalog));
        if in_scope { Ok(()) } else { refuse("Pi's enabledModels", self.scope.join(", ")) }
    }
}

/// An entry of `enabledModels` is a glob, a whole name, or else part of an id. Without a catalog the
/// last two cannot be told apart, so the answer errs towards yes until Pi has started.
fn covers(entry: &str, model: &str, catalog: &[String]) -> bool {
    let (entry, model) = (entry.trim().to_lowercase(), model.to_lowercase());
    let without_level = entry.rsplit_once(':').filter(|(_, level)| THINKING_LEVELS.contains(level));
    let entry = without_level.map_or(entry.as_str(), |(name, _)| name);
    let (provider, id) = split(&model);

    let is_whole_name = |model: &str| entry == model || entry == split(model).1;
    if is_whole_name(&model) {
        return true;
    }
    if entry.contains(['*', '?', '[']) {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        return Pattern::new(entry).is_ok_and(|glob| {
            glob.matches_with(&model, options) || glob.matches_with(id, options)
        });
    }
    let part = entry.strip_prefix(&format!("{provider}/")).unwrap_or(entry);
    !part.is_empty()
        && id.contains(part)
        && !catalog.iter().any(|other| is_whole_name(&other.to_lowercase()))
}

/// A file that cannot be read is an error, since it may hold a restriction. Its text is never
/// quoted, since it may hold a key.
fn read<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    let unreadable = |why: String| {
        Error::new(Code::PiSettingsUnreadable, format!("{} cannot be read: {why}.", path.display()))
    };
    let text = match fs::read_to_string(path) {
        Err(why) if why.kind() == io::ErrorKind::NotFound => return Ok(T::default()),
        text => text.map_err(|why| unreadable(why.to_string()))?,
    };
    let text = text.trim_start_matches('\u{feff}');
    jsonc_parser::parse_to_serde_value::<Option<T>>(text, &Default::default())
        .map(Option::unwrap_or_default)
        .map_err(|why| unreadable(format!("line {} is not what Pi expects", why.line_display())))
}

#[cfg(test)]
mod tests {
    use super::covers;

    #[test]
    fn scope_entries_are_whole_names_globs_or_parts_of_an_id() {
        let catalog = ["lab/big", "lab/big-pro", "lab/thinker", "other/org/big-1", "o/qwen:7b"];
        let catalog = catalog.map(String::from);
        for (entry, expected) in [
            ("lab/big", vec!["lab/big"]),
            ("LAB/big:high", vec!["lab/big"]),
            ("big", vec!["lab/big"]),
            ("THINK", vec!["lab/thinker"]),
            ("lab/think", vec!["lab/thinker"]),
            ("other/think", vec![]),
            ("lab/*", vec!["lab/big", "lab/big-pro", "lab/thinker"]),
            ("big-*:low", vec!["lab/big-pro"]),
            ("other/*", vec![]),
            ("other/**", vec!["other/org/big-1"]),
            ("qwen:7b", vec!["o/qwen:7b"]),
            ("", vec![]),
        ] {
            let covered = catalog.iter().filter(|model| covers(entry, model, &catalog));
            assert_eq!(Vec::from_iter(covered), expected, "{entry}");
        }
    }
}
