//! What Cloud offers instead, after it has refused a provider, model or reasoning level.

use serde_json::{Map, json};

use super::input_output::Execution;
use crate::backends::cloudroom::UpstreamCode;
use crate::backends::cloudroom::catalog::Catalog;
use crate::backends::cloudroom::names::ReasoningLevel;
use crate::backends::cloudroom::transport::Transport;
use crate::core::Error;

const MODELS_OF_ASKED_PROVIDER: usize = 100;
const MODELS_OF_OTHERS: usize = 5;

/// The catalog, if it may explain the error. A spawn that is accepted never has to read it.
pub async fn catalog_after(error: &Error, transport: &dyn Transport) -> Option<Catalog> {
    if error.http_status() != Some(400) {
        return None;
    }
    let catalog = transport.catalog().await;
    catalog.inspect_err(|error| tracing::debug!(code = error.code(), "no catalog")).ok()
}

/// The level to use instead, if the model lacks the one that was asked for.
pub fn other_level(catalog: &Catalog, asked: &Execution) -> Option<ReasoningLevel> {
    let harness = catalog.harness(&asked.provider).filter(|harness| harness.takes(&asked.model))?;
    harness.level_instead_of(asked.reasoning_level, &asked.model)
}

/// A refusal that is not about the provider or the model comes back unchanged.
pub fn add(refusal: Error, catalog: &Catalog, asked_provider: &str, model: &str) -> Error {
    let harnesses = catalog.harnesses.as_deref().unwrap_or_default();
    let harness = catalog.harness(asked_provider);
    let blames_model = UpstreamCode::of(&refusal) == Some(UpstreamCode::CloudroomModel);
    let is_offered = !blames_model && harness.is_some_and(|harness| harness.takes(model));
    if harnesses.is_empty() || is_offered {
        return refusal;
    }

    let mut choices = Map::new();
    for harness in harnesses {
        let (provider, mut models) = (harness.provider(), harness.known_models());
        let is_asked = provider == asked_provider;
        models.truncate(if is_asked { MODELS_OF_ASKED_PROVIDER } else { MODELS_OF_OTHERS });
        choices.insert(provider, json!(models));
    }
    refusal.with("choices", choices).guide("Use a provider and one of its models from `choices`.")
}
