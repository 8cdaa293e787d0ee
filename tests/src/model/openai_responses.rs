//! OpenAI's streamed responses, which Codex speaks. A tool in a namespace is `namespace.tool`.

use serde_json::{Value, json};

use super::wire::{items, named_event, text_of};
use super::{Conversation, Dialect, Reply};

pub struct OpenAiResponses;

impl Dialect for OpenAiResponses {
    fn read(body: &Value) -> Conversation {
        Conversation {
            model: text_of(&body["model"]),
            user_text: items(&body["input"])
                .filter(|item| item["role"] == "user")
                .map(|message| text_of(&message["content"]))
                .collect(),
            tools: items(&body["tools"]).flat_map(names).collect(),
            tool_results: items(&body["input"])
                .filter(|item| item["type"] == "function_call_output")
                .map(|result| text_of(&result["output"]))
                .collect(),
        }
    }

    fn content(reply: &Reply) -> Vec<String> {
        let text = reply.pieces().map(|piece| {
            let content = json!([{"type": "output_text", "text": piece}]);
            json!({"type": "message", "role": "assistant", "content": content})
        });
        let calls = reply.calls.iter().map(|call| {
            let (namespace, name) = call.name.split_once('.').unzip();
            json!({
                "type": "function_call",
                "call_id": call.id,
                "namespace": namespace,
                "name": name.unwrap_or(&call.name),
                "arguments": call.arguments.to_string(),
            })
        });
        let opening = json!({"type": "response.created", "response": {"id": "resp_scripted"}});
        let done = |item| json!({"type": "response.output_item.done", "item": item});
        [opening].into_iter().chain(text.chain(calls).map(done)).map(named_event).collect()
    }

    fn closing(_: &Reply) -> Vec<String> {
        let usage = json!({
            "input_tokens": Reply::INPUT_TOKENS,
            "output_tokens": Reply::OUTPUT_TOKENS,
            "total_tokens": Reply::INPUT_TOKENS + Reply::OUTPUT_TOKENS,
        });
        let response = json!({"id": "resp_scripted", "usage": usage});
        vec![named_event(json!({"type": "response.completed", "response": response}))]
    }
}

fn names(tool: &Value) -> Vec<String> {
    let name = text_of(&tool["name"]);
    if tool["type"] != "namespace" {
        return vec![name];
    }
    items(&tool["tools"]).map(|inner| format!("{name}.{}", text_of(&inner["name"]))).collect()
}
