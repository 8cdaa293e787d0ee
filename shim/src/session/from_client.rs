//! What becomes of each line that the client sends.

use std::time::Instant;

use roomd_proto::json::repair;
use roomd_proto::limits::CALLS_IN_FLIGHT;

use super::check::{Fault, Message, check};
use super::frame::{Frame, Outline};
use super::json::{Object, same, splice};
use super::request::Request;
use super::{Session, messages};

impl Session {
    pub fn client_sent(&mut self, bytes: &[u8]) {
        for frame in self.framer.feed(bytes) {
            self.client_frame(frame);
        }
    }

    /// The last line counts even without its newline.
    pub fn client_ended(&mut self, now: Instant) {
        let rest = self.framer.rest();
        self.client_frame(rest);
        self.input_ended = Some(now);
    }

    fn client_frame(&mut self, frame: Frame) {
        match frame {
            Frame::TooLong(outline) => self.refuse(&outline, &Fault::TooLong),
            Frame::Line(bytes) => {
                if let Err(fault) = self.client_line(&repair(&bytes)) {
                    self.refuse(&Outline::of(&bytes), &fault);
                }
            }
        }
    }

    fn client_line(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        let line = str::from_utf8(bytes).map_err(|cause| Fault::NotJson(cause.to_string()))?;
        let line = line.trim_start_matches('\u{feff}').trim_ascii();
        if line.is_empty() {
            return Ok(());
        }
        match check(line)? {
            Message::Request { id, method, params } => {
                self.last_id += 1;
                let line = splice(line, id, &self.last_id.to_string());
                self.admit(self.last_id, Request::new(id, line, &method, params));
            }
            Message::Notification { method, params } if method == messages::CANCELLED => {
                self.cancel(&Object::parse(params));
            }
            Message::Notification { method, .. } => {
                self.initialized |= method == messages::INITIALIZED;
                self.send_to_daemon(line.to_owned());
            }
            Message::Response { id } => {
                if let Some(question) = self.take_question(id) {
                    self.send_to_daemon(splice(line, id, &question));
                }
            }
        }
        Ok(())
    }

    fn admit(&mut self, id: u64, request: Request) {
        if self.open.len() >= CALLS_IN_FLIGHT {
            let cause = format!(
                "This agent has reached the limit of {CALLS_IN_FLIGHT} unanswered requests; \
                 wait for one to finish"
            );
            return self.outbox.push(request.fail("overloaded", &cause));
        }
        self.open_request(id, request);
    }

    /// Some clients also cancel calls that have been answered. The daemon does not hear of those.
    fn cancel(&mut self, params: &Object) {
        let Some(named) = params.raw("requestId") else { return };
        let cancelled = self.open.extract_if(.., |_, request| same(&request.id, named)).next();
        if let Some((id, _)) = cancelled {
            self.send_to_daemon(messages::cancelled(id, "the client cancelled it"));
        }
    }

    /// Tells whoever waits on the line: the client if it asked, the daemon if it answered.
    fn refuse(&mut self, outline: &Outline, fault: &Fault) {
        let id = outline.id.as_deref().unwrap_or("null");
        let refusal = |id| messages::error(id, fault.code(), &format!("Nothing was done: {fault}"));
        if !outline.is_response() {
            self.outbox.push(refusal(id));
        } else if let Some(question) = self.take_question(id) {
            self.send_to_daemon(refusal(&question));
        }
    }

    /// The daemon's id for the request that the client knows as `id`.
    fn take_question(&mut self, id: &str) -> Option<String> {
        self.connection.as_mut()?.questions.remove(&id.parse().ok()?)
    }
}
