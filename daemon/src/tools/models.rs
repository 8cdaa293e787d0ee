//! `thread_models`: the providers and models that a spawn can name, and what the account has left.

use std::sync::Arc;

use futures::future::join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::account::SignIn;
use crate::backends::cloudroom::catalog::Harness;
use crate::backends::cloudroom::names::ReasoningLevel;
use crate::core::view::{self, Line, RESULT_BYTES, Render, View, inert};
use crate::core::{Call, Result};
use crate::jobs::is_zero;
use crate::words;

pub const ABOUT: &str = "List providers, models, reasoning levels, sign-ins and credits left.";

/// Cloudroom has about a dozen.
const PROVIDERS: usize = 24;
const NAME_CHARS: usize = 60;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// Part of a name.
    query: Option<String>,
}

#[derive(Serialize)]
pub struct Models {
    /// What a spawn gets if it names no provider.
    default_provider: String,
    plan: Option<String>,
    credits_left: Option<u64>,
    /// Why there are no providers.
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    providers: Vec<ProviderRow>,
}

#[derive(Serialize)]
struct ProviderRow {
    provider: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    sign_in: Option<SignIn>,
    /// What a spawn gets if it names this provider alone.
    default_model: Option<String>,
    /// False if the provider may run models that are not listed.
    lists_all_models: bool,
    models: Vec<ModelRow>,
    /// How many were left out for lack of room.
    #[serde(skip_serializing_if = "is_zero")]
    more_models: usize,
}

#[derive(Serialize)]
struct ModelRow {
    model: String,
    reasoning_levels: Vec<ReasoningLevel>,
}

pub async fn models(session: Arc<CloudroomSession>, call: Call, input: Input) -> Result<Models> {
    let catalog = session.transport.catalog().await?;
    let query = input.query.unwrap_or_default().trim().to_lowercase();
    let harnesses = catalog.harnesses.iter().flatten();
    let mut providers: Vec<ProviderRow> = harnesses
        .filter_map(|one| ProviderRow::matching(&session, one, &query))
        .take(PROVIDERS)
        .collect();
    let sign_ins = join_all(providers.iter().map(|row| session.sign_in(&row.provider))).await;
    providers.iter_mut().zip(sign_ins).for_each(|(row, sign_in)| row.sign_in = sign_in);

    let note = match (&catalog.harnesses, catalog.error.as_str()) {
        _ if !providers.is_empty() => None,
        (Some(_), _) if !query.is_empty() => Some("No provider or model has such a name.".into()),
        (_, Some(error)) => {
            Some(format!("Cloudroom has no catalog: {}", inert::excerpt(error, 300)))
        }
        (_, None) => Some("Cloudroom has no catalog until a Cloud thread has run.".into()),
    };
    let mut models = Models {
        default_provider: session.settings.provider.to_string(),
        plan: catalog.plan.as_str().map(short),
        credits_left: catalog.credits_left(),
        note,
        providers,
    };
    if !call.caller.is_person() {
        models.fit();
    }
    Ok(models)
}

impl ProviderRow {
    /// With the models whose name, or whose provider's, contains `query`.
    fn matching(session: &CloudroomSession, harness: &Harness, query: &str) -> Option<Self> {
        let provider = harness.provider();
        let configured = session.settings.default_model_of(&provider).map(ToString::to_string);
        let mut names = harness.known_models();
        if let Some(model) = configured.as_ref().filter(|model| !names.contains(model)) {
            names.insert(0, model.clone());
        }
        let is_meant = provider.contains(query);
        names.retain(|name| is_meant || name.to_lowercase().contains(query));
        let row = |model: String| ModelRow { reasoning_levels: harness.levels(&model), model };
        (is_meant || !names.is_empty()).then(|| Self {
            provider: short(&provider),
            sign_in: None,
            default_model: configured.or(harness.default_model()).as_deref().map(short),
            lists_all_models: harness.takes_only_listed(),
            models: names.into_iter().map(row).collect(),
            more_models: 0,
        })
    }

    /// A row for each model. The first also describes the provider.
    fn rows(&self) -> Vec<[Line; 5]> {
        let row = |row: &ModelRow| {
            let model = match self.default_model.as_ref() == Some(&row.model) {
                true => words![view::name(&row.model), " (default)"],
                false => words![view::name(&row.model)],
            };
            let names: Vec<&str> = row.reasoning_levels.iter().map(|&it| it.into()).collect();
            let levels = view::text(&names.join(", ")).into();
            [Line::default(), Line::default(), Line::default(), model, levels]
        };
        let mut rows: Vec<[Line; 5]> = self.models.iter().map(row).collect();
        if self.more_models > 0 || rows.is_empty() {
            let mut last = <[Line; 5]>::default();
            if self.more_models > 0 {
                last[3] = words![view::count(self.more_models, "more model"), ": use query"];
            }
            rows.push(last);
        }
        let [provider, sign_in, unlisted, ..] = &mut rows[0];
        *provider = view::name(&self.provider).into();
        *sign_in = self.sign_in.map_or("", <&str>::from).into();
        *unlisted = if self.lists_all_models { "no" } else { "may run" }.into();
        rows
    }
}

impl Models {
    /// Takes models off the longest list until the rest fit.
    fn fit(&mut self) {
        let mut bytes = view::weight(&*self);
        while bytes > RESULT_BYTES
            && let Some(longest) = self.providers.iter_mut().max_by_key(|row| row.models.len())
            && let Some(model) = longest.models.pop()
        {
            longest.more_models += 1;
            bytes -= view::weight(&model);
        }
    }
}

impl Render for Models {
    fn view(&self) -> View {
        let head = ["Provider", "Sign-in", "Unlisted models", "Model", "Reasoning levels"];
        let rows = self.providers.iter().flat_map(ProviderRow::rows);
        View::new()
            .field("Default provider", view::name(&self.default_provider))
            .field_if("Plan", self.plan.as_deref().map(view::text))
            .field_if("Credits left", self.credits_left.map(view::number))
            .line_if(self.note.as_deref().map(view::prose))
            .wide_table(head, &["Unlisted models", "Reasoning levels", "Sign-in"], rows)
    }
}

fn short(name: &str) -> String {
    inert::excerpt(name, NAME_CHARS).into()
}
