//! Gemini CLI's sandbox, which also holds the servers that it starts.

use std::env;

use roomd_proto::paths;
use serde_json::Value;

use super::clients::{Client, Scope};
use super::document::Document;
use crate::cli::output::tilde;

const CLIENT: &str = "gemini";
const VARIABLE: &str = "GEMINI_SANDBOX";

pub const REMEDY: &str = "To use roomd, start it as `GEMINI_SANDBOX=false gemini`.";

/// Says so if the client would run in its sandbox, when started from this shell.
pub fn problem(client: &Client) -> Option<String> {
    let source = if client.name == CLIENT { turned_on_by(client)? } else { return None };
    Some(format!("{source} turns on Gemini CLI's sandbox, in which the shim cannot reach roomd"))
}

/// The variable comes first, then this folder's settings, then the user's.
fn turned_on_by(client: &Client) -> Option<String> {
    if let Some(value) = env::var(VARIABLE).ok().filter(|value| !value.trim().is_empty()) {
        return is_on(&value.into()).then(|| VARIABLE.to_owned());
    }
    let project = env::current_dir().ok().map(|folder| Scope::Project { folder });
    let user = paths::home().ok().map(|home| Scope::User { home });
    let mut files = project.iter().chain(&user).flat_map(|scope| client.files(scope));
    let (file, setting) = files.find_map(|file| {
        // A file that cannot be read is reported along with its entries.
        let setting = Document::open(&file, client.syntax).ok()?.get(&["tools", "sandbox"])?;
        Some((file, setting))
    })?;
    is_on(&setting).then(|| format!("`tools.sandbox` in {}", tilde(&file)))
}

/// A text names the program that makes the sandbox.
fn is_on(setting: &Value) -> bool {
    match setting {
        Value::Bool(is_on) => *is_on,
        Value::String(text) => !matches!(text.trim().to_lowercase().as_str(), "" | "0" | "false"),
        other => other["enabled"] == true,
    }
}
