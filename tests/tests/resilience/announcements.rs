//! For the long runs: the hook has to hear of each ending, truly and under one event id.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use roomd_tests::hook::heard;
use roomd_tests::json::text;

use crate::*;

pub const FINAL_STATES: [&str; 4] = ["completed", "failed", "interrupted", "cancelled"];

/// How long the hook may go without hearing anything, while an ending is still missing.
const LONGEST_SILENCE: Duration = Duration::from_secs(35);

/// How a job or a group has ended, as a wait reported it.
#[derive(Clone, Debug, PartialEq)]
pub struct Ending {
    /// The id of its request or group.
    pub subject: String,
    pub state: String,
}

#[derive(Debug, PartialEq)]
pub enum HookFault {
    NeverHeard(Ending),
    HeardOtherEnding(Ending),
    /// The hook could not have told that the second was a duplicate.
    HeardUnderTwoIds(Ending),
}

impl Ending {
    pub fn new(subject: &Value, state: &Value) -> Self {
        Self { subject: text(subject), state: text(state) }
    }
}

/// Gives the hook time to hear of these endings, and says what it got wrong.
pub fn check_hook(world: &World, endings: &[Ending]) -> Vec<HookFault> {
    let (mut deliveries, mut last_delivery) = (0, Instant::now());
    let faults = eventually_some("the hook has heard all or is silent", || {
        let events = heard(world);
        if events.len() > deliveries {
            (deliveries, last_delivery) = (events.len(), Instant::now());
        }
        let faults = judge(endings, &events);
        let is_behind = faults.iter().any(|fault| matches!(fault, HookFault::NeverHeard(_)));
        (!is_behind || last_delivery.elapsed() > LONGEST_SILENCE).then_some(faults)
    });
    println!("{} endings checked against {deliveries} runs of the hook", endings.len());
    for fault in &faults {
        if let HookFault::NeverHeard(Ending { subject, .. }) = fault {
            println!("never heard of: {}", world.get(&format!("/v1/requests/{subject}")).body);
        }
    }
    faults
}

fn judge(endings: &[Ending], events: &[Value]) -> Vec<HookFault> {
    let mut by_subject: HashMap<&str, Vec<&Value>> = HashMap::new();
    let is_final = |event: &&Value| FINAL_STATES.iter().any(|state| event["state"] == *state);
    for event in events.iter().filter(is_final) {
        let field = if event["event"] == "group" { "group" } else { "request_id" };
        by_subject.entry(event[field].as_str().unwrap()).or_default().push(event);
    }
    let fault = |ending: &Ending| {
        let Some(events) = by_subject.get(&*ending.subject) else {
            return Some(HookFault::NeverHeard(ending.clone()));
        };
        if events.iter().any(|event| event["state"] != ending.state) {
            return Some(HookFault::HeardOtherEnding(ending.clone()));
        }
        let ids: HashSet<_> = events.iter().map(|event| event["event_id"].as_str()).collect();
        (ids.len() > 1).then(|| HookFault::HeardUnderTwoIds(ending.clone()))
    };
    endings.iter().filter_map(fault).collect()
}

#[test]
fn judge_catches_a_missing_a_false_and_a_doubled_event() {
    let ending = Ending { subject: "job".into(), state: "completed".into() };
    let event =
        |id, state| json!({"event": "job", "request_id": "job", "event_id": id, "state": state});
    let cases = [
        (vec![event("a", "paused"), event("b", "completed"), event("b", "completed")], None),
        (vec![event("a", "paused")], Some(HookFault::NeverHeard(ending.clone()))),
        (vec![event("a", "failed")], Some(HookFault::HeardOtherEnding(ending.clone()))),
        (
            vec![event("a", "completed"), event("b", "completed")],
            Some(HookFault::HeardUnderTwoIds(ending.clone())),
        ),
    ];
    for (events, fault) in cases {
        assert_eq!(judge(std::slice::from_ref(&ending), &events), Vec::from_iter(fault));
    }
}
