//! Anthropic's streamed messages, which Claude Code speaks.

use serde_json::{Value, json};

use super::wire::{items, named_event, text_of};
use super::{Conversation, Dialect, Ending, Reply};

pub struct Anthropic;

impl Dialect for Anthropic {
    fn read(body: &Value) -> Conversation {
        let from_user: Vec<&Value> = items(&body["messages"])
            .filter(|message| message["role"] == "user")
            .map(|message| &message["content"])
            .collect();
        Conversation {
            model: text_of(&body["model"]),
            user_text: from_user.iter().map(|content| text_of(content)).collect(),
            tools: items(&body["tools"]).map(|tool| text_of(&tool["name"])).collect(),
            tool_results: from_user
                .into_iter()
                .flat_map(items)
                .filter(|block| block["type"] == "tool_result")
                .map(|block| text_of(&block["content"]))
                .collect(),
        }
    }

    fn content(reply: &Reply) -> Vec<String> {
        let text = reply.pieces().map(|piece| {
            (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": piece}))
        });
        let calls = reply.calls.iter().map(|call| {
            (
                json!({"type": "tool_use", "id": call.id, "name": call.name, "input": {}}),
                json!({"type": "input_json_delta", "partial_json": call.arguments.to_string()}),
            )
        });
        let opening = json!({"type": "message_start", "message": {
            "id": format!("msg_{}", uuid::Uuid::new_v4().simple()),
            "type": "message",
            "role": "assistant",
            "model": "scripted",
            "content": [],
            "usage": {"input_tokens": Reply::INPUT_TOKENS, "output_tokens": 0},
        }});
        let blocks = text.chain(calls).enumerate().flat_map(|(index, (block, delta))| {
            [
                json!({"type": "content_block_start", "index": index, "content_block": block}),
                json!({"type": "content_block_delta", "index": index, "delta": delta}),
                json!({"type": "content_block_stop", "index": index}),
            ]
        });
        [opening].into_iter().chain(blocks).map(named_event).collect()
    }

    fn closing(reply: &Reply) -> Vec<String> {
        let reason = match reply.ending {
            Ending::Length => "max_tokens",
            _ if reply.calls.is_empty() => "end_turn",
            _ => "tool_use",
        };
        let last = json!({
            "type": "message_delta",
            "delta": {"stop_reason": reason},
            "usage": {"output_tokens": Reply::OUTPUT_TOKENS},
        });
        vec![named_event(last), named_event(json!({"type": "message_stop"}))]
    }
}
