//! The state of a job whose message has had a turn.

use std::time::Duration;

use super::chain::{POSSIBLE_TURN, TurnChain};
use super::explanation::explain;
use super::turn::TurnEnd;
use super::{Assessment, Certainty, Evidence, PASSING_TROUBLE, Timer, cloud_error, with_hold_up};
use crate::backends::cloudroom::model::Status;
use crate::jobs::{State, WorkKind};

/// A background command may be a server that never ends, so it holds a job as running only so long.
const LONGEST_IDLE: Duration = Duration::from_mins(15);

/// Cloudroom's own words in the error for a provider's limit. There is no flag for such a limit.
pub const PLAN_LIMIT: &str = "plan limit (not Cloudroom's)";
pub const RESUMES_BY_ITSELF: &str = "Resumes at ";

const MOST_WORK_SHOWN: usize = 5;

pub fn judge(turn: &str, may_run_late: bool, evidence: Evidence) -> Assessment {
    let chain = TurnChain::read(turn, may_run_late, evidence);
    let mut assessment = match &chain.last().end {
        Some(end) => after_turn(&chain, end, evidence),
        None => during_turn(&chain, evidence),
    };
    assessment.answer = if assessment.status.waiting_on.is_empty() {
        chain.last().answer
    } else {
        chain.turns().rev().find_map(|turn| turn.answer)
    };
    if let Some(seq) = assessment.answer {
        explain!(evidence, "Its last message is at seq {seq}.");
    }
    assessment.status.waiting_on.truncate(MOST_WORK_SHOWN);
    assessment.status.tokens = chain.tokens();
    assessment.status.skipped_events = chain.skipped_events;
    assessment
}

fn during_turn(chain: &TurnChain, evidence: Evidence) -> Assessment {
    let Evidence { snapshot, history, is_steady, elapsed, .. } = evidence;
    let (turn, details) = (chain.last(), &snapshot.details);
    let is_idle = is_steady && details.thread.status == Status::Idle;
    let is_in_error = is_steady && details.thread.status == Status::Error;
    explain!(evidence, "Its last turn, {}, has not reported an end.", turn.id);

    // The app shows a sleeping sandbox's thread as idle before it fetches the events that it missed.
    if is_idle && !turn.is_overtaken && details.may_be_asleep() && !details.thread.is_archived() {
        let catching_up = Assessment::new(State::Running, Certainty::Found)
            .because("The sandbox may be asleep. Cloudroom is fetching its last events.");
        explain!(evidence, "The thread is idle, but the flag awake is not set.");
        let timer = Timer {
            name: "a sleeping sandbox's last events",
            limit: PASSING_TROUBLE,
            so_far: elapsed.watched,
        };
        if let Some(assessment) = catching_up.until(timer, evidence) {
            return assessment;
        }
    }
    if turn.is_overtaken || is_idle || (is_in_error && chain.skipped_events > 0) {
        if turn.is_overtaken {
            explain!(evidence, "A later turn has started, so no end can come.");
        } else {
            explain!(evidence, "The thread has stopped working, so no end can come.");
        }
        let cause = match turn.error {
            _ if chain.skipped_events > 0 => {
                "The event that tells may be one that was skipped.".into()
            }
            Some(error) => format!("Its last error was: {error}"),
            None => "The sandbox slept, its agent was lost, or the thread was archived.".into(),
        };
        return Assessment::new(State::Unknown, Certainty::Found)
            .because(format!("Its turn never reported an end. {cause}"));
    }
    if is_in_error {
        explain!(evidence, "The thread's error status counts as the turn's failure.");
        let mut assessment = Assessment::new(State::Failed, Certainty::Proved);
        assessment.status.error = turn.error.map(str::to_owned).or_else(|| cloud_error(details));
        return assessment;
    }

    let mut assessment = Assessment::new(State::Running, Certainty::Found);
    assessment.status.activity = history.activity.clone();
    if !chain.later.is_empty() {
        assessment.status.waiting_on = chain.open_work();
        assessment.status.waiting_on.push(WorkKind::Continuation.into());
    }
    with_hold_up(assessment, evidence)
}

fn after_turn(chain: &TurnChain, end: &TurnEnd, evidence: Evidence) -> Assessment {
    explain!(
        evidence,
        "Its last turn, {}, ended as {} at seq {}.",
        chain.last().id,
        <&str>::from(end.state),
        end.seq
    );
    let failure = failure_reason(chain, end);
    if matches!(end.state, State::Completed | State::Failed) {
        let unfinished = before_provider_resumes(chain, end, failure.as_deref(), evidence)
            .or_else(|| with_open_work(chain, end, evidence))
            .or_else(|| before_next_turn(chain, evidence));
        if let Some(assessment) = unfinished {
            return assessment;
        }
        explain!(
            evidence,
            "None of its work is open and no further turn is due, so that is its ending."
        );
    }

    let certainty = if end.state.is_final() { Certainty::Proved } else { Certainty::Found };
    let mut assessment = Assessment::new(end.state, certainty);
    assessment.status.duration_ms = chain.first.started_at.map(|began| (end.at - began).max(0));
    assessment.status.error = match end.state {
        State::Unknown => Some("Its turn ended with a status that roomd does not know.".into()),
        State::Completed if chain.last().is_answer_lost => {
            Some("Its last message could not be read. Open the thread in Cloudroom.".into())
        }
        State::Completed if chain.last().has_lost_task => Some(
            "Its background command was stopped, perhaps as the sandbox went to sleep. \
             The answer is from before that."
                .into(),
        ),
        _ => failure,
    };
    assessment
}

