//! `batch_preview`: checks a batch, and says what it would start and in what order.

use std::sync::Arc;

use serde::Serialize;

use super::input::Input;
use super::instruction::{Agent, Start};
use super::plan::{Plan, PlannedJob};
use super::{local_files, spending};
use crate::backends::cloudroom::CloudroomSession;
use crate::core::view::{self, Line, Render, View};
use crate::core::{Call, Result};
use crate::jobs::JobName;
use crate::tools::files::Sent;
use crate::words;

pub const ABOUT: &str = "Check a batch and show what it would start. Nothing is started.";

#[derive(Serialize)]
pub struct Preview {
    max_parallel: Option<usize>,
    needs_consent: bool,
    /// In the order of their steps.
    jobs: Vec<Row>,
    #[serde(skip)]
    reasons_to_ask: Vec<Line>,
    #[serde(flatten)]
    sent: Sent,
    #[serde(skip)]
    attachments: View,
}

#[derive(Serialize)]
struct Row {
    step: usize,
    name: JobName,
    title: String,
    github_repo: Option<String>,
    base_branch: Option<String>,
    fork: Option<String>,
    tell: Option<String>,
    after: Vec<String>,
    #[serde(flatten)]
    agent: Agent,
    prompt: String,
}

pub async fn preview(session: Arc<CloudroomSession>, call: Call, input: Input) -> Result<Preview> {
    let mut plan = Plan::check(&session, &input, call.id()).await?;
    let attachments = local_files::attach(&call.caller, &input, &mut plan, call.id()).await?;
    let reasons_to_ask = spending::reasons_to_ask(&session, &plan, &attachments).await?;
    Ok(Preview {
        needs_consent: !reasons_to_ask.is_empty(),
        reasons_to_ask,
        sent: attachments.sent(),
        attachments: attachments.view(),
        ..Preview::of(&plan)
    })
}

impl Preview {
    pub fn of(plan: &Plan) -> Self {
        let mut jobs: Vec<Row> = plan.jobs.iter().map(Row::of).collect();
        jobs.sort_by_key(|job| job.step);
        Self {
            max_parallel: plan.max_parallel,
            needs_consent: false,
            jobs,
            reasons_to_ask: Vec::new(),
            sent: Sent::default(),
            attachments: View::new(),
        }
    }

    pub fn table(&self) -> View {
        View::new()
            .table(
                ["Step", "Job", "Starts from", "After", "Model"],
                self.jobs.iter().map(Row::cells),
            )
            .field_if("At most at once", self.max_parallel.map(view::number))
    }
}

impl Row {
    fn of(job: &PlannedJob) -> Self {
        let (base_branch, fork, tell) = match job.instruction.start.clone() {
            Start::Afresh { base_branch, .. } => (base_branch.map(|it| it.to_string()), None, None),
            Start::Fork(source) => (None, Some(source), None),
            Start::Tell(source) => (None, None, Some(source)),
        };
        Self {
            step: job.step,
            name: job.name.clone(),
            title: job.title.clone(),
            github_repo: job.repo.clone(),
            base_branch,
            fork,
            tell,
            after: job.instruction.after.clone(),
            agent: job.agent.clone(),
            prompt: job.instruction.text(),
        }
    }

    fn cells(&self) -> [Line; 5] {
        let repo = self.github_repo.as_deref().map_or("Personal".into(), view::name);
        let start = match (&self.fork, &self.tell, &self.base_branch) {
            (Some(source), _, _) => words!["fork of ", view::name(source)],
            (_, Some(source), _) => words!["thread of ", view::name(source)],
            (_, _, Some(branch)) => words![repo, " at ", view::name(branch)],
            _ => repo.into(),
        };
        let Agent { provider, model, reasoning_level } = &self.agent;
        let agent = [provider.as_deref(), model.as_deref(), reasoning_level.map(Into::into)];
        let agent: Vec<&str> = agent.into_iter().flatten().collect();
        let or_else = |text: String, otherwise: &'static str| {
            Line::from(if text.is_empty() { otherwise.into() } else { view::text(&text) })
        };
        [
            view::number(self.step).into(),
            view::name(&self.name).into(),
            start,
            or_else(self.after.join(", "), "-"),
            or_else(agent.join(" "), "as its source"),
        ]
    }
}

impl Render for Preview {
    fn view(&self) -> View {
        let count = view::count(self.jobs.len(), "job");
        View::new()
            .line(words!["This would start ", count, ". Nothing was started."])
            .then(self.table())
            .then(self.attachments.clone())
            .line_if(self.needs_consent.then_some("It would ask for your consent first:"))
            .list(self.reasons_to_ask.clone())
    }
}
