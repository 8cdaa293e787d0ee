//! The messages that the shim writes itself. Ids arrive as JSON text, to go back as they came.

use std::time::Duration;

use roomd_proto::handshake::{CLOCK_METHOD, DELIVERED_METHOD, RESENT_METHOD};
use serde_json::{Value, json};

pub const INITIALIZED: &str = "notifications/initialized";
pub const CANCELLED: &str = "notifications/cancelled";
const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

pub const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
pub const SUBSCRIPTION_KEY: &str = "io.modelcontextprotocol/subscriptionId";

/// Why the shim answers a request that was meant for the daemon.
pub struct Failure {
    pub code: &'static str,
    pub message: String,
    pub outcome_unknown: bool,
}

impl Failure {
    /// A tool's error, which the model gets to read.
    pub fn as_result(&self, id: &str, modern: bool) -> String {
        let body = json!({"error": {
            "code": self.code,
            "message": self.message,
            "outcome_unknown": self.outcome_unknown,
        }});
        let mut result = json!({
            "content": [{"type": "text", "text": body.to_string()}],
            "structuredContent": body,
            "isError": true,
        });
        if modern {
            result["resultType"] = json!("complete");
        }
        format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#)
    }

    pub fn as_error(&self, id: &str) -> String {
        error(id, -32603, &self.message)
    }
}

pub fn error(id: &str, code: i32, message: &str) -> String {
    let error = json!({"code": code, "message": message});
    format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#)
}

pub fn initialized() -> String {
    notification(INITIALIZED, json!({}))
}

pub fn cancelled(id: u64, reason: &str) -> String {
    notification(CANCELLED, json!({"requestId": id, "reason": reason}))
}

pub fn delivered(receipt: &str) -> String {
    notification(DELIVERED_METHOD, json!({"receipt": receipt}))
}

pub fn resent(id: u64, age: Duration) -> String {
    notification(RESENT_METHOD, json!({"id": id, "age_ms": age.as_millis()}))
}

pub fn clock(since_connecting: Duration) -> String {
    notification(CLOCK_METHOD, json!({"ms": since_connecting.as_millis()}))
}

pub fn call(id: u64, params: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{params}}}"#)
}

/// Any reply will do, an error included, so it need not suit the client's era.
pub fn ping(id: u64) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"ping"}}"#)
}

/// In the modern era it names the subscription that asked for it.
pub fn tools_changed(subscription: Option<&str>) -> String {
    let id = subscription.and_then(|id| serde_json::from_str::<Value>(id).ok());
    let params = id.map_or_else(|| json!({}), |id| json!({"_meta": {SUBSCRIPTION_KEY: id}}));
    notification(TOOLS_CHANGED, params)
}

/// The request that puts a new connection into the modern era.
pub fn modern_opener(id: u64, meta: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/list","params":{{"_meta":{meta}}}}}"#)
}

fn notification(method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string()
}
