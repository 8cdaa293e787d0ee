//! Which of a group's jobs start now, and where the other unsent ones stand. A pure function.

#[cfg(test)]
mod tests;

use std::time::Duration;

use crate::jobs::{JobStatus, State};

/// A job that has not started after this long is cancelled.
pub const START_WITHIN: Duration = Duration::from_hours(24);

/// How many of a group's jobs are being sent at one time, at most. This also bounds the attempts
/// that are made while the backend is down.
const SENDS_AT_ONCE: usize = 8;

const STOPPED: &str = "It was stopped before it was sent.";
const EXPIRED: &str = "It did not start within 24 hours.";
const UNCONFIRMED: &str = "It was sent, and nothing shows whether it arrived. It will not be sent \
    again. If thread_list does not show its thread, it never started.";
const NO_PLACE: &str = "Jobs that are held up take all the places that max_parallel allows.";

pub struct Job<'a> {
    pub progress: Progress,
    pub waits_on: Vec<Prerequisite<'a>>,
    pub is_stopped: bool,
    pub is_expired: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    /// It has not been sent.
    Waiting,
    /// A launch is at work on it.
    Sending,
    /// It was sent, the answer was lost, and no launch is looking into that.
    InDoubt,
    /// Nothing shows what became of it, and a stop has said not to wait for it.
    Abandoned,
    /// The scheduler has nothing more to send for it.
    In(State),
}

pub struct Prerequisite<'a> {
    pub name: &'a str,
    pub place: Place,
}

pub enum Place {
    /// Its index among the group's jobs.
    InGroup(usize),
    Outside(State),
}

pub struct Limits {
    pub max_parallel: Option<usize>,
    /// How many more jobs the limit on running jobs allows.
    pub free_slots: usize,
}

#[derive(Debug)]
pub struct Decision {
    /// The jobs to launch, by index.
    pub start: Vec<usize>,
    /// Where each job stands that is waiting, or that is given up on.
    pub statuses: Vec<(usize, JobStatus)>,
    /// Of the group as a whole.
    pub state: State,
    pub has_ended: bool,
}

impl Progress {
    /// Whether it is, or may be, at work in its backend.
    pub fn is_running(self) -> bool {
        match self {
            Self::Sending | Self::InDoubt => true,
            Self::Waiting | Self::Abandoned => false,
            Self::In(state) => state.is_under_way(),
        }
    }

    fn is_held_up(self) -> bool {
        matches!(self, Self::In(state) if is_held_up(state))
    }

    /// As the jobs after it see it.
    fn state(self) -> State {
        match self {
            Self::Waiting | Self::Sending | Self::InDoubt => State::Queued,
            Self::Abandoned => State::Interrupted,
            Self::In(state) => state,
        }
    }
}

pub fn decide(jobs: &[Job], limits: Limits) -> Decision {
    let count = |holds: fn(Progress) -> bool| jobs.iter().filter(|job| holds(job.progress)).count();
    // A job that is held up keeps its place, since it may go on at any moment.
    let places =
        limits.max_parallel.unwrap_or(usize::MAX).saturating_sub(count(Progress::is_held_up));
    let mut states: Vec<State> = jobs.iter().map(|job| job.progress.state()).collect();
    let mut standings: Vec<Option<Standing>> = vec![None; jobs.len()];

    // A job may come before those that it waits for, so this goes on until nothing changes.
    let mut has_changed = true;
    while has_changed {
        has_changed = false;
        for (index, job) in jobs.iter().enumerate() {
            let Some(standing) = standing_of(job, &states, places) else { continue };
            let state = standing.status().state;
            has_changed |= states[index] != state;
            (states[index], standings[index]) = (state, Some(standing));
        }
    }

    let mut room = places
        .saturating_sub(count(Progress::is_running))
        .min(limits.free_slots)
        .min(SENDS_AT_ONCE.saturating_sub(count(|progress| progress == Progress::Sending)));
    let (mut start, mut statuses) = (Vec::new(), Vec::new());
    for (index, standing) in standings.into_iter().enumerate() {
        match standing {
            // It has had its place since it was first sent.
            None if jobs[index].progress == Progress::InDoubt => start.push(index),
            Some(Standing::Due) if room > 0 => {
                start.push(index);
                room -= 1;
            }
            _ => {}
        }
        statuses.extend(standing.map(|standing| (index, standing.status())));
    }
    let has_ended = states.iter().all(|state| state.is_final());
    Decision { start, statuses, state: state_of_group(&states), has_ended }
}

#[derive(Clone)]
enum Standing {
    /// It starts as soon as there is room.
    Due,
    NotDue(JobStatus),
}

impl Standing {
    fn status(&self) -> JobStatus {
        match self {
            Self::Due => JobStatus::new(State::Queued),
            Self::NotDue(status) => status.clone(),
        }
    }
}

/// `None` for a job whose state is not the scheduler's to say.
fn standing_of(job: &Job, states: &[State], places: usize) -> Option<Standing> {
    let (state, reason) = match job.progress {
        Progress::InDoubt if job.is_stopped || job.is_expired => {
            (State::Unknown, UNCONFIRMED.into())
        }
        Progress::Waiting if job.is_stopped => (State::Cancelled, STOPPED.into()),
        Progress::Waiting if job.is_expired => (State::Cancelled, EXPIRED.into()),
        Progress::Waiting => match obstacle(job, states) {
            Some(obstacle) => obstacle,
            None if places == 0 => (State::Paused, NO_PLACE.into()),
            None => return Some(Standing::Due),
        },
        _ => return None,
    };
    Some(Standing::NotDue(JobStatus::because(state, reason)))
}

/// The state that the jobs before it put it in, and why. `None` if they have all completed.
fn obstacle(job: &Job, states: &[State]) -> Option<(State, String)> {
    let mut open = Vec::new();
    for Prerequisite { name, place } in &job.waits_on {
        let state = match place {
            Place::InGroup(index) => states[*index],
            Place::Outside(state) => *state,
        };
        if state != State::Completed {
            open.push((*name, state));
        }
    }
    let first = |holds: fn(State) -> bool| {
        let (name, state) = open.iter().find(|(_, state)| holds(*state))?;
        Some((*name, <&str>::from(state)))
    };
    if let Some((name, state)) = first(State::is_final) {
        return Some((State::Cancelled, format!("It comes after {name}, which ended as {state}.")));
    }
    if let Some((name, state)) = first(is_held_up) {
        return Some((State::Paused, format!("It waits for {name}, which is held up ({state}).")));
    }
    let reason = match open[..] {
        [] => return None,
        [(name, _)] => format!("It waits for {name}."),
        [(name, _), ..] => format!("It waits for {name} and {} more.", open.len() - 1),
    };
    Some((State::Queued, reason))
}

fn is_held_up(state: State) -> bool {
    !state.is_under_way() && !state.is_final()
}

/// `running` while any job is under way, and otherwise the state that most needs the person.
fn state_of_group(states: &[State]) -> State {
    use State::*;
    if states.iter().any(|state| state.is_under_way()) {
        return Running;
    }
    let worst_first = [NeedsInput, Unknown, Paused, Failed, Interrupted, Cancelled];
    worst_first.into_iter().find(|state| states.contains(state)).unwrap_or(Completed)
}
