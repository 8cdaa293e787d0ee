//! After each read, passing the state of each of roomd's requests on to its tracker.

use std::sync::Arc;

use super::TrackedThread;
use crate::backends::cloudroom::completion::Certainty;
use crate::backends::cloudroom::settings::TransportKind;
use crate::backends::cloudroom::transport::Transport;
use crate::jobs::{JobStatus, record_ending};

impl TrackedThread {
    /// Announces changes of state, and records the endings that are proved.
    pub(super) async fn record_endings(self: &Arc<Self>, transport: &dyn Transport) {
        let mut proved = Vec::new();
        {
            let thread_state = self.thread_state();
            for request in thread_state.requests.iter().filter(|request| request.ending.is_none()) {
                let assessment = thread_state.judge_message(&request.message, Some(request));
                let is_settled =
                    thread_state.steady_since.is_some_and(|at| at > request.known_since);
                match assessment.certainty {
                    Certainty::Proved => proved.push((request.seq, assessment)),
                    // A state that the next read may correct is not worth an event.
                    Certainty::Found | Certainty::Absent if is_settled => {
                        let state = assessment.status.state;
                        request.tracker.update(self.server.core, state, thread_state.title());
                    }
                    _ => {}
                }
            }
        }
        if !proved.is_empty() && transport.kind() == TransportKind::Http {
            self.read_turn_end();
        }
        for (seq, assessment) in proved {
            let answer = match assessment.answer {
                Some(row) => self.answer(transport, row).await,
                None => Ok(None),
            };
            // If the answer cannot be read, the transport logs that, and the next read tries again.
            if let Ok(answer) = answer {
                self.end(seq, assessment.status, answer.as_deref()).await;
            }
        }
    }

    pub(super) async fn end(&self, seq: i64, ending: JobStatus, answer: Option<&str>) {
        let core = self.server.core;
        // The store logs a failure, and the next read tries again.
        if record_ending(core, seq, &ending, answer).await.is_err() {
            return;
        }
        self.thread_state.send_modify(|thread_state| {
            let title = thread_state.title().map(str::to_owned);
            if let Some(request) = thread_state.requests.iter_mut().rfind(|it| it.seq == seq) {
                let state = request.ending.get_or_insert(ending).state;
                request.tracker.update(core, state, title.as_deref());
            }
        });
    }
}
