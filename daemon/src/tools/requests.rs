//! `request_list` and `request_show`: the journal, for the person.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::backends::cloudroom::CloudroomSession;
use crate::core::journal::{Entry, Filter, RequestId, Stage};
use crate::core::view::{self, Line, Render, Span, Tone, View};
use crate::core::{Call, Core, Result};
use crate::jobs::{JobStatus, recorded_ending};
use crate::words;

pub const ABOUT_LIST: &str = "List the journal, newest first, and what stays unknown.";
pub const ABOUT_SHOW: &str = "Show one request of the journal.";

/// Enough of an id to type it back.
const SHORT_ID_CHARS: usize = 8;

/// A longer target is not a thread's or a task's id, and may be cut.
const TARGET_CHARS: usize = 24;

const IF_UNKNOWN: &str =
    "Repeat the call with the same request id: roomd looks it up, and never delivers it twice.";

#[derive(Deserialize, JsonSchema)]
pub struct ListInput {
    stage: Option<Stage>,
    /// A thread, task or app.
    target: Option<String>,
    #[schemars(range(min = 1, max = 1000))]
    limit: Option<usize>,
    /// The next_cursor of the page before.
    cursor: Option<i64>,
}

#[derive(Deserialize, JsonSchema)]
pub struct ShowInput {
    request_id: RequestId,
}

#[derive(Serialize)]
pub struct ListOutput {
    next_cursor: Option<i64>,
    requests: Vec<Request>,
    /// The newest of those whose outcome is not known, on this page or any other.
    unknown: Vec<Entry>,
}

#[derive(Serialize)]
struct Request {
    #[serde(flatten)]
    entry: Entry,
    #[serde(skip)]
    may_have_started_turn: bool,
}

impl Request {
    fn new(core: &Core, entry: Entry) -> Self {
        let starts_turn = core.turn_started_by(&entry.tool).is_some();
        Self { may_have_started_turn: starts_turn && entry.stage.may_have_been_sent(), entry }
    }

    /// `None` for a request that starts no turn.
    fn ending(&self) -> Option<Span> {
        match recorded_ending(&self.entry) {
            Some(status) => Some(view::state(status.state)),
            None if self.may_have_started_turn => Some(view::toned(Tone::Quiet, "not proved")),
            None => None,
        }
    }
}

#[derive(Serialize)]
pub struct ShowOutput {
    #[serde(flatten)]
    request: Request,
    /// How its turn ended, once that is proved.
    proof: Option<JobStatus>,
    prompt: Option<String>,
}

pub async fn list(_: Arc<CloudroomSession>, call: Call, input: ListInput) -> Result<ListOutput> {
    let ListInput { stage, target, limit, cursor } = input;
    let journal = &call.caller.core.journal;
    let filter = Filter { stage, target, limit, cursor, prefix: None };
    let unknown = match stage {
        None | Some(Stage::Unknown) => {
            let anywhere = Filter { stage: Some(Stage::Unknown), cursor: None, ..filter.clone() };
            journal.list(anywhere).await?
        }
        Some(_) => Vec::new(),
    };
    let (entries, next_cursor) = journal.page(filter).await?;
    let requests = entries.into_iter().map(|entry| Request::new(call.caller.core, entry)).collect();
    Ok(ListOutput { next_cursor, requests, unknown })
}

pub async fn show(_: Arc<CloudroomSession>, call: Call, input: ShowInput) -> Result<ShowOutput> {
    let journal = &call.caller.core.journal;
    let entry = journal.get(&input.request_id).await?;
    let arguments: Value = journal.arguments(&entry).await?.unwrap_or_default();
    let prompt = arguments["prompt"].as_str().map(str::to_owned);
    Ok(ShowOutput {
        proof: recorded_ending(&entry),
        prompt,
        request: Request::new(call.caller.core, entry),
    })
}

fn stage(stage: Stage) -> Span {
    match stage {
        Stage::Waiting | Stage::Unknown => view::toned(Tone::Attention, stage.into()),
        Stage::Preparing | Stage::Sending => view::toned(Tone::Busy, stage.into()),
        Stage::Failed => view::toned(Tone::Bad, stage.into()),
        Stage::Done => <&str>::from(stage).into(),
    }
}

fn short_id(entry: &Entry) -> Span {
    view::name(entry.id.get(..SHORT_ID_CHARS).unwrap_or(&entry.id))
}

impl Render for ListOutput {
    fn view(&self) -> View {
        let row = |request: &Request| {
            let entry = &request.entry;
            let target = match entry.target.as_deref() {
                Some(target) if target.len() > TARGET_CHARS => view::text(target),
                target => target.map_or("-".into(), view::name),
            };
            [
                short_id(entry),
                view::age(entry.created_at),
                view::text(&entry.tool),
                target,
                stage(entry.stage),
                request.ending().unwrap_or("-".into()),
                view::text(&entry.client),
            ]
            .map(Line::from)
        };
        let head = ["Request", "Age", "Tool", "Target", "Stage", "Ending", "From"];
        let view = View::new()
            .line_if(self.requests.is_empty().then_some("No requests found."))
            .wide_table(head, &["From", "Age", "Tool"], self.requests.iter().map(row));
        if self.unknown.is_empty() {
            return view;
        }
        let doubt = |entry: &Entry| {
            let why = view::prose(entry.reason.as_deref().unwrap_or_default());
            words![short_id(entry), " ", view::name(&entry.tool), ": ", why]
        };
        view.line(view::toned(Tone::Attention, "These may or may not have taken effect:"))
            .list(self.unknown.iter().map(doubt))
            .line(IF_UNKNOWN)
    }
}

impl Render for ShowOutput {
    fn view(&self) -> View {
        let entry = &self.request.entry;
        let ending = self.request.ending();
        let command = |verb: &str| view::name(&format!("roomd {verb} {}", entry.id));
        let next = match entry.stage {
            Stage::Unknown => Some(IF_UNKNOWN.into()),
            Stage::Waiting => Some(command("approve")),
            _ if ending.is_some() && self.proof.is_none() => Some(command("wait")),
            _ => None,
        };
        let mut view = View::new()
            .heading(words!["Request ", view::name(&entry.id)])
            .field("Tool", view::name(&entry.tool))
            .field_if("Target", entry.target.as_deref().map(view::name))
            .field("Server", view::name(&entry.server))
            .field("From", view::text(&entry.client))
            .field("Made", view::time(entry.created_at))
            .field("Stage", stage(entry.stage))
            .field_if("Reason", entry.reason.as_deref().map(view::prose))
            .field_if("Ending", ending);
        if let Some(proof) = &self.proof {
            view = proof.describe(view);
        }
        view = view.field_if("Next", next);
        if let Some(prompt) = &self.prompt {
            view = view.line("Prompt:").fence(prompt);
        }
        view
    }
}