fn failure_reason(chain: &TurnChain, end: &TurnEnd) -> Option<String> {
    if end.state != State::Failed {
        return None;
    }
    let own = match chain.last().error {
        Some(error) if error.contains(PLAN_LIMIT) => Some(error),
        error => end.error.or(error),
    };
    // Cloudroom leaves out an error that equals the thread's last one.
    let repeated = || {
        let error = chain.turns().rev().find_map(|turn| turn.error).or_else(|| {
            // If a turn has completed since, the limit is over.
            let (error, has_worked_since) = chain.earlier_error()?;
            if has_worked_since && error.contains(PLAN_LIMIT) { None } else { Some(error) }
        })?;
        Some(format!("Cloudroom gave no new reason. The thread's last error was: {error}"))
    };
    own.map(str::to_owned).or_else(repeated)
}

/// A turn that failed on a provider's limit is resumed by Cloudroom, unless the thread moves on.
fn before_provider_resumes(
    chain: &TurnChain,
    end: &TurnEnd,
    failure: Option<&str>,
    evidence: Evidence,
) -> Option<Assessment> {
    let details = &evidence.snapshot.details;
    let has_moved_on = chain.last().is_overtaken || details.thread.is_archived();
    if end.state != State::Failed || has_moved_on || details.cloud.paused == Some(true) {
        return None;
    }
    if let Some(limit) = failure.filter(|reason| reason.contains(PLAN_LIMIT)) {
        explain!(evidence, "The turn's error names a provider's plan limit.");
        let when = if limit.contains(RESUMES_BY_ITSELF) {
            ""
        } else {
            " once the person switches accounts"
        };
        let reason =
            format!("Cloudroom will resume it{when}, so a retry would do the work twice. {limit}");
        return Some(Assessment::new(State::Paused, Certainty::Found).because(reason));
    }
    // For Codex, the error that names the limit comes a moment after the turn's end.
    if details.thread.is_at_rest() && evidence.elapsed.is_confirmed {
        return None;
    }
    let timer = Timer {
        name: "a late error that names a plan limit",
        limit: POSSIBLE_TURN,
        so_far: evidence.elapsed.quiet,
    };
    Assessment::new(State::Running, Certainty::Found).until(timer, evidence)
}

fn with_open_work(chain: &TurnChain, end: &TurnEnd, evidence: Evidence) -> Option<Assessment> {
    let Evidence { snapshot, elapsed, .. } = evidence;
    let details = &snapshot.details;
    let mut assessment = Assessment::new(State::Running, Certainty::Found);
    let work = chain.open_work();
    if work.is_empty() {
        // A child of this turn would show only in a list that was read after the turn's end.
        if snapshot.children.after_seq < end.seq {
            explain!(evidence, "The thread's children have not been listed since that turn ended.");
            return Some(assessment);
        }
        return None;
    }

    // An idle child is open only for its own background commands.
    let has_working_agent = work.iter().any(|work| work.kind == WorkKind::BackgroundAgent)
        || chain.open_children().any(|child| !child.is_at_rest());
    let can_idle_for_ever = details.thread.is_at_rest() && !has_working_agent;
    assessment.status.waiting_on = work;
    if details.thread.is_archived() {
        explain!(evidence, "The thread is archived.");
        return Some(
            assessment.held(State::Unknown, "The thread was archived before its work ended."),
        );
    }
    if let Some(child) = chain.open_children().find(|child| child.needs_input()) {
        explain!(evidence, "The child {} has an open question or approval.", child.id);
        let reason = format!("The person has to open {} in Cloudroom, and answer it.", child.id);
        return Some(assessment.held(State::NeedsInput, reason));
    }
    if details.thread.is_at_rest() && details.cloud.paused == Some(true) {
        explain!(evidence, "The flag paused is set.");
        let reason = "The thread was stopped before its work ended. A thread_tell resumes it.";
        return Some(assessment.held(State::Paused, reason));
    }
    if can_idle_for_ever {
        let reason = "The thread has been idle for 15 minutes, with work still open. That may be \
            a server that never ends. If it does end, the job goes on.";
        let paused = assessment.clone().held(State::Paused, reason);
        let timer = Timer {
            name: "an idle thread with open work",
            limit: LONGEST_IDLE,
            so_far: elapsed.idle,
        };
        assessment = assessment.until(timer, evidence).unwrap_or(paused);
    }
    Some(with_hold_up(assessment, evidence))
}

/// Its work has ended, and Cloudroom has yet to open the turn that deals with the result.
fn before_next_turn(chain: &TurnChain, evidence: Evidence) -> Option<Assessment> {
    let details = &evidence.snapshot.details;
    if details.thread.is_archived() {
        return None;
    }
    let limit = chain.expected_turn()?;
    let mut assessment = Assessment::new(State::Running, Certainty::Found);
    assessment.status.waiting_on = vec![WorkKind::Continuation.into()];
    if details.thread.is_at_rest() && details.cloud.reconnecting != Some(true) {
        let timer = Timer { name: "that turn to start", limit, so_far: evidence.elapsed.quiet };
        return assessment.until(timer, evidence);
    }
    Some(with_hold_up(assessment, evidence))
}
