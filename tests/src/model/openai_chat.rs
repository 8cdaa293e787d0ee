//! OpenAI's streamed chat completions, which Pi and OpenCode speak.

use serde_json::{Value, json};

use super::wire::{event, items, text_of};
use super::{Conversation, Dialect, Ending, Reply};

pub struct OpenAiChat;

impl Dialect for OpenAiChat {
    fn read(body: &Value) -> Conversation {
        let texts_from = |role: &str| -> Vec<String> {
            items(&body["messages"])
                .filter(|message| message["role"] == role)
                .map(|message| text_of(&message["content"]))
                .collect()
        };
        Conversation {
            model: text_of(&body["model"]),
            user_text: texts_from("user").join("\n"),
            tools: items(&body["tools"]).map(|tool| text_of(&tool["function"]["name"])).collect(),
            tool_results: texts_from("tool"),
        }
    }

    fn content(reply: &Reply) -> Vec<String> {
        let text = reply.pieces().map(|piece| json!({"role": "assistant", "content": piece}));
        let calls = reply.calls.iter().enumerate().map(|(index, call)| {
            json!({"tool_calls": [{
                "index": index,
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments.to_string()},
            }]})
        });
        text.chain(calls)
            .map(|delta| event(json!({"choices": [{"index": 0, "delta": delta}]})))
            .collect()
    }

    fn closing(reply: &Reply) -> Vec<String> {
        let reason = match reply.ending {
            Ending::Length => "length",
            _ if reply.calls.is_empty() => "stop",
            _ => "tool_calls",
        };
        let last = json!({
            "choices": [{"index": 0, "delta": {}, "finish_reason": reason}],
            "usage": {
                "prompt_tokens": Reply::INPUT_TOKENS,
                "completion_tokens": Reply::OUTPUT_TOKENS,
            },
        });
        vec![event(last), event("[DONE]")]
    }
}
