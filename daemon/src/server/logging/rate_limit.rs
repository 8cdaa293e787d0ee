//! Limits how often each call site may log, so that a fault which repeats cannot flood the log.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tracing::callsite::Identifier;
use tracing::{Event, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

pub const PERIOD: Duration = Duration::from_mins(1);
const LINES_PER_PERIOD: u64 = 30;

#[derive(Clone)]
pub struct RateLimit {
    limit: u64,
    call_sites: Arc<Mutex<HashMap<Identifier, CallSite>>>,
}

struct CallSite {
    metadata: &'static Metadata<'static>,
    /// In this period, whether they were written or not.
    lines: u64,
}

impl RateLimit {
    pub fn on() -> Self {
        Self { limit: LINES_PER_PERIOD, call_sites: Arc::default() }
    }

    pub fn off() -> Self {
        Self { limit: u64::MAX, call_sites: Arc::default() }
    }

    /// Logs how many lines each call site lost, and lets all of them log again.
    pub fn end_period(&self) {
        let call_sites = std::mem::take(&mut *self.call_sites.lock());
        for CallSite { metadata, lines } in call_sites.into_values() {
            if lines > self.limit {
                let (from, line) = (metadata.target(), metadata.line());
                tracing::warn!(count = lines - self.limit, from, line, "lines were left out");
            }
        }
    }
}

impl<S: Subscriber> Layer<S> for RateLimit {
    fn event_enabled(&self, event: &Event, _: Context<S>) -> bool {
        let metadata = event.metadata();
        // The reports of left-out lines are never left out themselves.
        if metadata.target() == module_path!() {
            return true;
        }
        let mut call_sites = self.call_sites.lock();
        let site = call_sites.entry(metadata.callsite()).or_insert(CallSite { metadata, lines: 0 });
        site.lines += 1;
        site.lines <= self.limit
    }
}

#[cfg(test)]
mod tests {
    use tracing_subscriber::prelude::*;

    use super::*;

    struct Counter(Arc<Mutex<u64>>);

    impl<S: Subscriber> Layer<S> for Counter {
        fn on_event(&self, _: &Event, _: Context<S>) {
            *self.0.lock() += 1;
        }
    }

    #[test]
    fn each_call_site_has_its_own_limit_in_each_period() {
        let (limit, written) = (RateLimit::on(), Arc::new(Mutex::new(0)));
        let subscriber =
            tracing_subscriber::registry().with(Counter(written.clone())).with(limit.clone());
        let flood = || (0..100).for_each(|_| tracing::warn!(target: "other", "again"));
        tracing::subscriber::with_default(subscriber, || {
            flood();
            tracing::warn!(target: "other", "something else");
            assert_eq!(*written.lock(), LINES_PER_PERIOD + 1);
            limit.end_period();
            flood();
            assert_eq!(*written.lock(), 2 * LINES_PER_PERIOD + 2, "with the one report");
        });
    }
}
