//! Passes each event to everyone who is subscribed at that moment.

use futures::{Stream, stream};
use roomd_proto::event::{Event, RequestStage};
use tokio::sync::broadcast;
use tokio::sync::broadcast::error::RecvError;

use super::journal::Stage;

/// How many events a subscriber may fall behind before it loses the oldest.
const BACKLOG: usize = 1024;

pub struct EventBus(broadcast::Sender<Event>);

/// Takes the place of the events that a slow subscriber lost.
#[derive(Debug, PartialEq)]
pub struct Lagged {
    pub missed: u64,
}

impl Default for EventBus {
    fn default() -> Self {
        Self(broadcast::Sender::new(BACKLOG))
    }
}

impl EventBus {
    pub fn publish(&self, event: Event) {
        // This fails only when nobody is subscribed, which is the usual case.
        let _ = self.0.send(event);
    }

    /// Yields every event that is published after this call returns.
    pub fn subscribe(&self) -> impl Stream<Item = Result<Event, Lagged>> + use<> {
        stream::unfold(self.0.subscribe(), async |mut receiver| {
            let received = match receiver.recv().await {
                Ok(event) => Ok(event),
                Err(RecvError::Lagged(missed)) => Err(Lagged { missed }),
                Err(RecvError::Closed) => return None,
            };
            Some((received, receiver))
        })
    }
}

impl From<Stage> for RequestStage {
    fn from(stage: Stage) -> Self {
        match stage {
            Stage::Waiting => Self::Waiting,
            Stage::Preparing => Self::Preparing,
            Stage::Sending => Self::Sending,
            Stage::Unknown => Self::Unknown,
            Stage::Failed => Self::Failed,
            Stage::Done => Self::Done,
        }
    }
}
