//! What a script has the model say, apart from any wire format.

use std::iter;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

/// One answer to one request.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<ToolCall>,
    pub ending: Ending,
    pub gate: Option<Gate>,
}

#[derive(Clone, Debug)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub arguments: Value,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Ending {
    #[default]
    Finished,
    /// The output limit was reached.
    Length,
    /// The stream closes before it says why.
    Cut,
    /// The stream stays open and silent for ever.
    Stalled,
    /// No stream: this HTTP status, with the text as the error's message.
    Refused(u16),
}

impl Reply {
    /// The usage that every reply reports.
    pub const INPUT_TOKENS: u64 = 10;
    pub const OUTPUT_TOKENS: u64 = 5;

    pub fn say(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::default().and_call(tool, arguments)
    }

    pub fn failure(status: u16, message: &str) -> Self {
        Self::say(message).ending(Ending::Refused(status))
    }

    pub fn and_call(mut self, tool: &str, arguments: Value) -> Self {
        let id = format!("call_{}", uuid::Uuid::new_v4().simple());
        self.calls.push(ToolCall { id, name: tool.to_owned(), arguments });
        self
    }

    pub fn ending(self, ending: Ending) -> Self {
        Self { ending, ..self }
    }

    /// Sends nothing until the gate opens. The request is recorded at once.
    pub fn after(self, gate: &Gate) -> Self {
        Self { gate: Some(gate.clone()), ..self }
    }

    /// The text, in the pieces in which it is streamed.
    pub fn pieces(&self) -> impl Iterator<Item = &str> {
        let mut rest = self.text.as_str();
        iter::from_fn(move || {
            let (piece, after) = rest.split_at(rest.floor_char_boundary(64 * 1024));
            rest = after;
            (!piece.is_empty()).then_some(piece)
        })
    }
}

/// Holds a reply back until the test lets it go.
#[derive(Clone, Debug, Default)]
pub struct Gate(CancellationToken);

impl Gate {
    pub fn open(&self) {
        self.0.cancel();
    }

    pub(super) async fn opened(&self) {
        self.0.cancelled().await;
    }
}
