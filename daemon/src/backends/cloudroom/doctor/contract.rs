//! `roomd doctor --contract`: reads a live Cloudroom over HTTP, and reports each route whose answers
//! differ from what roomd expects. No id, message or other text of the server's is repeated.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::expected::{self, Fields};
use super::in_time;
use crate::backends::cloudroom::catalog::Catalog;
use crate::backends::cloudroom::client::Client;
use crate::backends::cloudroom::message::creq;
use crate::backends::cloudroom::model::{
    Cloud, Event, Interaction, Output, Project, Queued, Thread,
};
use crate::backends::cloudroom::work::{ChangedFiles, Outcome, Position, Status};
use crate::backends::cloudroom::{CloudroomSession, Code};
use crate::core::toolset::Check;
use crate::core::{Caller, Error};

/// How many of the most recent Cloud threads are read.
const THREADS: usize = 3;

const REPORT_IT: &str = "Put this output in a bug report. Meanwhile, try ROOMD_TRANSPORT=cli.";

const EVENTS: &str = "/threads/:id/events?limit=100";
const DELIVERY: &str = "/cloudroom/threads/:id/delivery/first_:id";
const WORKSPACE: &str = "/cloudroom/threads/:id/workspace";
const GIT_STATUS: &str = "/environments/cloudgit_:id/status";
const GIT_FILES: &str = "/environments/cloudgit_:id/diff/files?target=uncommitted";

pub async fn compare(caller: &Arc<Caller>) -> Vec<Check> {
    let Ok(session) = CloudroomSession::connect(caller) else { return Vec::new() };
    if let Err(error) = session.server.client.connect().await {
        return vec![super::failed("cloudroom", &error)];
    }
    let mut survey = Survey { client: &session.server.client, routes: Vec::new() };

    let version = survey.one::<IgnoredAny>("/system/version", "", expected::VERSION).await;
    let version = version.and_then(|answer| answer["currentVersion"].as_str()?.parse().ok());
    let version = version.as_ref().map(roomd_proto::Version::to_string);
    let mut checks = vec![Check::ok("cloudroom", version.as_deref().unwrap_or("unknown version"))];

    survey.one::<Catalog>("/cloudroom", "", expected::CATALOG).await;
    survey.each::<Project>("/projects", "", expected::PROJECT).await;
    let listing = "/threads?executionTarget=cloud&sort=updated&limit=50";
    let listed = survey.each::<Thread>(listing, "", expected::LISTED_THREAD).await;
    let threads = listed.into_iter().filter_map(|one| serde_json::from_value::<Thread>(one).ok());
    let threads: Vec<Thread> = threads.filter(Thread::is_cloud).take(THREADS).collect();
    for thread in &threads {
        survey.thread(thread).await;
    }

    checks.extend(survey.routes.into_iter().map(Route::check));
    checks.push(match session.server.probe_push().await {
        Ok(()) => Check::ok("WebSocket /ws", "as expected"),
        Err(_) => Check::failed("WebSocket /ws", "no pong after subscribing", REPORT_IT),
    });
    if threads.is_empty() {
        let found = "no Cloud thread could be read, so their routes were not compared";
        checks.push(Check::warning("threads", found, "Start one, then run this again."));
    }
    checks
}

struct Survey<'a> {
    client: &'a Client,
    routes: Vec<Route>,
}

struct Route {
    /// With `:id` for whatever was asked about.
    pattern: &'static str,
    objects: usize,
    differences: BTreeSet<String>,
}

