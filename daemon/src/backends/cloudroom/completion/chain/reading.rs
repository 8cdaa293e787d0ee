//! Which events are read for a job: those from its own turn on, for as long as they can concern it.

use super::{Expected, POSSIBLE_TURN, TurnChain};
use crate::backends::cloudroom::completion::Evidence;
use crate::backends::cloudroom::completion::turn::Turn;
use crate::backends::cloudroom::history::{LifecycleKind, Topic};
use crate::jobs::Tokens;

impl<'a> TurnChain<'a> {
    /// Follows the job whose message was taken by `turn`. If `may_run_late`, the message is a steer
    /// that this turn may have missed.
    pub fn read(turn: &'a str, may_run_late: bool, evidence: Evidence<'a>) -> Self {
        let (history, lifecycle) = (evidence.history, &evidence.history.lifecycle);
        let start = history.positions(Topic::Turn(turn)).next().unwrap_or(0);
        let earlier = |topic| history.last_before(topic, start).map(|event| &event.what);
        let total_tokens = match earlier(Topic::Usage) {
            _ if history.has_no_turn_before(start) => Some(Tokens::default()),
            Some(LifecycleKind::Usage(usage)) => Some(usage.total),
            _ => None,
        };
        let began = lifecycle.get(start).map_or(0, |event| event.at);
        let mut chain = Self {
            evidence,
            start,
            first: Turn::new(turn, total_tokens),
            later: Vec::new(),
            skipped_events: 0,
            tasks: Vec::new(),
            has_goal: false,
            expected: None,
            current: (turn, true),
            starts: vec![(began, true)],
            requested: Vec::new(),
            is_goal_active: earlier(Topic::Goal) == Some(&LifecycleKind::Goal { is_active: true }),
            total_tokens,
            is_other_task_ending: false,
            may_have_missed_start: false,
        };
        if may_run_late {
            let cause = "the steer may have missed its turn";
            chain.expected = Some(Expected { within: POSSIBLE_TURN, since: began, cause });
        }
        for (index, event) in lifecycle.iter().enumerate().skip(start) {
            chain.add(index, event);
            if event.what == LifecycleKind::Started && !chain.can_change_after(index) {
                break;
            }
        }
        chain
    }

    /// Once another job has the thread, only work that this one started can bring it back.
    fn can_change_after(&self, index: usize) -> bool {
        let Evidence { snapshot, history, .. } = self.evidence;
        let comes_later = |topic| history.positions(topic).next_back() > Some(index);
        self.owns_current_turn()
            || self.has_goal
            || self.expected.is_some()
            || self.requested.iter().any(|message| message.is_ours)
            || !snapshot.children.threads.is_empty()
            // The task may be this job's even if its start has been pruned.
            || comes_later(Topic::TaskEnd)
            || self.turns().any(|turn| comes_later(Topic::Turn(turn.id)))
    }
}
