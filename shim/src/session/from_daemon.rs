//! What becomes of each line that the daemon sends.

use std::time::Duration;

use roomd_proto::handshake::{FOLLOW_UP_KEY, RECEIPT_KEY};

use super::frame::Frame;
use super::json::{Object, same, splice};
use super::messages::{self, SUBSCRIPTION_KEY};
use super::request::{Kind, Request};
use super::{Era, Session};

const PROGRESS: &str = "notifications/progress";
const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";

impl Session {
    /// Only whole lines are forwarded. An incomplete last line is dropped with its connection.
    pub fn daemon_sent(&mut self, bytes: &[u8]) {
        let Some(connection) = &mut self.connection else { return };
        for frame in connection.framer.feed(bytes) {
            if let Frame::Line(bytes) = frame
                && let Ok(line) = str::from_utf8(&bytes)
            {
                self.daemon_line(line);
            }
        }
    }

    fn daemon_line(&mut self, line: &str) {
        let message = Object::parse(line);
        let relayed = match (message.get::<String>("method"), message.raw("id")) {
            (None, Some(id)) => return self.reply(line, id, &message),
            (Some(_), Some(id)) => self.question(line, id),
            (Some(method), None) => self.notification(line, &method, &message.child("params")),
            (None, None) => None,
        };
        if let Some(line) = relayed {
            self.outbox.push(line);
        }
    }

    fn reply(&mut self, line: &str, id: &str, message: &Object) {
        let Some(request) = id.parse().ok().and_then(|id| self.open.remove(&id)) else { return };
        if request.kind == Kind::FollowUp {
            return;
        }
        let mut line = splice(line, id, &request.id);
        if matches!(request.kind, Kind::Listen(_))
            && let Some(tag) =
                Object::parse(&line).child("result").child("_meta").raw(SUBSCRIPTION_KEY)
        {
            line = splice(&line, tag, &request.id);
        }
        let meta = message.child("result").child("_meta");
        if meta.raw(FOLLOW_UP_KEY).is_some() {
            line = self.follow_up(line);
        }
        self.outbox.push_tagged(line, meta.get(RECEIPT_KEY));
        if message.raw("result").is_some() {
            self.learn_era(request);
        }
        // This daemon works, so if it exits, reconnect without a delay.
        self.backoff = Duration::ZERO;
    }

    /// Makes the call that this reply asks for, and gives the reply without it. The call takes the
    /// place of the request that was answered, so the limit on open requests holds.
    fn follow_up(&mut self, reply: String) -> String {
        let meta = Object::parse(&reply).child("result").child("_meta");
        let Some(params) = meta.raw(FOLLOW_UP_KEY) else { return reply };
        self.last_id += 1;
        self.open_request(self.last_id, Request::follow_up(self.last_id, params));
        splice(&reply, params, "true")
    }

    fn learn_era(&mut self, accepted: Request) {
        match (&self.era, &accepted.kind) {
            (Era::Unchosen | Era::Legacy(_), Kind::Initialize) => {
                self.era = Era::Legacy(accepted.line);
            }
            (Era::Unchosen, Kind::Call | Kind::Other) if accepted.modern => {
                let meta = Object::parse(&accepted.line).child("params").raw("_meta");
                self.era = Era::Modern(meta.unwrap_or("{}").to_owned());
            }
            _ => {}
        }
    }

    fn question(&mut self, line: &str, id: &str) -> Option<String> {
        self.last_id += 1;
        self.connection.as_mut()?.questions.insert(self.last_id, id.to_owned());
        Some(splice(line, id, &self.last_id.to_string()))
    }

    fn notification(&mut self, line: &str, method: &str, params: &Object) -> Option<String> {
        match (method, params.child("_meta").raw(SUBSCRIPTION_KEY)) {
            (messages::CANCELLED, _) => self.withdrawal(line, params.raw("requestId")?),
            (PROGRESS, _) => self.progress(line, params),
            (ACKNOWLEDGED, Some(tag)) => self.acknowledgement(line, tag, params),
            (_, Some(tag)) => Some(splice(line, tag, &self.open.get(&tag.parse().ok()?)?.id)),
            (_, None) => Some(line.to_owned()),
        }
    }

    fn withdrawal(&mut self, line: &str, id: &str) -> Option<String> {
        let questions = &mut self.connection.as_mut()?.questions;
        let (known_as, _) = questions.extract_if(.., |_, question| same(question, id)).next()?;
        Some(splice(line, id, &known_as.to_string()))
    }

    fn progress(&mut self, line: &str, params: &Object) -> Option<String> {
        let token = params.raw("progressToken")?;
        let request = self.open.values_mut().find(|request| {
            request.progress_token.as_deref().is_some_and(|own| same(own, token))
        })?;
        if request.rises_to(params.get("progress")?) { Some(line.to_owned()) } else { None }
    }

    /// Forwards only the first acknowledgement of a subscription. A later one from another release
    /// means that the tools may have changed.
    fn acknowledgement(&mut self, line: &str, tag: &str, params: &Object) -> Option<String> {
        let request = self.open.get_mut(&tag.parse().ok()?)?;
        let Kind::Listen(acknowledged_by) = &mut request.kind else { return None };
        let release = self.release.as_ref()?;
        let watches_tools = params.child("notifications").get("toolsListChanged") == Some(true);
        match acknowledged_by.replace(release.clone()) {
            None => Some(splice(line, tag, &request.id)),
            Some(earlier) if earlier != *release && watches_tools => {
                Some(messages::tools_changed(Some(&request.id)))
            }
            Some(_) => None,
        }
    }
}
