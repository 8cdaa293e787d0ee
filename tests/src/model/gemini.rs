//! Google's `streamGenerateContent`, which Gemini CLI speaks. The model is named in the path.

use serde_json::{Value, json};

use super::wire::{event, items, text_of};
use super::{Conversation, Dialect, Ending, Reply};

pub struct Gemini;

impl Dialect for Gemini {
    fn read(body: &Value) -> Conversation {
        let from_user: Vec<&Value> = items(&body["contents"])
            .filter(|message| message["role"] == "user")
            .map(|message| &message["parts"])
            .collect();
        Conversation {
            model: String::new(),
            user_text: from_user.iter().map(|parts| text_of(parts)).collect(),
            tools: items(&body["tools"])
                .flat_map(|group| items(&group["functionDeclarations"]))
                .map(|tool| text_of(&tool["name"]))
                .collect(),
            tool_results: from_user
                .into_iter()
                .flat_map(items)
                .filter_map(|part| part["functionResponse"]["response"].as_object())
                .map(|response| response.values().map(text_of).collect())
                .collect(),
        }
    }

    fn content(reply: &Reply) -> Vec<String> {
        let text = reply.pieces().map(|piece| json!({"text": piece}));
        let calls = reply
            .calls
            .iter()
            .map(|call| json!({"functionCall": {"name": call.name, "args": call.arguments}}));
        text.chain(calls)
            .map(|part| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]}))
            .map(event)
            .collect()
    }

    fn closing(reply: &Reply) -> Vec<String> {
        let reason = if reply.ending == Ending::Length { "MAX_TOKENS" } else { "STOP" };
        vec![event(json!({
            "candidates": [{"content": {"role": "model", "parts": []}, "finishReason": reason}],
            "usageMetadata": {
                "promptTokenCount": Reply::INPUT_TOKENS,
                "candidatesTokenCount": Reply::OUTPUT_TOKENS,
            },
        }))]
    }
}
