//! Each of the judge's checks can fail. The daemon is handed a looser batch than the one that the
//! judge is shown, so that the simulator's record really holds the fault.

use super::graph::{Graph, Job, Outcome};
use super::judge::Breach;
use super::{Fleet, MAX_RUNNING};
use crate::*;

fn graph(jobs: impl IntoIterator<Item = Job>) -> Graph {
    Graph { max_parallel: None, jobs: jobs.into_iter().collect() }
}

fn alone(name: &str) -> Job {
    Job::new(name, &[])
}

/// Hands over each wave, lets all of its jobs start, and then ends them.
fn judge_as(claimed: Graph, max_running: usize, waves: &[Graph]) -> Vec<Breach> {
    let cloud = Cloud::new();
    let mut fleet = Fleet::new(&cloud);
    let mut expected = 0;
    for wave in waves {
        fleet.hand_over(wave);
        expected += wave.jobs.len();
        eventually("its jobs start", || cloud.cloudroom.instructions().len() == expected);
        super::end_turns(&cloud, std::slice::from_ref(&claimed), || true);
        eventually("its jobs end", || fleet.is_at_rest());
    }
    fleet.judge(&[claimed], max_running)
}

#[test]
fn the_judge_catches_a_job_that_ran_twice() {
    let once = graph([alone("a")]);
    let breaches = judge_as(once.clone(), MAX_RUNNING, &[once.clone(), once]);
    assert_eq!(breaches, [Breach::RanTwice("a".into())]);
}

#[test]
fn the_judge_catches_a_job_that_ran_early() {
    let claimed = graph([alone("a"), Job::new("b", &["a"])]);
    let breaches = judge_as(claimed, MAX_RUNNING, &[graph([alone("a"), alone("b")])]);
    assert_eq!(breaches, [Breach::RanEarly("b".into())]);
}

#[test]
fn the_judge_catches_a_job_that_ran_after_a_failure_or_without_an_answer() {
    let waves = [graph([alone("a")]), graph([alone("b")])];
    for (outcome, breach) in [
        (Outcome::Fails, Breach::RanAfterFailure("b".into())),
        (Outcome::Completes, Breach::WrongHandOver("b".into())),
    ] {
        let claimed = graph([Job { outcome, ..alone("a") }, Job::new("b", &["a"])]);
        assert_eq!(judge_as(claimed, MAX_RUNNING, &waves), [breach]);
    }
}

#[test]
fn the_judge_catches_too_many_jobs_at_once() {
    let waves = [graph([alone("a"), alone("b")])];
    let one_at_a_time = Graph { max_parallel: Some(1), ..waves[0].clone() };
    let breaches = judge_as(one_at_a_time, MAX_RUNNING, &waves);
    assert!(matches!(breaches[..], [Breach::OverMaxParallel(_)]), "{breaches:?}");
    let breaches = judge_as(waves[0].clone(), 1, &waves);
    assert!(matches!(breaches[..], [Breach::OverRunningLimit(_)]), "{breaches:?}");
}

#[test]
fn the_judge_catches_a_job_that_has_not_ended_or_was_dropped() {
    let cloud = Cloud::new();
    let mut fleet = Fleet::new(&cloud);
    let fails = Job { outcome: Outcome::Fails, ..alone("a") };
    let sent = [graph([fails.clone(), Job::new("b", &["a"])])];
    fleet.hand_over(&sent[0]);
    eventually("the first job starts", || cloud.cloudroom.instructions().len() == 1);
    let breaches = fleet.judge(&sent, MAX_RUNNING);
    assert!(matches!(breaches[..], [Breach::LeftHanging(..), Breach::LeftHanging(..)]));

    super::end_turns(&cloud, &sent, || true);
    eventually("the second job is cancelled", || fleet.is_at_rest());
    assert_eq!(fleet.judge(&sent, MAX_RUNNING), []);
    let breaches = fleet.judge(&[graph([fails, alone("b")])], MAX_RUNNING);
    assert!(matches!(&breaches[..], [Breach::FalseState(job, _)] if job == "b"), "{breaches:?}");
}
