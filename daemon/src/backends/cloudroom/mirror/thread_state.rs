//! All that is known of one thread, and what it says of each message.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use super::history::{History, Mark, Origin, What};
use super::timers::Timers;
use crate::backends::cloudroom::completion::{self, Basis, Evidence, Finding, Situation};
use crate::backends::cloudroom::message::{Message, REPORT};
use crate::backends::cloudroom::model::Delivery;
use crate::core::clock::Millis;
use crate::core::journal::{Entry, RequestId};
use crate::jobs::{Standing, State};

#[derive(Default)]
pub struct Picture {
    pub situation: Option<Situation>,
    pub history: History,
    /// When the reading began that found the state and the events in agreement.
    pub(super) steady_since: Option<Instant>,
    pub(super) timers: Timers,
    /// Whether more events follow the head.
    pub(super) is_behind: bool,
    /// Why it can no longer be followed.
    pub(super) gone: Option<&'static str>,
    /// What roomd sent to it, oldest first.
    pub(super) requests: Vec<Request>,
    /// Messages of others that somebody waits on.
    pub(super) pinned: Vec<Message>,
    /// By message key.
    pub(super) deliveries: HashMap<String, Delivery>,
}

pub(super) struct Request {
    pub seq: i64,
    pub id: RequestId,
    pub message: Message,
    pub created_at: Millis,
    pub known_since: Instant,
    /// As the journal has it.
    pub ending: Option<Standing>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Outlook {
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
pub struct Subject {
    pub message: Message,
    pub request_id: Option<RequestId>,
}

impl Picture {
    pub fn judge(&self, subject: &Subject) -> Finding {
        let request =
            self.requests.iter().rfind(|request| Some(&request.id) == subject.request_id.as_ref());
        self.judge_message(&subject.message, request)
    }

    pub(super) fn judge_message(&self, message: &Message, request: Option<&Request>) -> Finding {
        let finding = match (&self.situation, self.gone) {
            (_, Some(reason)) => Finding::new(State::Unknown, Basis::Seen).because(reason),
            (None, None) => Finding::new(State::Queued, Basis::Absent),
            (Some(situation), None) => {
                let evidence = self.evidence(situation, request);
                completion::judge(
                    message,
                    Evidence { delivery: self.delivery(message), ..evidence },
                )
            }
        };
        let Some(ending) = request.and_then(|request| request.ending.as_ref()) else {
            return finding;
        };
        // The events may add token use to a recorded ending, but cannot change it.
        let is_same_ending = finding.basis == Basis::Proved
            && finding.standing.state == ending.state
            && finding.standing.duration_ms == ending.duration_ms;
        if is_same_ending {
            return finding;
        }
        Finding { standing: ending.clone(), basis: Basis::Proved, ..Finding::default() }
    }

    fn evidence<'a>(&'a self, situation: &'a Situation, request: Option<&Request>) -> Evidence<'a> {
        let is_recent = |since| request.is_none_or(|request| since > request.known_since);
        Evidence {
            situation,
            history: &self.history,
            is_steady: self.steady_since.is_some_and(is_recent),
            delivery: &Delivery::NotKnown,
            elapsed: self.timers.elapsed(request.is_some_and(|request| request.ending.is_none())),
        }
    }

    /// When the thread or one of its children last changed, by Cloudroom's own times.
    pub(super) fn last_change(&self) -> Millis {
        let children = self.situation.iter().flat_map(|situation| &situation.children.threads);
        let newest_event = self.history.marks.last().map(|mark| mark.at);
        children.filter_map(|child| child.updated_at).chain(newest_event).max().unwrap_or(0)
    }

    fn delivery(&self, message: &Message) -> &Delivery {
        message.key().and_then(|key| self.deliveries.get(&key)).unwrap_or(&Delivery::NotKnown)
    }

    /// The newest message from any source, or what to say while it cannot be told which that is.
    pub fn newest(&self) -> Result<Subject, Box<Finding>> {
        let (Some(situation), None) = (&self.situation, self.gone) else {
            let reason = self.gone.unwrap_or("The thread has not been read.");
            return Err(Finding::new(State::Unknown, Basis::Seen).because(reason).into());
        };
        let (shown, ours) = (&situation.shown, self.requests.last());
        // What Cloudroom itself sends only continues an earlier job.
        let from_senders = situation.queue.iter().filter(|queued| !queued.id.starts_with(REPORT));
        let queued = from_senders.max_by_key(|queued| queued.created_at);
        let requested = self.history.marks.iter().rev().find_map(|mark| match &mark.what {
            What::Requested { creq, origin: Origin::Sender, .. } => Some((mark.at, creq)),
            What::Accepted { creq } if self.history.may_have_skipped_request(creq) => {
                Some((mark.at, creq))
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
            // Not to be seen yet, which is no reason to take the turn before it for the newest.
            None => {
                let Finding { standing, basis, .. } =
                    self.judge_message(&request.message, Some(request));
                let is_on_its_way = !standing.state.is_final() && standing.state != State::Unknown;
                let may_be_saved = self.delivery(&request.message) != &Delivery::NeverSaved;
                basis == Basis::Absent && (is_on_its_way || (may_be_saved && came_later(request)))
            }
        };
        if let Some(request) = ours.filter(is_newest) {
            return Ok(Subject {
                message: request.message.clone(),
                request_id: Some(request.id.clone()),
            });
        }
        if let Some(queued) = queued {
            return Ok(self.subject(Message::Queued(queued.id.clone())));
        }
        if self.is_behind {
            return Err(completion::unread(self.evidence(situation, None)).into());
        }
        if shown.thread.is_at_rest()
            && shown.has_undelivered()
            && shown.cloud.reconnecting != Some(true)
        {
            return Err(Finding::new(State::Queued, Basis::Absent).into());
        }
        let unmarked = ours.filter(|ours| {
            ours.message == Message::Untraceable && ours.ending.is_none() && came_later(ours)
        });
        match (requested, unmarked) {
            (None, _) if self.history.extent.floor > 0 => {
                Err(completion::unread(self.evidence(situation, None)).into())
            }
            (_, Some(request)) => Err(completion::unseen(request.created_at, situation).into()),
            (Some((_, creq)), None) => Ok(self.subject(Message::Requested(creq.clone()))),
            (None, None) => Ok(self.subject(Message::First(shown.thread.id.clone()))),
        }
    }

    /// `queued` or `sent`, if the queue or the events show that the message arrived.
    pub fn trace(&self, message: &Message) -> Option<&'static str> {
        let aliases = message.aliases(&self.history.tags);
        let is_it = |mark: &Mark| match &mark.what {
            What::Requested { creq, .. } | What::Accepted { creq } => aliases.creqs.contains(creq),
            _ => false,
        };
        if self
            .situation
            .iter()
            .flat_map(|known| &known.queue)
            .any(|queued| aliases.ids.contains(&queued.id))
        {
            return Some("queued");
        }
        self.history.marks.iter().any(is_it).then_some("sent")
    }

    /// What the thread as a whole is said to be in.
    pub fn state(&self) -> State {
        self.newest().map_or_else(|finding| *finding, |subject| self.judge(&subject)).standing.state
    }

    /// The request behind a message, if it is one of roomd's.
    pub fn subject(&self, message: Message) -> Subject {
        let tags = &self.history.tags;
        let creqs = message.aliases(tags).creqs;
        let is_it = |request: &&Request| {
            request.message.aliases(tags).creqs.iter().any(|creq| creqs.contains(creq))
        };
        match self.requests.iter().rfind(is_it) {
            Some(request) => {
                Subject { message: request.message.clone(), request_id: Some(request.id.clone()) }
            }
            None => Subject { message, request_id: None },
        }
    }

    /// What the states of its jobs mean for following the thread.
    pub(super) fn outlook(&self) -> Outlook {
        let mut outlook = Outlook::default();
        let mut findings =
            vec![self.newest().map_or_else(|unknown| *unknown, |it| self.judge(&it))];
        for request in self.requests.iter().filter(|request| request.ending.is_none()) {
            let finding = self.judge_message(&request.message, Some(request));
            let state = finding.standing.state;
            outlook.is_busy |= state.is_under_way() || state == State::NeedsInput;
            outlook.has_open_request |= !state.is_final() && state != State::Unknown;
            findings.push(finding);
        }
        outlook.changes_in = findings.iter().filter_map(|finding| finding.changes_in).min();
        let may_lag = |situation: &Situation| {
            situation.shown.thread.is_at_rest() && situation.shown.may_be_asleep()
        };
        let is_running = |finding: &Finding| {
            finding.standing.state == State::Running && finding.basis == Basis::Seen
        };
        outlook.needs_catch_up =
            self.situation.as_ref().is_some_and(may_lag) && findings.iter().any(is_running);
        outlook
    }

    /// Adds a request from the journal, or updates it.
    pub(super) fn track(&mut self, entry: &Entry, message: Message) {
        let ending = entry.ending.clone().and_then(|ending| serde_json::from_value(ending).ok());
        match self.requests.binary_search_by_key(&entry.seq, |request| request.seq) {
            Ok(place) => {
                let known = &mut self.requests[place];
                known.ending = known.ending.take().or(ending);
                if known.message == Message::Untraceable {
                    known.message = message;
                }
            }
            Err(place) => {
                let Entry { seq, created_at, .. } = *entry;
                let (id, known_since) = (entry.id.clone(), Instant::now());
                self.requests
                    .insert(place, Request { seq, id, message, created_at, known_since, ending });
            }
        }
    }
}
