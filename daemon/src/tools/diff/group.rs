//! The first page of each diff of a small group, so that attempts are compared in one call.

use std::sync::Arc;

use futures::future::join_all;
use serde::Serialize;

use super::{Diff, Selection, read_page};
use crate::backends::cloudroom::CloudroomSession;
use crate::core::view::{self, Render, View, inert};
use crate::core::{Error, Result};
use crate::jobs::{GroupId, JobName, ThreadId};
use crate::tools::archive::group::{GroupThread, threads_of};
use crate::words;

/// More would leave too little of a result to each.
const MOST_THREADS: usize = 6;
/// Room for a thread's name, and for what stands between two threads.
const HEADING_BYTES: usize = 120;
const ERROR_CHARS: usize = 200;

#[derive(Serialize)]
pub struct GroupDiff {
    threads: Vec<ThreadDiff>,
}

#[derive(Serialize)]
struct ThreadDiff {
    /// Of the thread's first job.
    name: Option<JobName>,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Outcome {
    Read(Box<Diff>),
    Failed { thread_id: ThreadId, error: String },
}

impl GroupDiff {
    pub async fn read(
        session: &Arc<CloudroomSession>,
        group: &GroupId,
        selection: Selection,
        result_bytes: usize,
    ) -> Result<Self> {
        let threads = threads_of(session, group).await?;
        if !(1..=MOST_THREADS).contains(&threads.len()) {
            let rule = format!("must have 1 to {MOST_THREADS} threads, and has {}", threads.len());
            let guidance =
                "Give one thread_id. thread_list with the group counts each job's changes.";
            return Err(Error::invalid("group", rule).guide(guidance));
        }
        let page_bytes = result_bytes / threads.len() - HEADING_BYTES;
        let read = |thread| ThreadDiff::read(session, thread, selection.clone(), page_bytes);
        Ok(Self { threads: join_all(threads.into_iter().map(read)).await })
    }
}

impl ThreadDiff {
    async fn read(
        session: &Arc<CloudroomSession>,
        GroupThread { thread_id, jobs }: GroupThread,
        selection: Selection,
        page_bytes: usize,
    ) -> Self {
        let outcome = match read_page(session, thread_id.clone(), selection, None, page_bytes).await
        {
            Ok(diff) => Outcome::Read(Box::new(diff)),
            Err(error) => {
                let error = inert::excerpt(error.message(), ERROR_CHARS).into();
                Outcome::Failed { thread_id, error }
            }
        };
        Self { name: jobs.into_iter().next(), outcome }
    }
}

impl Render for GroupDiff {
    fn view(&self) -> View {
        self.threads.iter().fold(View::new(), |view, ThreadDiff { name, outcome }| {
            let view = view.heading(view::name(name.as_deref().unwrap_or_default()));
            match outcome {
                Outcome::Read(diff) => view.then(diff.view()),
                Outcome::Failed { thread_id, error } => {
                    view.line(words![view::name(thread_id), " was not read: ", view::prose(error)])
                }
            }
        })
    }
}
