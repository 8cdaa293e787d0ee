//! Any id on the command line may be shortened to a unique start.

use anyhow::Context;
use serde_json::json;

use super::link::Daemon;
use super::output::Output;
use crate::core::view::{Render, View};
use crate::tools::archive::group::{GroupThread, GroupThreads};
use crate::tools::jobs::ids::Completed;
pub use crate::tools::jobs::ids::{Kind, WholeId};

impl Daemon {
    pub fn complete(&mut self, typed: &str, kinds: &[Kind]) -> anyhow::Result<WholeId> {
        self.complete_all(&[typed.to_owned()], kinds)?.pop().context("the daemon gave no id")
    }

    pub fn complete_all(
        &mut self,
        typed: &[String],
        kinds: &[Kind],
    ) -> anyhow::Result<Vec<WholeId>> {
        let done = self.call("id_complete", json!({ "ids": typed, "kinds": kinds }))?;
        let Completed { ids, gaps } = serde_json::from_value(done.data)?;
        if !gaps.is_empty() {
            let warning = View::new().line("A short id was completed from an incomplete list.");
            Output { json: false }.aside(&warning.then(gaps.view()))?;
        }
        Ok(ids)
    }

    pub fn threads_of_group(&mut self, group: &str) -> anyhow::Result<Vec<GroupThread>> {
        let listed = self.call("group_threads", json!({ "group": group }))?;
        Ok(serde_json::from_value::<GroupThreads>(listed.data)?.threads)
    }

    /// The thread itself, or each thread of a group.
    pub fn threads_of(&mut self, WholeId { kind, id }: WholeId) -> anyhow::Result<Vec<String>> {
        if kind != Kind::Group {
            return Ok(vec![id]);
        }
        Ok(self.threads_of_group(&id)?.iter().map(|thread| thread.thread_id.to_string()).collect())
    }
}

/// Enough of a request id to type it back.
pub fn short_request(id: &str) -> &str {
    id.get(..8).unwrap_or(id)
}
