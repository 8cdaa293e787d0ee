//! After each read, passing the state of each of roomd's requests on to its tracker.

use std::sync::Arc;

use super::local_copy::LocalCopy;
use super::turn_end::TurnEndReader;
use crate::backends::cloudroom::completion::Certainty;
use crate::backends::cloudroom::settings::TransportKind;
use crate::backends::cloudroom::transport::Transport;
use crate::jobs::JobStatus;

/// Announces changes of state, and records the endings that are proved.
pub(super) async fn record_endings(
    copy: &LocalCopy,
    turn_end: &TurnEndReader,
    transport: &dyn Transport,
) {
    let mut proved = Vec::new();
    {
        let thread_state = copy.state();
        for request in thread_state.requests.iter().filter(|request| request.ending.is_none()) {
            let assessment = thread_state.judge_message(&request.message, Some(request));
            let is_settled = thread_state.gone.is_some()
                || thread_state.steady_since.is_some_and(|at| at > request.known_since);
            match assessment.certainty {
                Certainty::Proved => proved.push((request.seq, assessment)),
                // A state that the next read may correct is not worth an event.
                Certainty::Found | Certainty::Absent if is_settled => {
                    let state = assessment.status.state;
                    request.tracker.update(copy.context.core, state, thread_state.title());
                }
                _ => {}
            }
        }
    }
    if !proved.is_empty() && transport.kind() == TransportKind::Http {
        turn_end.start(copy);
    }
    for (seq, assessment) in proved {
        let answer = match assessment.answer {
            Some(row) => copy.answer(transport, row).await,
            None => Ok(None),
        };
        // If the answer cannot be read, the transport logs that, and the next read tries again.
        if let Ok(answer) = answer {
            end_request(copy, seq, assessment.status, answer).await;
        }
    }
}

pub(super) async fn end_request(
    copy: &LocalCopy,
    seq: i64,
    ending: JobStatus,
    answer: Option<Arc<str>>,
) {
    let (tracker, title) = {
        let thread_state = copy.state();
        let Some(request) = thread_state.requests.iter().rfind(|it| it.seq == seq) else { return };
        (request.tracker.clone(), thread_state.title().map(str::to_owned))
    };
    // The store logs a failure, and the next read tries again.
    if tracker.end(copy.context.core, seq, &ending, answer, title.as_deref()).await.is_err() {
        return;
    }
    copy.modify(|thread_state| {
        if let Some(request) = thread_state.requests.iter_mut().rfind(|it| it.seq == seq) {
            request.ending.get_or_insert(ending);
        }
    });
}