impl Survey<'_> {
    async fn thread(&mut self, thread: &Thread) {
        let id = &*thread.id;
        self.one::<Project>("/projects/:id", &thread.project_id, expected::PROJECT).await;
        self.one::<Thread>("/threads/:id", id, expected::THREAD).await;
        self.one::<Cloud>("/cloudroom/threads/:id", id, expected::CLOUD).await;
        self.one::<Output>("/threads/:id/output", id, expected::OUTPUT).await;
        self.each::<Queued>("/threads/:id/queued-messages", id, expected::QUEUED).await;
        self.each::<Interaction>("/threads/:id/interactions", id, expected::INTERACTION).await;
        self.one::<IgnoredAny>(DELIVERY, id, expected::DELIVERY).await;
        self.one::<Position>(WORKSPACE, id, expected::WORKSPACE).await;
        self.one::<Outcome<Status>>(GIT_STATUS, id, expected::GIT_READ).await;
        self.one::<Outcome<ChangedFiles>>(GIT_FILES, id, expected::GIT_READ).await;

        let events = self.each::<Event>(EVENTS, id, expected::EVENT).await;
        let differences = &mut self.route(EVENTS).differences;
        for (kind, fields) in expected::EVENTS {
            let of_kind = events.iter().filter(|event| event["type"] == kind);
            let found = of_kind.flat_map(|event| expected::differences(event, fields));
            differences.extend(found.map(|difference| format!("in {kind}, {difference}")));
        }
        differences.extend(proof_differences(id, &events));
    }

    /// Reads a route that answers with one object.
    async fn one<T: DeserializeOwned>(
        &mut self,
        pattern: &'static str,
        id: &str,
        fields: Fields,
    ) -> Option<Value> {
        // These two answer null when there is nothing to tell.
        let is_nothing =
            |answer: &Value| answer.is_null() && [DELIVERY, WORKSPACE].contains(&pattern);
        let answer = self.read(pattern, id).await.filter(|answer| !is_nothing(answer))?;
        self.route(pattern).judge::<T>(&answer, fields);
        Some(answer)
    }

    /// Reads a route that answers with a list of them.
    async fn each<T: DeserializeOwned>(
        &mut self,
        pattern: &'static str,
        id: &str,
        fields: Fields,
    ) -> Vec<Value> {
        let Some(answer) = self.read(pattern, id).await else { return Vec::new() };
        let route = self.route(pattern);
        let Value::Array(items) = answer else {
            let found = expected::kind(Some(&answer));
            route.differences.insert(format!("the answer is {found}, expected list"));
            return Vec::new();
        };
        items.iter().for_each(|item| route.judge::<T>(item, fields));
        items
    }

    async fn read(&mut self, pattern: &'static str, id: &str) -> Option<Value> {
        let answer = in_time(self.client.get::<Value>(&pattern.replace(":id", id))).await;
        let route = self.route(pattern);
        answer.map_err(|error| route.differences.extend(refusal(pattern, &error))).ok()
    }

    fn route(&mut self, pattern: &'static str) -> &mut Route {
        let known = self.routes.iter().position(|route| route.pattern == pattern);
        let index = known.unwrap_or_else(|| {
            self.routes.push(Route { pattern, objects: 0, differences: BTreeSet::new() });
            self.routes.len() - 1
        });
        &mut self.routes[index]
    }
}

impl Route {
    /// By the table, and then by the type that the tools read it into.
    fn judge<T: DeserializeOwned>(&mut self, object: &Value, fields: Fields) {
        self.objects += 1;
        let differences = expected::differences(object, fields);
        if differences.is_empty()
            && let Err(error) = serde_path_to_error::deserialize::<_, T>(object)
        {
            // The error's own message would quote the value.
            self.differences.insert(match error.path().iter().next() {
                Some(_) => format!("`{}` cannot be read", error.path()),
                None => "the answer cannot be read".to_owned(),
            });
        }
        self.differences.extend(differences);
    }

    fn check(self) -> Check {
        let name = format!("GET {}", self.pattern.split('?').next().unwrap_or_default());
        match (Vec::from_iter(self.differences), self.objects) {
            (found, _) if !found.is_empty() => Check::failed(&name, found.join("; "), REPORT_IT),
            (_, 0) => Check::ok(&name, "nothing to compare"),
            (_, objects) => Check::ok(&name, format!("{objects} as expected")),
        }
    }
}

/// `None` for a refusal that roomd expects of a sound Cloudroom.
fn refusal(pattern: &str, error: &Error) -> Option<String> {
    let is_a_code =
        |code: &&str| code.len() <= 40 && code.bytes().all(|b| matches!(b, b'a'..=b'z' | b'_'));
    let code = error.field("upstream_code").and_then(Value::as_str).filter(is_a_code);
    match (pattern, code, error.field("http_status")) {
        // An older server has no lookup, and a newer one may know of a message that failed.
        (DELIVERY, Some("not_found" | "cloudroom_command_failed"), _) => None,
        // The sandbox is awake and does not answer.
        (WORKSPACE, Some("internal_error"), _) => None,
        (_, code, Some(status)) => {
            Some(format!("HTTP {status} {}", code.unwrap_or("with no code")))
        }
        _ if error.is(Code::InvalidCloudroomResponse) => Some("the answer is not JSON".to_owned()),
        _ => Some(error.code().to_owned()),
    }
}

/// The rules beyond shapes, on which every proof of completion stands.
fn proof_differences(thread: &str, events: &[Value]) -> Vec<String> {
    let mut differences = Vec::new();
    if !events.is_sorted_by(|earlier, later| earlier["seq"].as_u64() < later["seq"].as_u64()) {
        differences.push("`seq` does not rise".to_owned());
    }
    // A fork begins with another thread's turns, so only a turn under this thread's name is judged.
    let first = format!("first_{thread}");
    let accepts_first = |event: &&Value| {
        event["type"] == "turn/input/accepted" && event["scope"]["turnId"] == first.as_str()
    };
    let accepted = events.iter().find(accepts_first);
    if accepted.is_some_and(|event| event["data"]["clientRequestId"] != creq(&first)) {
        differences.push("`data.clientRequestId` is not derived from the message's id".to_owned());
    }
    differences
}
