//! `roomd spawn` with several models: one prompt, a job for each model, and one group.

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::core::Error;
use crate::jobs::JobName;

/// Leaves room in a job's name for the number that tells equal models apart.
const NAME_CHARS: usize = 35;

#[derive(clap::Args)]
pub struct Agents {
    /// The remote agent, such as codex, claude-code or pi. One for all models, or one for each
    #[arg(short, long = "provider", value_name = "PROVIDER", value_delimiter = ',')]
    providers: Vec<String>,
    /// Its model. With several, each gets the prompt, and they form a group
    #[arg(short, long = "model", value_name = "MODEL", value_delimiter = ',')]
    models: Vec<String>,
}

/// What is not named is left to the settings.
#[derive(Clone, Default, Serialize)]
pub struct Agent {
    provider: Option<String>,
    model: Option<String>,
}

impl Agents {
    /// One for each thread to start, and so at least one.
    pub fn list(&self) -> Result<Vec<Agent>, Error> {
        let (providers, models) = (&self.providers, &self.models);
        if providers.len() > 1 && !models.is_empty() && providers.len() != models.len() {
            let rule = format!(
                "was given {} times, and --model {}. Give one for all models, or one for each",
                providers.len(),
                models.len()
            );
            return Err(Error::invalid("provider", rule));
        }
        let agent = |index: usize| Agent {
            provider: providers.get(index).or(providers.first()).cloned(),
            model: models.get(index).cloned(),
        };
        Ok((0..providers.len().max(models.len()).max(1)).map(agent).collect())
    }
}

/// Turns the arguments of a spawn into those of a batch with a job for each agent.
pub fn batch(spawn: impl Serialize, agents: &[Agent]) -> Map<String, Value> {
    let mut batch = json!(spawn).as_object().cloned().unwrap_or_default();
    let job = |(Agent { provider, model }, name): (&Agent, String)| json!({ "name": name, "provider": provider, "model": model });
    let title = batch.get("title").and_then(Value::as_str);
    batch.insert("label".into(), title.unwrap_or("compare").into());
    batch.insert("jobs".into(), agents.iter().zip(names(agents)).map(job).collect());
    batch
}

/// Each job is named after its model, with a number if that name is taken.
fn names(agents: &[Agent]) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for Agent { provider, model } in agents {
        let base = name_from(model.as_deref().or(provider.as_deref()).unwrap_or_default());
        let (mut name, mut number) = (base.clone(), 1);
        while names.iter().any(|taken| taken.eq_ignore_ascii_case(&name)) {
            number += 1;
            name = format!("{base}-{number}");
        }
        names.push(name);
    }
    names
}

fn name_from(model: &str) -> String {
    let without_vendor = model.rsplit('/').next().unwrap_or(model);
    let keep_or_dash = |it: char| if it.is_ascii_alphanumeric() || it == '.' { it } else { '-' };
    let name: String = without_vendor.chars().map(keep_or_dash).take(NAME_CHARS).collect();
    let name = name.trim_matches(['-', '.']).parse::<JobName>();
    name.map_or_else(|_| "model".to_owned(), |name| name.to_string())
}
