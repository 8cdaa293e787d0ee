//! The providers and models that Cloudroom offers.

use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
pub struct Catalog {
    pub harnesses: Option<Vec<Harness>>,
    /// Why there are none.
    #[serde(default)]
    pub error: Value,
}

#[derive(Deserialize)]
pub struct Harness {
    id: String,
    model: Option<String>,
    pub models: Option<Vec<CatalogModel>>,
}

#[derive(Deserialize)]
pub struct CatalogModel {
    pub model: String,
    pub reasoning_levels: Option<Vec<String>>,
}

impl Harness {
    pub fn provider(&self) -> String {
        match self.id.as_str() {
            native @ ("codex" | "claude-code" | "pi") => native.to_owned(),
            "hermes" => "acp-hermes-agent".to_owned(),
            other => format!("acp-{other}"),
        }
    }

    pub fn models(&self) -> Vec<&str> {
        match &self.models {
            Some(models) => models.iter().map(|entry| entry.model.as_str()).collect(),
            None => self.model.as_deref().into_iter().collect(),
        }
    }
}
