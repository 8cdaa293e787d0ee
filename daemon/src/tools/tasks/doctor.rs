//! What `roomd doctor` says of the programs and settings that tasks need.

use std::path::PathBuf;
use std::sync::Arc;

use crate::backends::pi::plan::Programs;
use crate::backends::pi::process::node;
use crate::backends::pi::settings::Config;
use crate::core::blocking::blocking;
use crate::core::toolset::Check;
use crate::core::{Caller, Result};

pub async fn checks(caller: &Arc<Caller>) -> Vec<Check> {
    // A bad setting is reported before any toolset is asked.
    let Ok(config) = Config::read(caller.settings(), &caller.directory) else { return Vec::new() };
    let node = check("Node for Pi", node::version(caller).await);
    let caller = caller.clone();
    let run_checks = move || {
        let programs = Programs { config: &config, caller: &caller };
        let shown = |path: PathBuf| path.display().to_string();
        let model = config.model.as_deref().unwrap_or("Pi's default").to_owned();
        vec![
            check("Pi", programs.pi().map(shown)),
            node,
            check("rg for Pi", programs.rg().map(shown)),
            check("fd for Pi", programs.fd().map(shown)),
            check("model for tasks", config.model_policy(config.model.as_ref()).map(|_| model)),
        ]
    };
    // The panic hook logs a failure.
    blocking(move || Ok(run_checks())).await.unwrap_or_default()
}

fn check(name: &str, found: Result<String>) -> Check {
    match found {
        Ok(found) => Check::ok(name, found),
        Err(error) => Check::failed(name, &error, error.guidance().unwrap_or_default()),
    }
}
