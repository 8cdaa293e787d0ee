//! Faults of the whole server, lost change notices and rows that cannot be read.

use std::sync::atomic::Ordering::Relaxed;

use super::{CloudThread, Cloudroom};
use crate::cloudroom::net::bad_rows::Rule;
use crate::cloudroom::net::faults::NoticeLoss;
use crate::cloudroom::{Defect, Fault, Route};

/// Outages. Each lasts until [`Self::clear_faults`].
impl Cloudroom {
    /// Every request meets this fault before any guard, the WebSocket's upgrade included. Open
    /// WebSockets are left as they are.
    pub fn inject_everywhere(&self, fault: Fault) {
        self.server.faults.lock().everywhere = Some(fault);
    }

    /// Accepts connections and answers nothing, not even pings. The requests and WebSockets that
    /// hang stay that way after the outage, so clients have to give up on them.
    pub fn hang(&self) {
        self.inject_everywhere(Fault::Hang);
        self.freeze_sockets();
    }

    /// Loses every change notice. Pings are still answered.
    pub fn drop_notices(&self) {
        self.drop_notices_randomly(1.0, 0);
    }

    pub fn drop_notices_randomly(&self, probability: f64, seed: u64) {
        let rng = fastrand::Rng::with_seed(seed);
        self.server.faults.lock().notice_loss = Some(NoticeLoss { probability, rng });
    }
}

/// Bad rows. They stay bad after [`Self::clear_faults`].
impl Cloudroom {
    /// Damages every event, stored already or not, whose JSON holds all of these texts.
    pub fn damage_events(&self, texts: &[&str], defect: Defect) {
        let texts = texts.iter().map(|text| text.to_string()).collect();
        let routes = &[Route::Events, Route::WaitForEvent];
        self.server.bad_rows.lock().push(Rule { routes, texts, defect });
    }

    /// Damages a thread's row, both on its own and in lists. A defect that fails the request
    /// spares the lists.
    pub fn damage_thread(&self, thread: &CloudThread, defect: Defect) {
        let routes: &[Route] = match defect {
            Defect::TooLarge | Defect::ServerError => &[Route::GetThread],
            _ => &[Route::GetThread, Route::ListThreads],
        };
        let texts = vec![format!(r#""id":"{}""#, thread.id)];
        self.server.bad_rows.lock().push(Rule { routes, texts, defect });
    }
}

/// How much has gone wrong since the server was first started.
impl Cloudroom {
    pub fn requests_hung(&self) -> usize {
        self.server.counts.requests_hung.load(Relaxed)
    }

    pub fn notices_dropped(&self) -> usize {
        self.server.counts.notices_dropped.load(Relaxed)
    }

    /// A row counts each time that it is served or fails a request.
    pub fn bad_rows_served(&self) -> usize {
        self.server.counts.bad_rows.load(Relaxed)
    }
}
