//! The providers, models and reasoning levels that Cloud offers.

use serde::Deserialize;
use serde_json::Value;

use super::account::PlanUsage;
use super::attachments::AttachmentKinds;
use super::names::ReasoningLevel;

const CLAUDE: &str = "claude-code";
const PI: &str = "pi";

#[derive(Deserialize)]
pub struct Catalog {
    pub harnesses: Option<Vec<Harness>>,
    /// Why there are none.
    #[serde(default)]
    pub error: Value,
    #[serde(default)]
    pub plan: Value,
    /// Untyped, so that a change in its form cannot cost a spawn its catalog.
    #[serde(default, rename = "planUsage")]
    plan_usage: Value,
}

/// An agent program, which the rest of Cloudroom's API calls a provider.
#[derive(Deserialize)]
pub struct Harness {
    id: String,
    /// Its default, which says nothing about what else it can run.
    model: Option<String>,
    /// Who serves that model, for Pi.
    #[serde(rename = "provider")]
    vendor: Option<String>,
    reasoning_levels: Option<Vec<String>>,
    /// Pi and most ACP agents have no list.
    models: Option<Vec<CatalogModel>>,
    /// Absent if it takes every kind.
    pub attachments: Option<AttachmentKinds>,
}

#[derive(Deserialize)]
struct CatalogModel {
    model: String,
    reasoning_levels: Option<Vec<String>>,
}

impl Catalog {
    pub fn credits_left(&self) -> Option<u64> {
        PlanUsage::deserialize(&self.plan_usage).ok().map(|usage| usage.credits_left())
    }

    pub fn harness(&self, provider: &str) -> Option<&Harness> {
        self.harnesses.iter().flatten().find(|harness| harness.provider() == provider)
    }
}

impl Harness {
    pub fn provider(&self) -> String {
        match self.id.as_str() {
            native @ ("codex" | CLAUDE | PI) => native.to_owned(),
            "hermes" => "acp-hermes-agent".to_owned(),
            other => format!("acp-{other}"),
        }
    }

    pub fn lists_models(&self) -> bool {
        !self.listed().is_empty()
    }

    /// Its listed models, or else its default, spelt as a spawn has to spell them.
    pub fn known_models(&self) -> Vec<String> {
        let mut names: Vec<&String> = self.listed().iter().map(|entry| &entry.model).collect();
        if names.is_empty() {
            names.extend(&self.model);
        }
        names.into_iter().map(|name| self.spell(name)).collect()
    }

    /// Its default, or its first listed model if a spawn could not name that.
    pub fn default_model(&self) -> Option<String> {
        let candidates = self.model.iter().chain(self.listed().iter().map(|entry| &entry.model));
        candidates.map(|name| self.spell(name)).find(|name| self.takes(name))
    }

    fn spell(&self, model: &str) -> String {
        match &self.vendor {
            Some(vendor) if self.id == PI => format!("{vendor}/{model}"),
            _ => model.to_owned(),
        }
    }

    /// Pi, Claude Code and Antigravity also run models that their lists leave out.
    pub fn takes_only_listed(&self) -> bool {
        self.lists_models() && !matches!(self.id.as_str(), PI | CLAUDE | "antigravity")
    }

    /// False if Cloudroom would refuse a spawn with this model.
    pub fn takes(&self, model: &str) -> bool {
        match self.id.as_str() {
            PI => model.split_once('/').is_some_and(|(_, name)| !name.is_empty()),
            "opencode" if model == "default" => true,
            _ => !self.takes_only_listed() || self.entry(model).is_some(),
        }
    }

    /// The levels that a spawn with this model may have, lowest first. Empty if they are not known.
    pub fn levels(&self, model: &str) -> Vec<ReasoningLevel> {
        let names: Vec<&str> = match self.entry(model) {
            Some(entry) => entry.levels().collect(),
            None if self.id == CLAUDE && self.lists_models() => {
                self.listed().iter().flat_map(CatalogModel::levels).chain(["none"]).collect()
            }
            None => self.reasoning_levels.iter().flatten().map(String::as_str).collect(),
        };
        let mut levels: Vec<ReasoningLevel> =
            names.into_iter().filter_map(|name| name.parse().ok()).collect();
        // A list may hold a level that a spawn cannot name.
        levels.retain(|level| level.check().is_ok());
        levels.sort();
        levels.dedup();
        levels
    }

    /// If the model lacks `wanted`: the next level down, which costs no more, or else its lowest.
    pub fn level_instead_of(&self, wanted: ReasoningLevel, model: &str) -> Option<ReasoningLevel> {
        let levels = self.levels(model);
        if levels.contains(&wanted) {
            return None;
        }
        levels.iter().rfind(|level| **level < wanted).or(levels.first()).copied()
    }

    fn listed(&self) -> &[CatalogModel] {
        self.models.as_deref().unwrap_or_default()
    }

    fn entry(&self, model: &str) -> Option<&CatalogModel> {
        self.listed().iter().find(|entry| entry.model == model)
    }
}

impl CatalogModel {
    fn levels(&self) -> impl Iterator<Item = &str> {
        self.reasoning_levels.iter().flatten().map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_level_that_the_model_lacks_gives_way_to_the_next_one_down_or_else_the_lowest() {
        for (offered, expected) in [
            (json!(["low", "high"]), None),
            (json!(["none"]), Some(ReasoningLevel::None)),
            (json!(["xhigh", "medium", "low"]), Some(ReasoningLevel::Medium)),
            (json!(["max", "xhigh"]), Some(ReasoningLevel::Xhigh)),
            (json!(["minimal", "brand-new", "max"]), Some(ReasoningLevel::Max)),
            (json!([]), None),
        ] {
            let listed =
                json!({"id": "codex", "models": [{"model": "m", "reasoning_levels": offered}]});
            let unlisted = json!({"id": "devin", "reasoning_levels": offered});
            for harness in [listed, unlisted] {
                let level = Harness::deserialize(&harness)
                    .unwrap()
                    .level_instead_of(ReasoningLevel::High, "m");
                assert_eq!(level, expected, "{harness}");
            }
        }
    }
}
