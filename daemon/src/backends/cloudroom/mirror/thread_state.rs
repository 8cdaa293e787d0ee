//! All that is known of one thread, and what it says of each message.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use super::lookup::Lookups;
use super::timers::Timers;
use crate::backends::cloudroom::answers::Placement;
use crate::backends::cloudroom::completion::{
    self, Assessment, Certainty, Elapsed, Evidence, Explanation, ThreadSnapshot,
};
use crate::backends::cloudroom::history::{Cursor, History, LifecycleEvent, LifecycleKind, Origin};
use crate::backends::cloudroom::message::{Message, REPORT};
use crate::backends::cloudroom::model::Delivery;
use crate::backends::cloudroom::settings::TransportKind;
use crate::core::clock::Millis;
use crate::core::journal::{Entry, RequestId};
use crate::jobs::{JobStatus, JobTracker, State, recorded_ending};

const MAX_PINNED: usize = 64;

#[derive(Default)]
pub struct ThreadState {
    pub snapshot: Option<ThreadSnapshot>,
    pub history: History,
    /// The start of the read that found the snapshot and the events in agreement. `None` while they
    /// may disagree.
    pub(super) steady_since: Option<Instant>,
    pub(super) timers: Timers,
    /// Whether more events follow the head.
    pub(super) is_behind: bool,
    /// Why it can no longer be followed.
    pub(super) gone: Option<&'static str>,
    /// What roomd sent to it, oldest first.
    pub(super) requests: Vec<Request>,
    /// Messages of others that somebody waits on.
    pinned: Vec<Message>,
    /// By message key.
    deliveries: HashMap<String, Delivery>,
}

pub(super) struct Request {
    pub seq: i64,
    pub id: RequestId,
    pub message: Message,
    pub created_at: Millis,
    pub known_since: Instant,
    /// As the journal has it.
    pub ending: Option<JobStatus>,
    lookups: Lookups,
    pub tracker: JobTracker,
}

#[derive(Clone, Copy, Default)]
pub(super) struct OpenJobs {
    /// Something that roomd sent is running, or waits for the person.
    pub is_busy: bool,
    /// Something that roomd sent can still end, though it may be paused.
    pub has_open_request: bool,
    /// Set if a job's state changes after this long, even if nothing happens.
    pub changes_in: Option<Duration>,
    /// Its sandbox may have events that the app fetches only for a subscriber.
    pub needs_catch_up: bool,
}

/// A message to report on, with its request if roomd sent it.
#[derive(Clone)]
pub struct MessageRef {
    pub message: Message,
    pub request_id: Option<RequestId>,
}

impl ThreadState {
    pub fn judge(&self, message_ref: &MessageRef) -> Assessment {
        self.judge_message(&message_ref.message, self.request_of(message_ref))
    }

    /// Like [`Self::judge`], with the steps of the decision.
    pub fn explain(&self, message_ref: &MessageRef) -> (Assessment, Vec<String>) {
        let (request, explanation) = (self.request_of(message_ref), Explanation::default());
        let assessment = self.decide(&message_ref.message, request, Some(&explanation));
        (assessment, explanation.into_steps())
    }

    /// How long the thread has stayed as it is.
    pub fn elapsed(&self) -> Elapsed {
        self.timers.elapsed(false)
    }

    fn request_of(&self, message_ref: &MessageRef) -> Option<&Request> {
        self.requests.iter().rfind(|request| Some(&request.id) == message_ref.request_id.as_ref())
    }

    pub(super) fn judge_message(&self, message: &Message, request: Option<&Request>) -> Assessment {
        self.decide(message, request, None)
    }

