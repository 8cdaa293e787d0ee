//! What the person is shown before threads are archived or restored.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::risk::{Inspection, RiskCheck};
use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::names::ThreadId;
use crate::core::clock::Millis;
use crate::core::view::{self, Line, Render, Tone, View};
use crate::core::{Call, Result};
use crate::jobs::State;
use crate::words;

pub const ABOUT: &str = "Say of each thread whether archiving it could lose work.";

/// Each thread may cost a fetch from GitHub, and they all share the call's deadline.
pub const THREADS_PER_CALL: usize = 8;
const READS_AT_ONCE: usize = 4;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    #[schemars(length(min = 1, max = THREADS_PER_CALL))]
    thread_ids: Vec<ThreadId>,
    /// Whether to look for work that could be lost.
    assess: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Preview {
    pub threads: Vec<Candidate>,
}

#[derive(Serialize, Deserialize)]
pub struct Candidate {
    pub thread_id: ThreadId,
    pub title: Option<String>,
    pub state: State,
    pub updated_at: Millis,
    pub archived: bool,
    /// Why archiving it could lose work.
    pub risk: Option<String>,
}

pub async fn preview(session: Arc<CloudroomSession>, call: Call, input: Input) -> Result<Preview> {
    let Input { thread_ids, assess } = input;
    let check = if assess { Some(RiskCheck::new(&session, &call.caller).await?) } else { None };
    let read = |id| candidate(&session, check.as_ref(), id);
    let threads = stream::iter(thread_ids).map(read).buffered(READS_AT_ONCE).try_collect().await?;
    Ok(Preview { threads })
}

async fn candidate(
    session: &CloudroomSession,
    check: Option<&RiskCheck<'_>>,
    thread_id: ThreadId,
) -> Result<Candidate> {
    let inspection = Inspection::of(session, &thread_id).await?;
    let (thread, state) = (&inspection.details.thread, inspection.state);
    let risk = match check {
        Some(check) if !thread.is_archived() => check.of_family(&inspection).await?,
        _ => None,
    };
    Ok(Candidate {
        thread_id,
        title: thread.title().map(str::to_owned),
        state,
        updated_at: thread.updated_at.unwrap_or_default(),
        archived: thread.is_archived(),
        risk,
    })
}

impl Render for Preview {
    fn view(&self) -> View {
        let row = |thread: &Candidate| {
            let title = view::text(thread.title.as_deref().unwrap_or_default());
            let (id, age) = (view::name(&thread.thread_id), view::age(thread.updated_at));
            let is_at_risk = thread.risk.is_some();
            let risk = view::toned(Tone::Attention, if is_at_risk { "yes" } else { "" });
            [id, view::state(thread.state), age, risk, title].map(Line::from)
        };
        let risks = self.threads.iter().filter_map(|thread| {
            let risk = view::prose(thread.risk.as_deref()?);
            Some(words![view::name(&thread.thread_id), ": ", risk])
        });
        let head = ["Id", "State", "Age", "At risk", "Title"];
        let table = View::new().wide_table(head, &["Age"], self.threads.iter().map(row));
        risks.fold(table, View::line)
    }
}
