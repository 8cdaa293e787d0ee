//! Serving a trace file in place of a simulated agent.

use super::Cloudroom;
use crate::cloudroom::model::thread::Thread;
use crate::cloudroom::model::trace::merged;
use crate::cloudroom::{Stage, Trace};

impl Cloudroom {
    /// The next spawn gets the trace's thread, which stays `pending` until [`Self::show_stage`].
    /// Messages to that thread are recorded and answered, but only a stage changes what it shows.
    pub fn serve_trace(&self, trace: &Trace) {
        self.state().host.next_trace = Some(trace.clone());
    }

    /// Moves the trace's thread on to a later stage, and tells subscribers. A thread that an
    /// earlier stage listed, and this one does not, stays as an idle one.
    pub fn show_stage(&self, trace: &Trace, stage: &Stage) {
        let mut state = self.state();
        let spawned = state.thread(trace.thread_id()).expect("the trace's thread was spawned");
        let project_id = spawned.project_id.clone();
        let is_dropped = |thread: &Thread| {
            let is_listed = stage.also_listed.iter().any(|other| other["id"] == thread.id);
            thread.traced.is_some() && thread.id != trace.thread_id() && !is_listed
        };
        state.change_all(is_dropped, |agent| {
            let mut traced = agent.thread.traced.take().unwrap_or_default();
            traced.thread["status"] = "idle".into();
            agent.thread.show_as(traced.thread, traced.cloud);
        });
        for other in &stage.also_listed {
            let id = other["id"].as_str().expect("a listed thread has an id");
            if state.thread(id).is_none() {
                state.insert(Thread::new(id.to_owned(), &project_id, trace.execution()));
            }
            let thread = merged(&trace.thread, other);
            state.change(id, |agent| agent.thread.show_as(thread, trace.cloud.clone()));
        }
        state.change(trace.thread_id(), |agent| agent.thread.show_stage(trace, stage));
    }
}