    fn decide(
        &self,
        message: &Message,
        request: Option<&Request>,
        explanation: Option<&Explanation>,
    ) -> Assessment {
        let assessment = match (&self.snapshot, self.gone) {
            (_, Some(reason)) => Assessment::new(State::Unknown, Certainty::Found).because(reason),
            (None, None) => Assessment::new(State::Queued, Certainty::Absent),
            (Some(snapshot), None) => {
                let evidence = self.evidence(snapshot, request);
                completion::judge(
                    message,
                    Evidence { delivery: self.delivery(message), explanation, ..evidence },
                )
            }
        };
        let Some(ending) = request.and_then(|request| request.ending.as_ref()) else {
            return assessment;
        };
        // The events may add token use to a recorded ending, but cannot change it.
        let is_same_ending = assessment.certainty == Certainty::Proved
            && assessment.status.state == ending.state
            && assessment.status.duration_ms == ending.duration_ms;
        if let Some(explanation) = explanation {
            explanation.add_recorded_ending(ending.state, assessment.status.state, is_same_ending);
        }
        if is_same_ending {
            return assessment;
        }
        Assessment { status: ending.clone(), certainty: Certainty::Proved, ..Assessment::default() }
    }

    fn evidence<'a>(
        &'a self,
        snapshot: &'a ThreadSnapshot,
        request: Option<&Request>,
    ) -> Evidence<'a> {
        let is_recent = |since| request.is_none_or(|request| since > request.known_since);
        Evidence {
            snapshot,
            history: &self.history,
            is_steady: self.steady_since.is_some_and(is_recent),
            delivery: &Delivery::NotKnown,
            explanation: None,
            elapsed: self.timers.elapsed(request.is_some_and(|request| request.ending.is_none())),
        }
    }

    /// When the thread or one of its children last changed, by Cloudroom's own times.
    pub(super) fn last_change(&self) -> Millis {
        let children = self.snapshot.iter().flat_map(|snapshot| &snapshot.children.threads);
        let newest_event = self.history.lifecycle.last().map(|event| event.at);
        children.filter_map(|child| child.updated_at).chain(newest_event).max().unwrap_or(0)
    }

    /// The event that ended its newest turn.
    pub fn last_turn_end(&self) -> Option<&Cursor> {
        let is_end = |event: &&LifecycleEvent| matches!(event.what, LifecycleKind::Ended { .. });
        self.history.lifecycle.iter().rfind(is_end).map(|end| &end.row)
    }

    pub fn title(&self) -> Option<&str> {
        self.snapshot.as_ref()?.details.thread.title()
    }

    /// Why it is not known whether the thread waits for the person.
    pub(super) fn interactions_error(&self) -> Option<&str> {
        // A thread that is gone waits for nobody, and no later read would clear the error.
        if self.gone.is_some() {
            return None;
        }
        self.snapshot.as_ref()?.interactions_error.as_deref()
    }

    /// Judges `message_ref`, or else the newest message, which is returned if it is known.
    pub(super) fn judge_or_newest(
        &self,
        message_ref: Option<MessageRef>,
    ) -> (Option<MessageRef>, Assessment) {
        match message_ref.map_or_else(|| self.newest(), Ok) {
            Ok(message_ref) => (Some(message_ref.clone()), self.judge(&message_ref)),
            Err(assessment) => (None, *assessment),
        }
    }

    /// The awaited messages that a delivery lookup could say more about.
    pub(super) fn messages_to_look_up(&self, only_urgent: bool) -> Vec<Message> {
        let is_due = |request: &&Request| {
            let is_postponed = only_urgent && request.lookups.can_wait();
            request.ending.is_none() && !request.lookups.is_final() && !is_postponed
        };
        let ours = self.requests.iter().filter(is_due).map(|request| &request.message);
        ours.chain(&self.pinned)
            .filter(|message| self.judge_message(message, None).certainty == Certainty::Absent)
            .cloned()
            .collect()
    }

    /// Notes that the read which started at `began` found the snapshot, the events and these
    /// `deliveries` in agreement.
    pub(super) fn mark_steady(
        &mut self,
        began: Instant,
        deliveries: HashMap<String, Delivery>,
        transport: TransportKind,
    ) {
        self.steady_since = Some(began);
        self.timers.confirm(began, self.last_change());
        let mut earlier = std::mem::replace(&mut self.deliveries, deliveries);
        for index in 0..self.requests.len() {
            let request = &self.requests[index];
            if request.ending.is_some() {
                continue;
            }
            let Some(key) = request.message.key() else { continue };
            if request.lookups.is_final() {
                self.deliveries.extend(earlier.remove_entry(&key));
            } else if let Some(answer) = self.deliveries.get(&key)
                // `room-cli` cannot look a message up, so its answer means nothing.
                && transport == TransportKind::Http
            {
                let assessment = self.judge_message(&request.message, None);
                let is_unknown = assessment.status.state == State::Unknown
                    && assessment.certainty == Certainty::Absent;
                self.requests[index].lookups.note_answer(began, answer, is_unknown);
            }
        }
    }

    /// Has someone else's queued message looked up if it leaves the queue without a turn.
    pub(super) fn pin(&mut self, MessageRef { message, request_id }: &MessageRef) {
        if request_id.is_none() && message.key().is_some() && !self.pinned.contains(message) {
            self.pinned.drain(..self.pinned.len().saturating_sub(MAX_PINNED));
            self.pinned.push(message.clone());
        }
    }

    /// The journal's `seq` of the request whose message has this id in the queue.
    pub(super) fn request_queued_as(&self, id: &str) -> Option<i64> {
        let queued = self.message_ref(Message::Queued(id.to_owned())).message;
        let is_it = |request: &&Request| {
            request.message == queued || request.message.key().is_some_and(|key| id.ends_with(&key))
        };
        Some(self.requests.iter().rfind(is_it)?.seq)
    }

    fn delivery(&self, message: &Message) -> &Delivery {
        message.key().and_then(|key| self.deliveries.get(&key)).unwrap_or(&Delivery::NotKnown)
    }

    /// The newest message from any source, or what to say while it cannot be told which that is.
    pub fn newest(&self) -> Result<MessageRef, Box<Assessment>> {
        let (Some(snapshot), None) = (&self.snapshot, self.gone) else {
            let reason = self.gone.unwrap_or("The thread has not been read.");
            return Err(Assessment::new(State::Unknown, Certainty::Found).because(reason).into());
        };
        let (details, ours) = (&snapshot.details, self.requests.last());
        // What Cloudroom itself sends only continues an earlier job.
        let from_senders = snapshot.queue.iter().filter(|queued| !queued.id.starts_with(REPORT));
        let queued = from_senders.max_by_key(|queued| queued.created_at);
        let requested = self.history.lifecycle.iter().rev().find_map(|event| match &event.what {
            LifecycleKind::Requested { creq, origin: Origin::Sender, .. } => Some((event.at, creq)),
            LifecycleKind::Accepted { creq } if self.history.may_have_skipped_request(creq) => {
                Some((event.at, creq))
            }
            _ => None,
        });
        let came_later =
            |request: &Request| requested.is_none_or(|(at, _)| request.created_at > at);
        let is_newest = |request: &&Request| match queued {
            Some(queued) if queued.created_at.is_none_or(|at| at >= request.created_at) => false,
            Some(_) => {
                request.message != Message::Untraceable
                    && request.ending.as_ref().is_none_or(|end| end.state != State::Cancelled)
            }
            // A message that has not appeared yet is still newer than the last turn.
            None => {
                let Assessment { status, certainty, .. } =
                    self.judge_message(&request.message, Some(request));
                let is_in_transit = !status.state.is_final() && status.state != State::Unknown;
                let may_be_saved = self.delivery(&request.message) != &Delivery::NeverSaved;
                certainty == Certainty::Absent
                    && (is_in_transit || (may_be_saved && came_later(request)))
            }
        };
        if let Some(request) = ours.filter(is_newest) {
            return Ok(MessageRef {
                message: request.message.clone(),
                request_id: Some(request.id.clone()),
            });
        }
        if let Some(queued) = queued {
            return Ok(self.message_ref(Message::Queued(queued.id.clone())));
        }
        if self.is_behind {
            return Err(completion::unread(self.evidence(snapshot, None)).into());
        }
        if details.thread.is_at_rest()
            && details.has_undelivered()
            && details.cloud.reconnecting != Some(true)
        {
            return Err(Assessment::new(State::Queued, Certainty::Absent).into());
        }
        let unmarked = ours.filter(|ours| {
            ours.message == Message::Untraceable && ours.ending.is_none() && came_later(ours)
        });
        match (requested, unmarked) {
            (None, _) if self.history.extent.floor > 0 => {
                Err(completion::unread(self.evidence(snapshot, None)).into())
            }
            (_, Some(request)) => Err(completion::unseen(request.created_at, snapshot).into()),
            (Some((_, creq)), None) => Ok(self.message_ref(Message::Requested(creq.clone()))),
            (None, None) => Ok(self.message_ref(Message::First(details.thread.id.clone()))),
        }
    }

    /// `queued` or `sent`, if the queue or the events show that the message arrived.
    pub fn trace(&self, message: &Message) -> Option<Placement> {
        let aliases = message.aliases(&self.history.tags);
        if self.snapshot.as_ref().is_some_and(|known| known.queue.has_any_of(&aliases.ids)) {
            return Some(Placement::Queued);
        }
        self.history.last_among(aliases.as_messages(), |_| true).map(|_| Placement::Sent)
    }

    /// The request behind a message, if it is one of roomd's.
    pub fn message_ref(&self, message: Message) -> MessageRef {
        let tags = &self.history.tags;
        let creqs = message.aliases(tags).creqs;
        let is_it = |request: &&Request| {
            request.message.aliases(tags).creqs.iter().any(|creq| creqs.contains(creq))
        };
        match self.requests.iter().rfind(is_it) {
            Some(request) => MessageRef {
                message: request.message.clone(),
                request_id: Some(request.id.clone()),
            },
            None => MessageRef { message, request_id: None },
        }
    }

    /// Whether the state of an open job, or of the newest, depends on older events than those read.
    pub(super) fn needs_history(&self) -> bool {
        let open = self.requests.iter().filter(|request| request.ending.is_none());
        let mut assessments = open
            .map(|request| self.judge_message(&request.message, Some(request)))
            .chain([self.judge_or_newest(None).1]);
        assessments.any(|assessment| assessment.certainty == Certainty::NeedsHistory)
    }

    /// What the states of its jobs mean for following the thread.
    pub(super) fn open_jobs(&self) -> OpenJobs {
        let mut open_jobs = OpenJobs::default();
        let mut assessments = vec![self.judge_or_newest(None).1];
        for request in self.requests.iter().filter(|request| request.ending.is_none()) {
            let assessment = self.judge_message(&request.message, Some(request));
            let state = assessment.status.state;
            open_jobs.is_busy |= state.is_under_way() || state == State::NeedsInput;
            open_jobs.has_open_request |= !state.is_final() && state != State::Unknown;
            assessments.push(assessment);
        }
        open_jobs.changes_in =
            assessments.iter().filter_map(|assessment| assessment.changes_in).min();
        let may_lag = |snapshot: &ThreadSnapshot| {
            snapshot.details.thread.is_at_rest() && snapshot.details.may_be_asleep()
        };
        let is_running = |assessment: &Assessment| {
            assessment.status.state == State::Running && assessment.certainty == Certainty::Found
        };
        open_jobs.needs_catch_up =
            self.snapshot.as_ref().is_some_and(may_lag) && assessments.iter().any(is_running);
        open_jobs
    }

    /// Adds a request from the journal, or updates it. Returns its message, as best it is known.
    pub(super) fn track(&mut self, entry: &Entry, message: Message) -> Message {
        let ending = recorded_ending(entry);
        match self.requests.binary_search_by_key(&entry.seq, |request| request.seq) {
            Ok(index) => {
                let known = &mut self.requests[index];
                known.ending = known.ending.take().or(ending);
                known.lookups.note_attempt(entry.stage, entry.updated_at);
                if known.message == Message::Untraceable {
                    known.message = message;
                }
                known.message.clone()
            }
            Err(index) => {
                let request = Request {
                    seq: entry.seq,
                    id: entry.id.clone(),
                    message: message.clone(),
                    created_at: entry.created_at,
                    known_since: Instant::now(),
                    ending,
                    lookups: Lookups::new(entry.stage, entry.updated_at),
                    tracker: JobTracker::of_request(entry),
                };
                self.requests.insert(index, request);
                message
            }
        }
    }
}
