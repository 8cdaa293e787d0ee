//! How the rows of a turn differ between Codex, Claude Code, Pi and the ACP agents.

use serde_json::{Value, json};

use super::agent::Agent;
use super::ids::hex_digest;
use super::turn::NATIVE_SESSION;

const CONTEXT_WINDOW: u64 = 200_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Codex,
    Claude,
    Pi,
    Acp,
}

impl Family {
    pub fn of(provider: &str) -> Self {
        match provider {
            "codex" => Family::Codex,
            "claude-code" => Family::Claude,
            "pi" => Family::Pi,
            _ => Family::Acp,
        }
    }

    /// A tool call's item when it starts and when it completes, without its id and status.
    pub fn tool_items(
        self,
        tool: &str,
        arguments: &Value,
        result: &str,
        exit_code: i32,
    ) -> (Value, Value) {
        if let (Family::Codex, Some(command)) = (self, arguments["command"].as_str()) {
            let started = json!({
                "type": "commandExecution",
                "command": command,
                "cwd": "/workspace/project",
                "approvalStatus": null,
            });
            let mut completed = started.clone();
            completed["aggregatedOutput"] = result.into();
            completed["exitCode"] = exit_code.into();
            completed["durationMs"] = 1.into();
            return (started, completed);
        }
        let mut completed = json!({"type": "toolCall", "tool": tool});
        if matches!(self, Family::Codex | Family::Acp) {
            completed["arguments"] = arguments.clone();
        }
        let result = match self {
            Family::Claude if exit_code != 0 => format!("Exit code {exit_code}\n{result}"),
            Family::Pi if exit_code != 0 => {
                format!("{result}\n\nCommand exited with code {exit_code}")
            }
            _ => result.to_owned(),
        };
        let text = json!({"type": "text", "text": result});
        completed["result"] = match self {
            Family::Codex | Family::Claude => result.into(),
            Family::Pi => json!({"content": [text]}),
            Family::Acp => json!([{"type": "content", "content": text}]),
        };
        (json!({"type": "toolCall", "tool": tool, "arguments": arguments}), completed)
    }

    /// Each turn reads 1,000 tokens, 800 of them cached, and writes 200, in two equal requests.
    fn token_usage(self, turns: u64) -> Value {
        let usage = |requests: u64| {
            // Only Codex counts cached tokens as input.
            let input = if self == Family::Codex { 500 } else { 100 };
            json!({
                "totalTokens": 600 * requests,
                "inputTokens": input * requests,
                "cachedInputTokens": 400 * requests,
                "cacheReadInputTokens": 400 * requests,
                "cacheWriteInputTokens": 0,
                "outputTokens": 100 * requests,
                "reasoningOutputTokens": 0,
            })
        };
        // Claude gives the turn's sum twice. The others give the session's, and the last request.
        let (total, last) = if self == Family::Claude { (2, 2) } else { (2 * turns, 1) };
        json!({"total": usage(total), "last": usage(last), "modelContextWindow": CONTEXT_WINDOW})
    }
}

/// Why a turn failed.
pub struct Failure<'a> {
    /// The provider's own words.
    pub provider_said: &'a str,
    /// What the sandbox's runtime makes of them.
    pub reported: &'a str,
}

impl Agent<'_> {
    pub fn family(&self) -> Family {
        Family::of(&self.thread.execution.provider)
    }

    /// Writes the running turn's `turn/completed`, and the rows that its provider puts around it.
    pub fn write_turn_end(&mut self, status: &str, failure: Option<Failure>) {
        let family = self.family();
        let mut end = json!({"status": status});
        match (family, &failure) {
            (Family::Codex, Some(failure)) => {
                end["error"] = json!({"message": failure.provider_said});
            }
            (Family::Pi, Some(failure)) => self.write_error(failure.provider_said),
            _ => {}
        }
        match family {
            Family::Claude => self.write_usage(),
            Family::Pi => self.write_checkpoint("entry"),
            Family::Codex | Family::Acp => {}
        }
        self.turn_event("turn/completed", end);
        if family == Family::Codex {
            self.write_checkpoint("turn");
        }
        if let Some(failure) = failure {
            self.write_error_unless_repeated(failure.reported);
        }
        if family != Family::Acp {
            self.write_usage();
        }
    }

    pub fn write_checkpoint(&mut self, kind: &str) {
        let turn_id = self.turn().id.clone();
        let id = &hex_digest(&turn_id)[..8];
        let data = json!({
            "operation": "checkpoint",
            "status": "completed",
            "message": "Native rewind checkpoint",
            "operationId": format!("{}:{id}", self.thread.id),
            "metadata": {"kind": kind, "id": id, "request_id": turn_id},
        });
        self.thread.append("system/operation", None, &data);
    }

    pub fn write_error(&mut self, message: &str) {
        self.thread.append("system/error", None, &json!({"message": message}));
    }

    /// Cloudroom leaves out a message's error if it equals the thread's last, however old that is.
    pub fn write_error_unless_repeated(&mut self, message: &str) {
        let last = self.thread.log.latest("system/error", |data| data.get("message").cloned());
        if last.is_none_or(|last| last != message) {
            self.write_error(message);
        }
    }

    fn write_usage(&mut self) {
        let family = self.family();
        let context = json!({
            "providerThreadId": NATIVE_SESSION,
            "contextWindowUsage": {
                "usedTokens": 600,
                "modelContextWindow": CONTEXT_WINDOW,
                "estimated": family == Family::Pi,
            },
        });
        self.thread.append("thread/contextWindowUsage/updated", None, &context);
        let usage = family.token_usage(self.thread.turns_begun);
        self.turn_event("thread/tokenUsage/updated", json!({"tokenUsage": usage}));
    }
}
