//! What an agent gets back for a request.

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Reply {
    /// The whole JSON-RPC response.
    pub message: Value,
    /// The parameters of each progress notification that came before it.
    pub progress: Vec<Value>,
}

impl Reply {
    /// The JSON-RPC `result`, which must be there.
    #[track_caller]
    pub fn result(&self) -> &Value {
        assert!(self.message.get("result").is_some(), "expected a result: {:#}", self.message);
        &self.message["result"]
    }

    /// The JSON-RPC `error`, which must be there.
    #[track_caller]
    pub fn rpc_error(&self) -> &Value {
        assert!(self.message.get("error").is_some(), "expected an error: {:#}", self.message);
        &self.message["error"]
    }

    pub fn is_error(&self) -> bool {
        self.message.get("error").is_some() || self.message["result"]["isError"] == true
    }

    /// The structured content of a call that must have succeeded.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!(!self.is_error(), "the call failed: {:#}", self.message);
        self.structured().clone()
    }

    /// The `{code, message, outcome_unknown, ...}` of a call that must have failed.
    #[track_caller]
    pub fn error(&self) -> Value {
        assert!(self.is_error(), "the call succeeded: {:#}", self.message);
        self.structured()["error"].clone()
    }

    /// The text content, whether the call succeeded or not.
    #[track_caller]
    pub fn text(&self) -> String {
        let blocks = self.result()["content"].as_array().into_iter().flatten();
        blocks.filter_map(|block| block["text"].as_str()).collect()
    }

    #[track_caller]
    fn structured(&self) -> &Value {
        let content = &self.result()["structuredContent"];
        assert!(content.is_object(), "expected structured content: {:#}", self.message);
        content
    }
}
