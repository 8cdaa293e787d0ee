//! The parts of Pi's RPC output that roomd reads.

use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Event {
    Response {
        command: String,
        #[serde(default)]
        data: Value,
        error: Option<String>,
    },
    TurnStart,
    MessageUpdate {
        assistant_message_event: Delta,
    },
    MessageEnd {
        message: Message,
    },
    ToolExecutionStart {
        tool_call_id: String,
        tool_name: String,
        #[serde(default)]
        args: Value,
    },
    ToolExecutionEnd {
        tool_call_id: String,
        is_error: bool,
        result: ToolResult,
        duration_ms: Option<f64>,
    },
    AutoRetryStart {
        attempt: u64,
        #[serde(default)]
        error_message: String,
    },
    /// The only end of a run: `agent_end` comes before each retry too.
    AgentSettled,
    ExtensionUiRequest {
        id: String,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Delta {
    TextDelta {
        delta: String,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Message {
    Assistant(Assistant),
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Assistant {
    pub content: Vec<Block>,
    pub stop_reason: StopReason,
    #[serde(default)]
    pub error_message: String,
    #[serde(default)]
    pub usage: Usage,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    Stop,
    Length,
    Error,
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub cost: Cost,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Cost {
    pub total: f64,
}

#[derive(Deserialize)]
pub struct ToolResult {
    #[serde(default)]
    pub content: Vec<Block>,
}

/// Thinking, tool calls and images have no `text`.
#[derive(Deserialize)]
pub struct Block {
    text: Option<String>,
}

pub fn text_of(blocks: &[Block]) -> String {
    blocks.iter().filter_map(|block| block.text.as_deref()).collect()
}
