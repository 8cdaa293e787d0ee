//! Whether a batch needs the person's consent. They are asked once, for all of it.

use super::instruction::Start;
use super::plan::{Plan, PlannedJob};
use super::preview::Preview;
use crate::backends::cloudroom::CloudroomSession;
use crate::core::Result;
use crate::core::consent::Question;
use crate::core::view::{self, Line, View};
use crate::jobs::group::store;
use crate::tools::files::BatchAttachments;
use crate::words;

/// `None` if the batch may start without asking.
pub async fn question(
    session: &CloudroomSession,
    plan: &Plan,
    attachments: &BatchAttachments,
) -> Result<Option<Question>> {
    let reasons = reasons_to_ask(session, plan, attachments).await?;
    if reasons.is_empty() {
        return Ok(None);
    }
    let heading = words!["Start a batch of ", view::count(plan.jobs.len(), "Cloud job"), "?"];
    let view = View::new().heading(heading).list(reasons).then(Preview::of(plan).table());
    Ok(Some(Question::new(view.then(prompts(plan)), "Start these jobs")))
}

/// None of them names a count that changes by itself, which would void the person's yes.
pub async fn reasons_to_ask(
    session: &CloudroomSession,
    plan: &Plan,
    attachments: &BatchAttachments,
) -> Result<Vec<Line>> {
    let (server, settings) = (session.server, &session.settings);
    let mut reasons = Vec::new();
    let is_guarded = |job: &PlannedJob| {
        let repo = job.repo.as_ref().and_then(|repo| repo.parse().ok());
        !matches!(job.instruction.start, Start::Tell(_))
            && settings.spawn_needs_consent(repo.as_ref())
    };
    if plan.jobs.iter().any(is_guarded) {
        reasons.push("ROOMD_CONFIRM_SPAWN covers threads that it starts.".into());
    }
    if attachments.needs_consent() {
        reasons.push("It sends files that may be private.".into());
    }
    let name = server.name().to_owned();
    let pending = server.core.journal.store.read(move |db| store::count_pending(db, &name)).await?;
    if server.threads.running() + pending + plan.jobs.len() > settings.max_running {
        reasons.push(words![
            "With it, more jobs are running or waiting than ROOMD_MAX_RUNNING, which is ",
            view::number(settings.max_running),
            ". No more than that will run at once."
        ]);
    }
    Ok(reasons)
}

/// Every prompt in full. One that several jobs share is shown once.
fn prompts(plan: &Plan) -> View {
    let shared = plan.jobs.iter().map(|job| (job, &job.instruction.shared_prompt));
    let own = plan.jobs.iter().map(|job| (job, &job.instruction.prompt));
    let mut texts: Vec<(&str, Vec<&str>)> = Vec::new();
    for (job, text) in shared.chain(own) {
        let Some(text) = text.as_deref() else { continue };
        match texts.iter_mut().find(|(known, _)| *known == text) {
            Some((_, names)) => names.push(&job.name),
            None => texts.push((text, vec![&job.name])),
        }
    }
    texts.into_iter().fold(View::new(), |view, (text, names)| {
        let label = words!["In the prompt of ", view::prose(&names.join(", ")), ":"];
        view.line(label).fence(text).hidden_in(text)
    })
}
