//! Checks a plan's keys against the schema of `thread_batch`, and guesses what a wrong one meant.

use std::collections::HashSet;

use serde_json::Value;

use super::node::{Content, Node, Problem};
use crate::core::schema;
use crate::core::view::inert::excerpt;
use crate::tools::batch::Input;

pub const NOT_A_PLAN: &str =
    "A plan needs a list of `jobs`: [[jobs]] tables in TOML, or {\"jobs\": [...]} in JSON.";

/// What the command line and other tools call a key.
const SYNONYMS: [(&str, &str); 7] = [
    ("repo", "github_repo"),
    ("repository", "github_repo"),
    ("branch", "base_branch"),
    ("needs", "after"),
    ("depends_on", "after"),
    ("tasks", "jobs"),
    ("steps", "jobs"),
];

/// The Jaro similarity above which a key counts as a misspelling of another.
const MIN_SIMILARITY: f64 = 0.8;

const QUOTED_CHARS: usize = 64;

pub fn check(plan: &Node) -> Result<(), Problem> {
    let schema = Value::Object(schema::portable::<Input>());
    let plan_keys = keys_of(&schema);
    let job_keys = keys_of(&schema["properties"]["jobs"]["items"]);
    check_table(plan, &plan_keys, &job_keys, "belongs in a job")?;

    let jobs = plan.get("jobs").ok_or_else(|| Problem::new(plan.offset, NOT_A_PLAN))?;
    if !matches!(jobs.content, Content::List(_)) {
        return Err(Problem::new(jobs.offset, NOT_A_PLAN));
    }
    // In TOML, a key that is added at the end of the file lands in the last job.
    let misplaced = "applies to the whole plan. Move it above the first job";
    for job in jobs.items() {
        check_table(job, &job_keys, &plan_keys, misplaced)
            .map_err(|problem| Problem { job: job.job_name(), ..problem })?;
    }
    Ok(())
}

fn keys_of(schema: &Value) -> Vec<&str> {
    let properties = schema["properties"].as_object().into_iter().flatten();
    properties.map(|(key, _)| key.as_str()).collect()
}

/// `misplaced` is what to say of a key that belongs among `keys_elsewhere`.
fn check_table(
    table: &Node,
    keys: &[&str],
    keys_elsewhere: &[&str],
    misplaced: &str,
) -> Result<(), Problem> {
    let mut seen = HashSet::new();
    for (key, node) in table.entries() {
        let quoted = excerpt(key, QUOTED_CHARS);
        let message = if !seen.insert(key) {
            format!("`{quoted}` is given twice.")
        } else if keys.contains(&key.as_str()) {
            continue;
        } else if keys_elsewhere.contains(&key.as_str()) {
            format!("`{quoted}` {misplaced}.")
        } else if let Some(meant) = likely_meant(&quoted, keys) {
            format!("Unknown key `{quoted}`. Did you mean `{meant}`?")
        } else {
            format!("Unknown key `{quoted}`. The keys here are: {}.", keys.join(", "))
        };
        return Err(Problem::new(node.offset, message));
    }
    Ok(())
}

fn likely_meant<'a>(typed: &str, keys: &[&'a str]) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let synonyms = SYNONYMS.into_iter().filter(|(_, key)| keys.contains(key));
    let mut spellings: Vec<(&str, &'a str)> = keys.iter().map(|key| (*key, *key)).collect();
    spellings.extend(synonyms);
    let scored = spellings.into_iter().map(|(word, key)| (strsim::jaro(&typed, word), key));
    let (similarity, key) = scored.max_by(|first, second| first.0.total_cmp(&second.0))?;
    (similarity > MIN_SIMILARITY).then_some(key)
}
