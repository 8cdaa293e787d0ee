//! `roomd approve`: the one way to give consent outside a form. It takes no flag for the answer,
//! and reads it only from a terminal.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, bail};
use roomd_proto::control::{Done, Request};
use serde_json::json;

use super::Options;
use super::link::Daemon;
use super::output::{ask, columns, has_terminal};
use crate::core::consent::{Checkbox, Pending, Question, Verdict};
use crate::core::view::{self, Tone, View};
use crate::core::{Code, Error};
use crate::words;

#[derive(clap::Args)]
pub struct Args {
    /// A request id, or the start of one. Without it, each waiting request in turn
    id: Option<String>,
}

impl Args {
    pub fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        if !has_terminal() {
            bail!("roomd approve asks the person, so it needs a terminal. Nothing was approved.");
        }
        let mut daemon = options.daemon()?;
        let waiting = waiting(&mut daemon, self.id.as_deref().unwrap_or_default())?;
        if let Some(id) = &self.id
            && waiting.len() != 1
        {
            return Err(no_single_match(id, waiting.len()).into());
        }

        let mut answers = Vec::new();
        for pending in &waiting {
            let verdict = ask_on_terminal(&pending.question, whole_question(pending))?;
            daemon.record_answer(pending, verdict)?;
            show_on_stderr(&outcome(verdict))?;
            answers.push(
                json!({ "request_id": pending.request_id, "approved": verdict != Verdict::No }),
            );
        }
        let mut view = View::new();
        if waiting.is_empty() {
            view = view.line("Nothing is waiting for your consent.");
        }
        options.output().show(&json!({ "answers": answers }), &view)?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Daemon {
    /// Like [`Daemon::request`], for a command that the person typed: if it needs consent and there
    /// is a terminal, it asks there and goes on.
    pub fn request_with_consent(&mut self, request: &Request) -> anyhow::Result<Done> {
        if !has_terminal() {
            return self.request(request);
        }
        self.request_asking(request, |Pending { question, .. }| {
            ask_on_terminal(question, question.view.clone())
        })
    }

    /// Sends the request again after each answer that `ask` gets from the person.
    pub fn request_asking(
        &mut self,
        request: &Request,
        mut ask: impl FnMut(&Pending) -> anyhow::Result<Verdict>,
    ) -> anyhow::Result<Done> {
        loop {
            let result = self.request(request);
            let error = result.as_ref().err().and_then(|error| error.downcast_ref::<Error>());
            let error = error.filter(|error| error.is(Code::NeedsConfirmation));
            let Some(id) = error.and_then(|error| error.field("request_id")?.as_str()) else {
                return result;
            };
            let Some(pending) = waiting(self, id)?.pop() else { return result };
            self.record_answer(&pending, ask(&pending)?)?;
        }
    }

    pub fn record_answer(&mut self, pending: &Pending, verdict: Verdict) -> anyhow::Result<()> {
        let recorded =
            self.request(&Request::Decide { digest: pending.digest.clone(), verdict })?;
        if recorded.data != true {
            bail!(
                "the request changed, expired or was answered meanwhile. Your answer was not used."
            );
        }
        Ok(())
    }
}

/// The question, with who asks it.
pub fn whole_question(pending: &Pending) -> View {
    let origin = View::new()
        .field("Asked by", view::text(&pending.client))
        .field("In", view::name(&pending.directory))
        .field("Request", view::name(&pending.request_id));
    pending.question.view.clone().then(origin)
}

pub fn outcome(verdict: Verdict) -> View {
    View::new().line(match verdict {
        Verdict::Yes { .. } => words![
            view::toned(Tone::Good, "Approved."),
            " Tell the agent to repeat its call within 10 minutes."
        ],
        Verdict::No => words![view::toned(Tone::Quiet, "Declined.")],
    })
}

fn waiting(daemon: &mut Daemon, id_start: &str) -> anyhow::Result<Vec<Pending>> {
    let mut waiting: Vec<Pending> =
        serde_json::from_value(daemon.request(&Request::Questions)?.data)?;
    waiting.retain(|pending| pending.request_id.starts_with(&id_start.to_ascii_lowercase()));
    Ok(waiting)
}

fn no_single_match(id: &str, found: usize) -> Error {
    match found {
        0 => Error::new(Code::UnknownId, format!("No request {id} is waiting for consent."))
            .guide("A question lasts 10 minutes. Have the agent repeat its call to ask again."),
        _ => Error::invalid("id", format!("{found} waiting requests start with {id}")),
    }
}

fn ask_on_terminal(
    Question { confirm, extra, .. }: &Question,
    shown: View,
) -> anyhow::Result<Verdict> {
    show_on_stderr(&shown)?;
    Ok(match (agrees(confirm)?, extra) {
        (false, _) => Verdict::No,
        (true, None) => Verdict::Yes { extra: false },
        (true, Some(extra)) => Verdict::Yes { extra: agrees(extra)? },
    })
}

fn agrees(checkbox: &Checkbox) -> anyhow::Result<bool> {
    ask(&checkbox.label)?.context("no answer was given, so the request still waits.")
}

fn show_on_stderr(view: &View) -> io::Result<()> {
    anstream::stderr().write_all(view.terminal(columns()).as_bytes())
}
