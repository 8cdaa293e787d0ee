//! A client's request, from its arrival to its one reply.

use std::time::Instant;

use roomd_proto::Version;
use roomd_proto::limits::{CRASH_WINDOW, MAX_CRASHES};

use super::json::Object;
use super::messages::{self, Failure, VERSION_KEY};

pub struct Request {
    /// The client's own, as it was written.
    pub id: String,
    /// As the daemon gets it, under the shim's id.
    pub line: String,
    pub kind: Kind,
    /// Whether it describes its client, as requests of the modern era do.
    pub modern: bool,
    pub progress_token: Option<String>,
    pub first_written: Option<Instant>,
    progress: f64,
    delivery: Delivery,
    crashes: u32,
}

#[derive(PartialEq)]
pub enum Kind {
    Initialize,
    /// Answered without choosing an era.
    Probe,
    Call,
    /// A call that the daemon asked the shim to make. The client does not know of it.
    FollowUp,
    /// Open for as long as the client wants. Holds the release that last acknowledged it.
    Listen(Option<Version>),
    Other,
}

#[derive(Clone, Copy, PartialEq)]
enum Delivery {
    Never,
    /// To a daemon that has since gone.
    Earlier,
    At(Instant),
}

impl Request {
    pub fn new(id: &str, line: String, method: &str, params: &str) -> Self {
        let meta = Object::parse(params).child("_meta");
        let kind = match method {
            "initialize" => Kind::Initialize,
            "ping" | "server/discover" => Kind::Probe,
            "tools/call" => Kind::Call,
            "subscriptions/listen" => Kind::Listen(None),
            _ => Kind::Other,
        };
        Self {
            id: id.to_owned(),
            line,
            kind,
            modern: meta.raw(VERSION_KEY).is_some(),
            progress_token: meta.raw("progressToken").map(str::to_owned),
            first_written: None,
            progress: f64::NEG_INFINITY,
            delivery: Delivery::Never,
            crashes: 0,
        }
    }

    pub fn follow_up(id: u64, params: &str) -> Self {
        let line = messages::call(id, params);
        Self { kind: Kind::FollowUp, ..Self::new("", line, "tools/call", params) }
    }

    /// Whether the client is waiting for its reply. It is not, for an acknowledged subscription.
    pub fn is_awaited(&self) -> bool {
        !matches!(self.kind, Kind::Listen(Some(_)) | Kind::FollowUp)
    }

    pub fn written(&mut self, now: Instant) {
        self.first_written.get_or_insert(now);
        self.delivery = Delivery::At(now);
    }

    /// Notes that the daemon has gone, and says whether this request should go to the next one.
    pub fn should_resend(&mut self, now: Instant) -> bool {
        if let Delivery::At(written) = self.delivery {
            self.crashes = if now - written < CRASH_WINDOW { self.crashes + 1 } else { 0 };
            self.delivery = Delivery::Earlier;
        }
        self.crashes < MAX_CRASHES || !self.is_awaited()
    }

    /// Progress must rise, and a resent call counts from the start again.
    pub fn rises_to(&mut self, progress: f64) -> bool {
        let rises = progress > self.progress;
        self.progress = self.progress.max(progress);
        rises
    }

    /// The shim's own reply.
    pub fn fail(&self, code: &'static str, cause: &str) -> String {
        let outcome_unknown = self.delivery != Delivery::Never;
        let effect = match (&self.kind, outcome_unknown) {
            (Kind::Call, true) => " This call may have had its effect: check before repeating it.",
            (Kind::Call, false) => " Nothing was sent.",
            _ => "",
        };
        let message = format!("{}.{effect}", cause.trim_end_matches('.'));
        let failure = Failure { code, message, outcome_unknown };
        match self.kind {
            Kind::Call => failure.as_result(&self.id, self.modern),
            _ => failure.as_error(&self.id),
        }
    }
}
