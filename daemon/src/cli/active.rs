//! The work that has not ended, for `roomd statusline` and `roomd wait --all`.

use serde_json::json;

use super::link::Daemon;
use super::output::Output;
use crate::core::view::Render;
use crate::jobs::list::urgency;
use crate::jobs::{Gaps, State};
use crate::tools::jobs::list::{LONGEST_PAGE, ListOutput, Row};
use crate::tools::jobs::under_way::UnderWay;

impl Daemon {
    /// The threads and tasks that need the person, are paused or are under way, in that order.
    pub fn list_active(&mut self) -> anyhow::Result<(Vec<Row>, Gaps)> {
        let (mut rows, mut gaps, mut cursor) = (Vec::new(), Gaps::default(), None);
        loop {
            let arguments = json!({ "limit": LONGEST_PAGE, "cursor": cursor });
            let mut page: ListOutput =
                serde_json::from_value(self.call("thread_list", arguments)?.data)?;
            let listed = page.threads.len();
            page.threads.retain(|row| urgency(row.state) <= urgency(State::Running));
            let is_last = page.threads.len() < listed || page.next_cursor.is_none();
            rows.append(&mut page.threads);
            gaps.merge(page.gaps);
            if is_last {
                return Ok((rows, gaps));
            }
            cursor = page.next_cursor;
        }
    }

    /// Ids that cover everything under way, each job once: roomd's groups and requests, local
    /// tasks, and threads that someone else has set going.
    pub fn ids_under_way(&mut self) -> anyhow::Result<Vec<String>> {
        let (rows, gaps) = self.list_active()?;
        let UnderWay { mut ids, threads } =
            serde_json::from_value(self.call("job_under_way", json!({}))?.data)?;
        let is_covered = |row: &Row| threads.iter().any(|thread| **thread == *row.id());
        for row in rows.iter().filter(|row| row.state.is_under_way() && !is_covered(row)) {
            ids.push(row.id().to_owned());
        }
        Output { json: false }.aside(&gaps.view())?;
        anyhow::ensure!(
            !(ids.is_empty() && gaps.stale),
            "cannot tell what is under way while Cloudroom is not answering"
        );
        Ok(ids)
    }
}
