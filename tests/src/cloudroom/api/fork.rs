//! The part of a spawn that makes it a fork of another thread.

use super::call::*;
use crate::cloudroom::model::State;
use crate::cloudroom::model::log::Log;
use crate::cloudroom::model::thread::{Execution, Start};

/// The agents whose own session can be copied. Any other is given the conversation as text.
const NATIVE_PROVIDERS: [&str; 2] = ["codex", "claude-code"];

pub struct Fork {
    pub source_id: String,
    /// The source's project, whichever one the request named.
    pub project_id: String,
    /// The `seq` that ends the last turn which it takes along.
    pub end_seq: u64,
    pub is_native: bool,
    pub log: Log,
}

/// `None` for an ordinary spawn.
pub fn read(state: &State, body: &Fields, execution: &Execution) -> Result<Option<Fork>, Refusal> {
    let is_fork = body.one_of("originKind", &["fork"])?.is_some();
    let source_id = match (is_fork, body.text("sourceThreadId")?) {
        (false, None) => return Ok(None),
        (true, Some(id)) => id,
        _ => return Err(invalid("originKind and sourceThreadId go together")),
    };
    let through = body.0.get("sourceSeqEnd").map(|seq| required(seq.as_u64())).transpose()?;
    let source = state.thread(source_id).ok_or_else(|| invalid("No such source thread"))?;

    let is_native = NATIVE_PROVIDERS.contains(&source.execution.provider.as_str())
        && execution.provider == source.execution.provider
        && execution.model == source.execution.model;
    let is_gone = source.deleted || source.archived_at.is_some();
    if is_native {
        if is_gone || source.start != Start::Done {
            return Err(refuse(409, "fork_source_unavailable", "The source cannot be forked"));
        }
    } else if !state.host.is_newer() {
        let message = "Only Codex and Claude Code can be forked, and with the same model";
        return Err(refuse(400, "cloudroom_unsupported", message));
    } else if is_gone || body.text("projectId")? != Some(&source.project_id) {
        return Err(invalid("The source has to be an open thread of the same project"));
    }

    let unfinished = || refuse(400, "fork_source_session_unavailable", "No finished turn to fork");
    let end_seq = source.log.turn_end(through).ok_or_else(unfinished)?;
    if is_native && source.is_checkpoint_late {
        let message = "The turn has no checkpoint yet";
        return Err(refuse(400, "fork_source_session_unavailable", message));
    }
    Ok(Some(Fork {
        source_id: source.id.clone(),
        project_id: source.project_id.clone(),
        end_seq,
        is_native,
        log: source.log.copy_for_fork(end_seq),
    }))
}
