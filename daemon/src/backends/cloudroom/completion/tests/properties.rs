//! Random threads with several jobs, whose work ends in any order.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{Outcome, Scene, sent};
use crate::backends::cloudroom::history::History;
use crate::jobs::State;

#[derive(Clone, Copy, Debug)]
enum Step {
    /// A new job's turn, which may start some work.
    Message(Option<Work>),
    /// One piece of open work ends. Its turn may start more.
    Finish(usize, Option<Work>),
    /// A turn that no job caused.
    Wakeup,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Work {
    Task,
    Child,
}

/// The thread after each event that matters, and what is true of it. Job `n` has the id `job{n}`,
/// and each of its messages starts with that id.
struct Story {
    moments: Vec<Moment>,
    jobs: usize,
}

struct Moment {
    scene: Scene,
    /// The jobs that have a turn or some work open.
    unfinished: Vec<usize>,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let work = || prop::option::of(prop_oneof![Just(Work::Task), Just(Work::Child)]);
    let step = prop_oneof![
        3 => work().prop_map(Step::Message),
        3 => (0..9usize, work()).prop_map(|(which, work)| Step::Finish(which, work)),
        1 => Just(Step::Wakeup),
    ];
    prop::collection::vec(step, 1..10)
}

fn tell(steps: &[Step]) -> Story {
    let mut story = Story { moments: Vec::new(), jobs: 0 };
    let mut scene = Scene::new("claude-code");
    let mut open: Vec<(usize, Work, String)> = Vec::new();
    for (number, step) in steps.iter().enumerate() {
        let mut note = |scene: &Scene, open: &[(usize, Work, String)], running: Option<usize>| {
            let unfinished = open.iter().map(|(job, ..)| *job).chain(running).collect();
            story.moments.push(Moment { scene: scene.clone(), unfinished });
        };
        scene = scene.later(60);
        let (job, work) = match *step {
            Step::Message(work) => {
                story.jobs += 1;
                scene = scene.message(&format!("job{}", story.jobs - 1));
                (story.jobs - 1, work)
            }
            Step::Finish(which, work) if !open.is_empty() => {
                let (job, kind, id) = open.remove(which % open.len());
                scene = match kind {
                    Work::Task => scene.end_task(&id, "completed"),
                    Work::Child => scene.child_is(&id, "idle"),
                };
                note(&scene, &open, Some(job));
                scene = match kind {
                    Work::Task => scene.start(&format!("auto_{number}")),
                    Work::Child => scene.report(&id),
                };
                (job, work)
            }
            // While a task runs, its output may be what woke the agent.
            Step::Wakeup if open.iter().all(|(_, kind, _)| *kind != Work::Task) => {
                scene = scene.start(&format!("auto_{number}")).answer("nobody's");
                note(&scene, &open, None);
                continue;
            }
            Step::Finish(..) | Step::Wakeup => continue,
        };
        note(&scene, &open, Some(job));
        if let Some(kind) = work {
            let id = format!("thr_{number}");
            scene = if kind == Work::Task { scene.task(&id) } else { scene.child(&id) };
            open.push((job, kind, id));
        }
        scene = scene.answer(&format!("job{job}, step {number}"));
        note(&scene, &open, None);
    }
    story
}

impl Story {
    /// Each moment since the job's message was sent, with the job's outcome then.
    fn follow(&self, job: usize) -> impl Iterator<Item = (&Moment, Outcome)> {
        let id = format!("job{job}");
        let has_turn = |moment: &Moment, id: &str| {
            moment.scene.events.iter().any(|event| event["scope"]["turnId"] == id)
        };
        let since = self.moments.iter().position(|moment| has_turn(moment, &id)).unwrap();
        self.moments[since..].iter().map(move |moment| (moment, moment.scene.job(&id)))
    }
}

proptest! {
    #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_job_has_ended_exactly_when_its_work_has(steps in steps()) {
        let story = tell(&steps);
        for job in 0..story.jobs {
            for (moment, outcome) in story.follow(job) {
                let right = if moment.unfinished.contains(&job) { State::Running } else { State::Completed };
                prop_assert_eq!(outcome.state, right);
            }
        }
    }

    #[test]
    fn a_final_ending_never_changes(steps in steps()) {
        let story = tell(&steps);
        for job in 0..story.jobs {
            let outcomes = story.follow(job).map(|(_, outcome)| outcome);
            let since_ending: Vec<_> = outcomes.skip_while(|it| !it.state.is_final()).collect();
            prop_assert!(since_ending.iter().all(|outcome| *outcome == since_ending[0]));
        }
    }

    #[test]
    fn no_job_gets_anothers_answer_even_if_an_event_is_skipped(steps in steps(), skipped in 0..60usize) {
        let story = tell(&steps);
        let Some(Moment { scene, .. }) = story.moments.last() else { return Ok(()) };
        let mut damaged = scene.clone();
        if skipped < scene.events.len() {
            let rest = damaged.events.split_off(skipped + 1);
            damaged = damaged.skip_last();
            damaged.events.extend(rest);
        }
        for id in (0..story.jobs).map(|job| format!("job{job}")) {
            for answer in [scene, &damaged].into_iter().filter_map(|scene| scene.job(&id).answer) {
                prop_assert!(answer.starts_with(&format!("{id},")), "{} got {}", id, answer);
            }
        }
    }

    #[test]
    fn paging_makes_no_difference(steps in steps(), split in 0..60usize, page in 1..8usize) {
        let story = tell(&steps);
        let Some(Moment { scene, .. }) = story.moments.last() else { return Ok(()) };
        let events = scene.parsed_events();
        let (older, newer) = events.split_at(split % events.len());
        let mut history = History::default();
        history.extent.floor = older.len() as u32;
        for events in newer.chunks(page) {
            history.append(events);
        }
        for events in older.rchunks(page) {
            history.prepend(events, events[0].seq - 1);
        }
        for message in (0..story.jobs).map(|job| sent(&format!("job{job}"))) {
            prop_assert_eq!(scene.find_in(&history, &message), scene.find(&message));
        }
    }
}
