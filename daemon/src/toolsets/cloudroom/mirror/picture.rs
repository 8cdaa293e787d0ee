//! All that is known of one thread, and what it says of each message.

use std::collections::HashMap;

use tokio::time::Instant;

use super::history::{History, Mark, What};
use crate::core::clock::Millis;
use crate::core::jobs::{Standing, State};
use crate::core::journal::{Entry, RequestId};
use crate::toolsets::cloudroom::message::Message;
use crate::toolsets::cloudroom::model::Delivery;
use crate::toolsets::cloudroom::proof::{self, Basis, Evidence, Finding, Situation};

#[derive(Default)]
pub struct Picture {
    pub situation: Option<Situation>,
    pub history: History,
    /// When the reading began that found the state and the events in agreement.
    pub(super) steady_since: Option<Instant>,
    /// Whether more events follow the head.
    pub(super) is_behind: bool,
    pub(super) is_gone: bool,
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
        let finding = match &self.situation {
            _ if self.is_gone => {
                Finding::new(State::Unknown, Basis::Seen).because("The thread was deleted.")
            }
            None => Finding::new(State::Queued, Basis::Absent),
            Some(situation) => {
                let is_recent = |since| request.is_none_or(|request| since > request.known_since);
                let evidence = Evidence {
                    situation,
                    history: &self.history,
                    is_steady: self.steady_since.is_some_and(is_recent),
                    delivery: self.delivery(message),
                };
                proof::judge(message, evidence)
            }
        };
        // The events may add token use to a proved ending, but cannot take it back.
        match request.and_then(|request| request.ending.as_ref()) {
            Some(ending)
                if ending.state != finding.standing.state || finding.basis != Basis::Proved =>
            {
                Finding { standing: ending.clone(), answer: None, basis: Basis::Proved }
            }
            _ => finding,
        }
    }

    fn delivery(&self, message: &Message) -> &Delivery {
        message.key().and_then(|key| self.deliveries.get(&key)).unwrap_or(&Delivery::NotKnown)
    }

    /// The newest message from any source, or what to say while it cannot be told which that is.
    pub fn newest(&self) -> Result<Subject, Finding> {
        let Some(situation) = self.situation.as_ref().filter(|_| !self.is_gone) else {
            return Err(
                Finding::new(State::Unknown, Basis::Seen).because("The thread was deleted.")
            );
        };
        let (shown, ours) = (&situation.shown, self.requests.last());
        let queued = situation.queue.iter().max_by_key(|queued| queued.created_at);
        let requested = self.history.marks.iter().rev().find_map(|mark| match &mark.what {
            What::Requested { creq, .. } => Some((mark.at, creq)),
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
            return Err(proof::unread(situation));
        }
        if shown.thread.is_at_rest()
            && shown.has_undelivered()
            && shown.cloud.reconnecting != Some(true)
        {
            return Err(Finding::new(State::Queued, Basis::Absent));
        }
        let unmarked = ours.filter(|ours| {
            ours.message == Message::Untraceable && ours.ending.is_none() && came_later(ours)
        });
        match (requested, unmarked) {
            (None, _) if self.history.extent.floor > 0 => Err(proof::unread(situation)),
            (_, Some(request)) => Err(proof::unseen(request.created_at, situation)),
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
        self.newest().map_or_else(|finding| finding, |subject| self.judge(&subject)).standing.state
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

    /// Whether something that roomd sent is running, or will without anyone's help.
    pub(super) fn is_busy(&self) -> bool {
        let is_busy = |request: &Request| {
            let state = self.judge_message(&request.message, Some(request)).standing.state;
            state.is_under_way() || state == State::NeedsInput
        };
        self.requests.iter().rev().filter(|request| request.ending.is_none()).any(is_busy)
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
