//! From a spawn in the journal back to the arguments of a call.

use serde::Deserialize;
use serde_json::{Value, json};

use super::SpawnNote;
use super::input_output::Job;
use crate::core::journal::Entry;

/// The recorded model and level may be defaults that gave way to others, so the note's come first.
/// `None` if the spawn was never sent.
pub fn arguments_as_sent(recorded: Value, entry: &Entry) -> Option<Value> {
    let Job { prompt, title, fork, execution, .. } = Job::deserialize(recorded).ok()?;
    let note = SpawnNote::deserialize(&entry.note).ok()?;
    let has_own_provider = fork.as_ref().is_none_or(|fork| fork.names_provider);
    Some(json!({
        "prompt": prompt,
        "title": title,
        "github_repo": execution.github_repo,
        "base_branch": execution.base_branch,
        "fork": fork.map(|fork| fork.source),
        "provider": has_own_provider.then_some(execution.provider),
        "model": note.message.model.unwrap_or_else(|| execution.model.to_string()),
        "reasoning_level": note.reasoning_level.unwrap_or(execution.reasoning_level),
    }))
}
