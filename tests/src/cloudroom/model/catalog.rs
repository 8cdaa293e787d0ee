//! The agent programs that Cloud offers, and what each can do.

use serde_json::{Value, json};

pub const REASONING_LEVELS: &[&str] =
    &["none", "low", "medium", "high", "xhigh", "ultracode", "max", "ultra"];

const CATALOG_FIXTURE: &str = include_str!("../../../fixtures/catalog.json");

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
    pub takes_images: bool,
    pub default_model: String,
    /// Who serves the default model. Only Pi has one.
    pub vendor: Option<String>,
    /// For a model that is not listed.
    pub levels: Vec<String>,
    /// Each model with its reasoning levels. `None`, the default, accepts any.
    pub models: Option<Vec<(String, Vec<String>)>>,
}

/// Every known provider.
pub fn standard() -> Vec<Harness> {
    let harness = |&provider: &&str| Harness {
        provider: provider.to_owned(),
        can_steer: true,
        takes_images: true,
        default_model: "default-model".to_owned(),
        vendor: (provider == "pi").then(|| "vendor".to_owned()),
        levels: REASONING_LEVELS.iter().map(|level| level.to_string()).collect(),
        models: None,
    };
    PROVIDERS.iter().map(harness).collect()
}

fn harness_id(provider: &str) -> &str {
    match provider {
        "acp-hermes-agent" => "hermes",
        provider => provider.trim_start_matches("acp-"),
    }
}

impl Harness {
    /// The catalog in `fixtures/catalog.json`, which was written from Cloudroom's source.
    pub fn realistic() -> Vec<Self> {
        let catalog: Value = serde_json::from_str(CATALOG_FIXTURE).expect("JSON");
        catalog["harnesses"].as_array().expect("a list").iter().map(Self::from_json).collect()
    }

    fn from_json(harness: &Value) -> Self {
        let text = |value: &Value| value.as_str().expect("a text").to_owned();
        let levels = |of: &Value| -> Vec<String> {
            of["reasoning_levels"].as_array().expect("a list").iter().map(text).collect()
        };
        let entry = |entry: &Value| (text(&entry["model"]), levels(entry));
        let provider = PROVIDERS.iter().find(|provider| harness["id"] == harness_id(provider));
        Self {
            provider: provider.expect("a known provider").to_string(),
            can_steer: harness["steer"] == true,
            takes_images: harness["attachments"]["images"] != false,
            default_model: text(&harness["model"]),
            vendor: harness["provider"].as_str().map(str::to_owned),
            levels: levels(harness),
            models: harness["models"].as_array().map(|all| all.iter().map(entry).collect()),
        }
    }

    /// `models` is left out where there is no list.
    pub fn to_json(&self) -> Value {
        let mut harness = json!({
            "id": harness_id(&self.provider),
            "model": self.default_model,
            "provider": self.vendor,
            "reasoning_levels": self.levels,
            "steer": self.can_steer,
            "attachments": {"images": self.takes_images, "files": true},
        });
        if let Some(models) = &self.models {
            let entry =
                |(model, levels): &(_, _)| json!({"model": model, "reasoning_levels": levels});
            harness["models"] = models.iter().map(entry).collect();
        }
        harness
    }

    /// `None` for a model that it does not run.
    pub fn levels_of(&self, model: &str) -> Option<Vec<&str>> {
        let Some(models) = &self.models else {
            return Some(self.levels.iter().map(String::as_str).collect());
        };
        if let Some((_, levels)) = models.iter().find(|(name, _)| name == model) {
            return Some(levels.iter().map(String::as_str).collect());
        }
        // Claude runs any exact model name, at a level that one of its models has.
        let of_any = models.iter().flat_map(|(_, levels)| levels).map(String::as_str);
        (self.provider == "claude-code").then(|| of_any.chain(["none"]).collect())
    }

    /// The model's level that is closest to `level`. Of two, the higher.
    pub fn nearest_level(&self, model: &str, level: &str) -> Option<&str> {
        let rank = |level: &str| REASONING_LEVELS.iter().position(|known| *known == level);
        let from = rank(level)?;
        let ranked = self.levels_of(model)?.into_iter().filter_map(|one| Some((rank(one)?, one)));
        let nearest = ranked.min_by_key(|(rank, _)| (rank.abs_diff(from), *rank < from));
        nearest.map(|(_, level)| level)
    }
}
