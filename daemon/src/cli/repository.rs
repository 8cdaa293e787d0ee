//! Which repository a command starts jobs in, when it names none.

use roomd_proto::paths;
use serde_json::json;

use super::link::Daemon;
use crate::backends::cloudroom::settings::GITHUB_REPO;
use crate::tools::threads::CLONE_REPOSITORY;

impl Daemon {
    /// Makes the clone that the command runs in its default repository. As with `gh`, a variable
    /// that is set for this command comes first. One from the general settings file does not.
    pub fn default_to_clone(&mut self) -> anyhow::Result<()> {
        let environment = &self.client.hello.environment;
        let is_set = environment.get(GITHUB_REPO.name).is_some_and(|repo| !repo.trim().is_empty());
        let is_general = environment.file_of(GITHUB_REPO.name) == Some(&paths::settings_file()?);
        if is_set && !is_general {
            return Ok(());
        }
        if let Some(repo) = self.call(CLONE_REPOSITORY, json!({}))?.data["github_repo"].as_str() {
            self.set_default_repo(repo);
        }
        Ok(())
    }

    pub fn default_to_personal(&mut self) {
        self.set_default_repo("");
    }

    fn set_default_repo(&mut self, repo: &str) {
        let mut environment = self.client.hello.environment.clone();
        environment.set(GITHUB_REPO.name, repo);
        self.with_settings(environment);
    }
}
