//! A card with which a thread asks the person for something.

use serde::Deserialize;
use serde_json::Value;

use crate::core::view::inert;

const DETAIL_CHARS: usize = 120;

#[derive(Deserialize)]
pub struct Interaction {
    status: Option<String>,
    #[serde(default)]
    origin: Value,
    #[serde(default)]
    payload: Value,
}

impl Interaction {
    /// A status that roomd does not know counts as open.
    pub fn is_open(&self) -> bool {
        !matches!(self.status.as_deref(), Some("resolved" | "interrupted"))
    }

    /// What the first open card asks for, if there is one.
    pub fn open_request(cards: &[Self]) -> Option<String> {
        cards.iter().find(|card| card.is_open()).map(Self::asks_for)
    }

    /// Worded to follow "It asks for". The quoted parts are the remote agent's words.
    fn asks_for(&self) -> String {
        let (title, data) = (&self.payload["title"], &self.payload["data"]);
        match self.origin["pluginId"].as_str() {
            Some("secrets") => {
                let fields = data["fields"].as_array().into_iter().flatten();
                let names: Vec<&str> = fields.filter_map(|field| field["name"].as_str()).collect();
                let noun = if names.len() == 1 { "a secret" } else { "secrets" };
                let names = Value::from(names.join(", "));
                format!("{noun}{}{}", quoted(" named ", &names), quoted(", for ", &data["purpose"]))
            }
            Some("gpu") => {
                let credits = data["max_credits"].as_number();
                let cost = credits.map(|credits| format!(", for up to {credits} credits"));
                format!("a GPU{}{}", cost.unwrap_or_default(), quoted(": ", title))
            }
            _ if self.payload["kind"] == "approval" => {
                format!("an approval{}", quoted(": ", title))
            }
            _ => format!("an answer{}", quoted(": ", title)),
        }
    }
}

/// Empty if there is no such text.
fn quoted(lead: &str, text: &Value) -> String {
    match text.as_str().map(|text| inert::excerpt(text, DETAIL_CHARS)) {
        Some(text) if !text.is_empty() => format!("{lead}\"{}\"", text.replace('"', "'")),
        _ => String::new(),
    }
}
