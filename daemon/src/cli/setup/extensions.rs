//! Installs the extension through which roomd wakes Pi or OpenCode.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::json;

use super::clients::{Client, Scope};
use super::owned_file::{self, STAMP};
use super::registration::{self, NAME};
use super::report::Outcome;

const SHARED_MODULE: &str = include_str!("extensions/roomd/wake-up.ts");

/// The list in that module of the names under which the client knows roomd.
const SERVER_NAMES: &str = r#"["room"]"#;

pub struct Extension {
    source: &'static str,
    /// Under the client's root for the user.
    pub user_folder: &'static str,
    pub project_folder: &'static str,
}

pub const PI: Extension = Extension {
    source: include_str!("extensions/pi.ts"),
    user_folder: "extensions",
    project_folder: ".pi/extensions",
};

pub const OPENCODE: Extension = Extension {
    source: include_str!("extensions/opencode.ts"),
    user_folder: "opencode/plugins",
    project_folder: ".opencode/plugins",
};

/// The file that the client loads, if it takes an extension.
pub fn file(client: &Client, scope: &Scope) -> Option<PathBuf> {
    Some(client.extensions_folder(scope)?.join("roomd.ts"))
}

/// Installs the client's extension or removes it. `None` if there was nothing to do.
pub fn sync(
    client: &'static Client,
    scope: &Scope,
    is_wanted: bool,
) -> anyhow::Result<Option<(Outcome, PathBuf)>> {
    let (Some(extension), Some(file)) = (&client.extension, file(client, scope)) else {
        return Ok(None);
    };
    let text = |source: &str| is_wanted.then(|| format!("// {STAMP}\n{source}"));
    let mut outcome = owned_file::put(&file, text(extension.source))?;
    // The person's own version may import the module.
    if outcome != Some(Outcome::Kept) {
        let module = file.with_file_name("roomd/wake-up.ts");
        outcome = outcome.or(owned_file::put(&module, text(&shared_module(client, scope)?))?);
    }
    Ok(outcome.map(|outcome| (outcome, file)))
}

fn shared_module(client: &'static Client, scope: &Scope) -> anyhow::Result<String> {
    let found = registration::find(client, scope)?;
    let mut names = BTreeSet::from([NAME]);
    names.extend(found.iter().map(|found| found.location.name.as_str()));
    Ok(SHARED_MODULE.replacen(SERVER_NAMES, &json!(names).to_string(), 1))
}
