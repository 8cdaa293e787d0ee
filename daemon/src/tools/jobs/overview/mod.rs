//! `job_overview`: all that the dashboard lists. The call returns once that differs from what the
//! dashboard has, so nothing is polled.

mod rows;

use std::future::{pending, ready};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use roomd_proto::event::Event;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::sleep;

pub use self::rows::{GroupRow, JobRow, Section};
use super::list;
use crate::core::consent::Pending;
use crate::core::view::{Render, View};
use crate::core::write::digest;
use crate::core::{Call, Result};
use crate::jobs::{Gaps, Jobs};

pub const ABOUT: &str = "List consents, groups and jobs, once they differ from a given version.";

/// A change notice can be lost, so the list is read this often even without one.
const SAFETY_CHECK: Duration = Duration::from_secs(30);

/// Running agents change their activity many times a second. That is read no oftener than this.
const ACTIVITY_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    filter: list::Input,
    /// The version that the caller has.
    after: Option<Version>,
    /// How often to read what sends no notices: `room-cli`, and the activity of local tasks.
    #[schemars(range(min = 50))]
    recheck_ms: u64,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Version {
    /// Covers which rows there are, and their states.
    states: String,
    everything: String,
}

#[derive(Serialize, Deserialize)]
pub struct Overview {
    pub version: Version,
    pub consents: Vec<Pending>,
    /// Those that need the person come first.
    pub sections: Vec<Section>,
    pub has_more: bool,
    pub gaps: Gaps,
}

pub async fn overview(jobs: Arc<Jobs>, call: Call, input: Input) -> Result<Overview> {
    let mut has_waited = false;
    loop {
        // These begin before the read, so that no change falls between it and the wait.
        let events = call.caller.core.events.subscribe();
        let mut answers = call.caller.core.journal.watch_answers();
        let mut notices = jobs.list_changes();
        let overview = read(&jobs, &call, &input.filter).await?;

        let Some(known) = &input.after else { return Ok(overview) };
        let has_changed = overview.version != *known;
        if overview.version.states != known.states || (has_changed && has_waited) {
            return Ok(overview);
        }

        let has_open_task = overview.jobs().any(|job| job.is_task() && !job.state.is_final());
        let mut recheck = SAFETY_CHECK;
        if notices.is_none() || has_open_task {
            recheck = Duration::from_millis(input.recheck_ms);
        }
        let activity = async {
            match &mut notices {
                _ if has_changed => {}
                // The sender lasts as long as the daemon.
                Some(notices) => _ = notices.changed().await,
                None => pending().await,
            }
            sleep(ACTIVITY_INTERVAL).await;
        };
        let mut news = pin!(events.filter(|event| ready(!matches!(event, Ok(Event::Thread(_))))));
        tokio::select! {
            _ = news.next() => {}
            _ = answers.changed() => {}
            () = activity => {}
            () = sleep(recheck) => {}
        }
        has_waited = true;
    }
}

async fn read(jobs: &Jobs, call: &Call, filter: &list::Input) -> Result<Overview> {
    let (sections, has_more, mut gaps) = rows::read(jobs, call, filter).await?;
    // It changes with each read, and is not shown unless the list is stale.
    gaps.as_of.take_if(|_| !gaps.stale);
    let consents = call.caller.core.journal.pending_questions().await?;
    let mut overview = Overview { version: Version::default(), consents, sections, has_more, gaps };
    let rows: Vec<_> = overview.jobs().map(|job| (&job.id, job.state)).collect();
    overview.version = Version {
        states: digest(json!([rows, overview.consents, overview.gaps.stale]).to_string()),
        everything: digest(json!(overview).to_string()),
    };
    Ok(overview)
}

impl Overview {
    fn jobs(&self) -> impl Iterator<Item = &JobRow> {
        self.sections.iter().flat_map(|section| &section.jobs)
    }
}

/// The dashboard draws it from the data.
impl Render for Overview {
    fn view(&self) -> View {
        self.gaps.view()
    }
}
