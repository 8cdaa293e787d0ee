use Progress::{Abandoned, In, InDoubt, Sending, Waiting};
use State::*;

use super::*;

fn job(progress: Progress, after: &[usize]) -> Job<'static> {
    let prerequisite =
        |index: &usize| Prerequisite { name: "other", place: Place::InGroup(*index) };
    Job {
        progress,
        waits_on: after.iter().map(prerequisite).collect(),
        is_stopped: false,
        is_expired: false,
    }
}

fn limits(max_parallel: Option<usize>, free_slots: usize) -> Limits {
    Limits { max_parallel, free_slots }
}

fn states(decision: &Decision) -> Vec<State> {
    decision.statuses.iter().map(|(_, status)| status.state).collect()
}

#[test]
fn the_state_of_a_job_passes_down_a_chain_in_any_order() {
    for (first, second, third, starts, group) in [
        (Sending, Queued, Queued, false, Running),
        (In(Running), Queued, Queued, false, Running),
        (In(Completed), Queued, Queued, true, Running),
        (In(NeedsInput), Paused, Paused, false, NeedsInput),
        (In(Paused), Paused, Paused, false, Paused),
        (In(Unknown), Paused, Paused, false, Unknown),
        (In(Failed), Cancelled, Cancelled, false, Failed),
        (In(Interrupted), Cancelled, Cancelled, false, Interrupted),
        (Abandoned, Cancelled, Cancelled, false, Interrupted),
    ] {
        let decision =
            decide(&[job(Waiting, &[1]), job(Waiting, &[2]), job(first, &[])], limits(None, 9));
        assert_eq!(states(&decision), [third, second], "{first:?}");
        assert_eq!(decision.start, if starts { vec![1] } else { vec![] }, "{first:?}");
        assert_eq!((decision.state, decision.has_ended), (group, second == Cancelled), "{first:?}");
    }
}

#[test]
fn jobs_start_in_order_within_both_limits() {
    for (first, max_parallel, free_slots, start) in [
        (In(Completed), Some(2), 9, vec![1, 2]),
        (In(Running), Some(2), 9, vec![1]),
        (Sending, Some(2), 9, vec![1]),
        (In(Paused), Some(2), 9, vec![1]),
        (InDoubt, Some(2), 9, vec![0, 1]),
        (InDoubt, Some(1), 0, vec![0]),
        (In(Running), None, 2, vec![1, 2]),
        (In(Running), None, 0, vec![]),
    ] {
        let jobs = [first, Waiting, Waiting, Waiting].map(|progress| job(progress, &[]));
        let decision = decide(&jobs, limits(max_parallel, free_slots));
        assert_eq!(decision.start, start, "{first:?} {max_parallel:?} {free_slots}");
    }
}

#[test]
fn held_up_jobs_that_take_every_place_pause_the_rest() {
    let jobs = [job(In(NeedsInput), &[]), job(Waiting, &[]), job(Waiting, &[1])];
    let decision = decide(&jobs, limits(Some(1), 9));
    assert_eq!((states(&decision), decision.state), (vec![Paused, Paused], NeedsInput));
    assert!(decision.start.is_empty() && !decision.has_ended);
}

#[test]
fn a_job_that_may_have_been_sent_is_never_called_cancelled() {
    for (is_stopped, is_expired) in [(true, false), (false, true)] {
        let jobs = [Waiting, InDoubt].map(|it| Job { is_stopped, is_expired, ..job(it, &[]) });
        let decision = decide(&jobs, limits(None, 9));
        assert_eq!(states(&decision), [Cancelled, Unknown]);
        assert!(decision.start.is_empty());
    }
}
