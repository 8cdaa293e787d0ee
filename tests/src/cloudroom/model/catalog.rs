//! The agent programs that Cloud offers, and what each can do.

use serde_json::{Value, json};

pub const REASONING_LEVELS: &[&str] =
    &["none", "low", "medium", "high", "xhigh", "ultracode", "max", "ultra"];

const PROVIDERS: &[&str] = &[
    "codex",
    "claude-code",
    "pi",
    "acp-cursor",
    "acp-fx",
    "acp-opencode",
    "acp-hermes-agent",
    "acp-devin",
    "acp-droid",
    "acp-openclaw",
    "acp-kimi",
    "acp-antigravity",
    "acp-agent-zero",
];

#[derive(Clone, Debug)]
pub struct Harness {
    pub provider: String,
    pub can_steer: bool,
    /// Each model with its reasoning levels. `None`, the default, accepts any.
    pub models: Option<Vec<(String, Vec<String>)>>,
}

/// Every known provider. Only `acp-cursor` cannot steer.
pub fn standard() -> Vec<Harness> {
    let harness = |&provider: &&str| Harness {
        provider: provider.to_owned(),
        can_steer: provider != "acp-cursor",
        models: None,
    };
    PROVIDERS.iter().map(harness).collect()
}

impl Harness {
    pub fn to_json(&self) -> Value {
        let id = match self.provider.as_str() {
            "acp-hermes-agent" => "hermes",
            provider => provider.trim_start_matches("acp-"),
        };
        let entry = |(model, levels): &(_, _)| json!({"model": model, "reasoning_levels": levels});
        let models = self.models.as_ref().map(|all| all.iter().map(entry).collect::<Vec<_>>());
        json!({
            "id": id,
            "model": self.models.iter().flatten().next().map(|(model, _)| model),
            "reasoning_levels": REASONING_LEVELS,
            "steer": self.can_steer,
            "models": models,
        })
    }
}
