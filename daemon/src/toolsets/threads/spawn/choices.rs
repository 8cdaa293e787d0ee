//! Telling a caller whose provider or model was refused what Cloud does offer.

use serde_json::{Map, json};

use super::job::Execution;
use crate::core::Error;
use crate::toolsets::cloudroom::transport::Transport;

const MODELS_OF_ASKED_PROVIDER: usize = 100;
const MODELS_OF_OTHERS: usize = 5;

/// Any other error comes back unchanged.
pub async fn add(refusal: Error, transport: &dyn Transport, asked: &Execution) -> Error {
    if refusal.http_status() != Some(400) {
        return refusal;
    }
    let Ok(catalog) = transport.catalog().await else { return refusal };
    let harnesses = catalog.harnesses.unwrap_or_default();
    let harness = harnesses.iter().find(|harness| harness.provider() == *asked.provider);
    let is_offered = harness.is_some_and(|harness| harness.models().contains(&&*asked.model));
    if harnesses.is_empty() || is_offered {
        return refusal;
    }

    let mut choices = Map::new();
    for harness in &harnesses {
        let (provider, mut models) = (harness.provider(), harness.models());
        let is_asked = provider == *asked.provider;
        models.truncate(if is_asked { MODELS_OF_ASKED_PROVIDER } else { MODELS_OF_OTHERS });
        choices.insert(provider, json!(models));
    }
    refusal.with("choices", choices).guide("Use a provider and one of its models from `choices`.")
}
