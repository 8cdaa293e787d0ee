//! Bulk history that takes no memory: each row is computed from its thread and `seq`.

use serde_json::{Value, json};

use super::ids::client_request_id;
use super::log::Row;
use super::thread::Execution;
use super::turn::{NATIVE_SESSION, request_data};

const TURN: [&str; 10] = [
    "client/turn/requested",
    "turn/started",
    "turn/input/accepted",
    "item/started",
    "item/completed",
    "item/started",
    "item/completed",
    "item/completed",
    "thread/tokenUsage/updated",
    "turn/completed",
];

pub const SEEDED_EVENTS_PER_TURN: u64 = TURN.len() as u64;

const VERBS: [&str; 7] = ["Fix", "Test", "Document", "Profile", "Simplify", "Review", "Port"];
const PARTS: [&str; 11] = [
    "parser",
    "scheduler",
    "cache",
    "router",
    "importer",
    "renderer",
    "queue",
    "index",
    "client",
    "uploader",
    "sandbox",
];

#[derive(Default)]
pub struct History {
    pub thread_id: String,
    pub started_at: u64,
    pub len: u64,
}

/// The prompt of a seeded turn, counted from 0. It holds the thread's id, to search for.
pub fn seeded_prompt(thread_id: &str, turn: u64) -> String {
    let pick = thread_id.bytes().map(usize::from).sum::<usize>() + turn as usize;
    let (verb, part) = (VERBS[pick % VERBS.len()], PARTS[pick % PARTS.len()]);
    format!("{verb} the {part}, step {turn} of {thread_id}")
}

pub fn seeded_answer(thread_id: &str, turn: u64) -> String {
    let prompt = seeded_prompt(thread_id, turn);
    format!("Finished: {prompt}. The change is committed and the tests pass.")
}

impl History {
    pub fn kind(seq: u64) -> &'static str {
        TURN[((seq - 1) % SEEDED_EVENTS_PER_TURN) as usize]
    }

    pub fn row(&self, seq: u64) -> Row {
        let (turn, step) = ((seq - 1) / SEEDED_EVENTS_PER_TURN, (seq - 1) % SEEDED_EVENTS_PER_TURN);
        let turn_id = match turn {
            0 => format!("first_{}", self.thread_id),
            _ => format!("seeded_{turn}_{}", self.thread_id),
        };
        let tool_call = |call: u64, status: &str| {
            json!({"item": {
                "type": "toolCall",
                "id": format!("{turn_id}:call-{call}"),
                "tool": "bash",
                "status": status,
                "arguments": {"command": "cargo test"},
            }})
        };
        let mut data = match step {
            0 => {
                let prompt = seeded_prompt(&self.thread_id, turn);
                request_data(&turn_id, &prompt, &Execution::default())
            }
            1 => json!({}),
            2 => json!({"clientRequestId": client_request_id(&turn_id)}),
            3 | 5 => tool_call(step, "pending"),
            4 | 6 => tool_call(step - 1, "completed"),
            7 => json!({"item": {
                "type": "agentMessage",
                "id": format!("{turn_id}:answer"),
                "text": seeded_answer(&self.thread_id, turn),
            }}),
            8 => token_usage(turn + 1),
            _ => json!({"status": "completed"}),
        };
        if step > 0 {
            data["providerThreadId"] = NATIVE_SESSION.into();
        }
        Row {
            serial: seq,
            seq,
            kind: Self::kind(seq).into(),
            created_at: self.started_at + seq,
            turn_id: (step > 0).then_some(turn_id),
            data: data.to_string(),
        }
    }
}

/// Usage after a number of turns, each of which reads 1,000 tokens and writes 200.
fn token_usage(turns: u64) -> Value {
    let usage = |turns: u64| {
        json!({
            "totalTokens": 1200 * turns,
            "inputTokens": 1000 * turns,
            "outputTokens": 200 * turns,
            "cachedInputTokens": 0,
            "reasoningOutputTokens": 0,
        })
    };
    json!({"tokenUsage": {"total": usage(turns), "last": usage(1), "modelContextWindow": 200_000}})
}
