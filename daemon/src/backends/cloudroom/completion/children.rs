//! When a child thread last reported to its parent, and when it was set running again.

use crate::backends::cloudroom::history::{LifecycleEvent, LifecycleKind, Origin};
use crate::backends::cloudroom::model::Child;
use crate::core::clock::Millis;

/// Notes when a child that has reported before was set running again, which no event records.
/// `before` is the child as it was last listed.
pub fn note_resumption(child: &mut Child, before: Option<&Child>, lifecycle: &[LifecycleEvent]) {
    child.resumed_at = before.map(|before| before.resumed_at.clone()).unwrap_or_default();
    let Some(reported_at) = last_report(lifecycle, &child.id) else { return };
    let is_noted = child.resumed_at.last().is_some_and(|at| *at >= reported_at)
        && before.is_some_and(Child::is_running);
    if child.is_running() && !is_noted {
        let newest_turn = lifecycle
            .iter()
            .rfind(|event| event.what == LifecycleKind::Started)
            .map(|event| event.at);
        let changed_at = child.updated_at.filter(|at| *at > reported_at);
        child.resumed_at.push(changed_at.or(newest_turn).unwrap_or(0).max(reported_at));
    }
}

pub fn last_report(lifecycle: &[LifecycleEvent], child: &str) -> Option<Millis> {
    let is_its_report = |event: &&LifecycleEvent| match &event.what {
        LifecycleKind::Requested { origin: Origin::Report(Some(id)), .. } => id == child,
        _ => false,
    };
    lifecycle.iter().rfind(is_its_report).map(|event| event.at)
}
