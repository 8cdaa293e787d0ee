//! Stopping the jobs of a group, or withdrawing one of them.
//!
//! First one transaction marks all that have not ended, so that none of them is sent from then on.
//! Only then is anything that runs stopped, since an ending could otherwise start the next job.

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{STOP, Scope, Stop, StopArguments};
use crate::backends::cloudroom::message::TELL;
use crate::backends::cloudroom::{CloudroomSession, Code};
use crate::core::journal::RequestId;
use crate::core::view::{self, Render, View};
use crate::core::write::{Attempt, Request, Retry, WriteResult};
use crate::core::{Call, Error, Result, Write};
use crate::jobs::group::{self, store, unsent};
use crate::jobs::{GroupId, JobId, JobName, Jobs, Member, State, ThreadId, scheduler};
use crate::words;

/// The write that marks the jobs. Its repeat stops the same jobs, and none that were added since.
struct Mark {
    session: Arc<CloudroomSession>,
    id: Option<RequestId>,
    group: Option<GroupId>,
    scope: Scope,
}

#[derive(Serialize, Deserialize)]
struct Marked {
    group: GroupId,
    jobs: Vec<RequestId>,
}

#[derive(Serialize)]
pub struct GroupStopOutput {
    group: GroupId,
    /// They will never run.
    cancelled: Vec<JobName>,
    /// They were running, and may take a moment to end.
    stopped: Vec<JobName>,
    /// Nothing shows what became of them, so they may be running.
    unknown: Vec<JobName>,
}

/// What is to be done about one job, or has been.
enum Step {
    Cancelled,
    Interrupt(ThreadId),
    Unknown,
    AlreadyEnded,
}

struct Stopper<'a> {
    session: Arc<CloudroomSession>,
    call: &'a Call,
    id: &'a RequestId,
    scope: Scope,
}

pub(super) async fn stop(
    session: Arc<CloudroomSession>,
    call: &Call,
    id: Option<RequestId>,
    group: Option<GroupId>,
    scope: Scope,
) -> WriteResult<GroupStopOutput> {
    let marked =
        call.write(Mark { session: session.clone(), id, group, scope: scope.clone() }).await?;
    let stopper = Stopper { session, call, id: &marked.request_id, scope };
    let output = stopper.stop_all(&marked.output).await;
    let output = output.map_err(|error| error.with("request_id", &marked.request_id))?;
    Ok(marked.map(|_| output))
}

impl Mark {
    /// The group, and those of its jobs that are meant.
    async fn jobs(&self) -> Result<(GroupId, Vec<Member>)> {
        let (core, backend) = (self.session.server.core, &*self.session);
        match (&self.scope, &self.group) {
            (Scope::Request(request), named) => {
                let member = group::member_of(core, request).await?;
                let member =
                    member.filter(|it| named.as_ref().is_none_or(|group| *group == it.group));
                let rule =
                    "is not a job of the group. For a tell outside a group, give its thread_id too";
                let member = member.ok_or_else(|| Error::invalid("cancel_request", rule))?;
                member.check_visible(backend)?;
                Ok((member.group.clone(), vec![member]))
            }
            (_, Some(id)) => {
                let mut members = group::visible_members(core, backend, id).await?;
                members.retain(|member| !member.status().state.is_final());
                Ok((id.clone(), members))
            }
            (_, None) => Err(Error::invalid("thread_id", "is required")),
        }
    }
}

impl Write for Mark {
    const TOOL: &'static str = STOP;
    const RETRY: Retry = Retry::Never;

    type Output = Marked;

    fn request(&self) -> Request {
        let (id, server) = (self.id.clone(), self.session.server.name().to_owned());
        Request {
            id,
            server,
            target: None,
            arguments: json!({ "group": self.group, "scope": self.scope }),
        }
    }

    async fn perform(&self, attempt: &Attempt) -> Result<Marked> {
        let (group, members) = self.jobs().await?;
        // A withdrawal may yet be refused, and must then have changed nothing.
        let marks_them = match (&self.scope, members.first()) {
            (Scope::Request(_), Some(member)) if member.unsent.is_none() => {
                present_state(&self.session, member).await? == State::Unknown
            }
            _ => true,
        };
        let jobs: Vec<RequestId> = members.into_iter().map(|member| member.request_id).collect();
        let mark = move |db: &rusqlite::Connection, _: i64| {
            if marks_them {
                jobs.iter().try_for_each(|job| store::mark_stopped(db, job))?;
            }
            Ok(Marked { group, jobs })
        };
        let marked = attempt.apply::<Self>((), mark).await?;
        scheduler::wake(self.session.server.core, &marked.group);
        Ok(marked)
    }

    async fn replay(&self, _: &Marked, _: &Attempt) -> Result<()> {
        self.jobs().await.map(drop)
    }

    fn created(marked: &Marked) -> Option<String> {
        Some(marked.group.to_string())
    }
}

impl Stopper<'_> {
    async fn stop_all(&self, marked: &Marked) -> Result<GroupStopOutput> {
        let mut members = Vec::new();
        for id in &marked.jobs {
            members.push(group::existing_member(self.session.server.core, id).await?);
        }
        // A job whose sending hangs does not delay the stop of those that run.
        let (pending, sent): (Vec<_>, Vec<_>) = members.into_iter().partition(Member::is_pending);
        let (sent, pending) = tokio::join!(self.stop_each(&sent), self.stop_each(&pending));

        let (cancelled, stopped, unknown) = Default::default();
        let mut output =
            GroupStopOutput { group: marked.group.clone(), cancelled, stopped, unknown };
        let mut failures = Vec::new();
        for (name, step) in sent.into_iter().chain(pending) {
            match step {
                Ok(Step::Cancelled) => output.cancelled.push(name),
                Ok(Step::Interrupt(_)) => output.stopped.push(name),
                Ok(Step::Unknown) => output.unknown.push(name),
                Ok(Step::AlreadyEnded) => {}
                Err(error) => failures.push((name, error)),
            }
        }
        let (names, errors): (Vec<JobName>, Vec<Error>) = failures.into_iter().unzip();
        match errors.into_iter().next() {
            None => Ok(output),
            Some(error) if matches!(self.scope, Scope::Request(_)) => Err(error),
            Some(error) => {
                let summary =
                    format!("No more jobs will start, but these may still run: {}.", list(&names));
                let error = error.preface(&summary).with("not_stopped", names).unknown_if(true);
                Err(error.guide("Stop the group again, without a request_id."))
            }
        }
    }

    /// Queued messages are withdrawn first, since a stop would leave them in their thread's queue.
    async fn stop_each(&self, members: &[Member]) -> Vec<(JobName, Result<Step>)> {
        let steps = members.iter().map(|member| self.call.bounded(self.withdraw(member)));
        let mut steps = join_all(steps).await;
        let threads: HashSet<ThreadId> = steps
            .iter()
            .filter_map(|step| match step {
                Ok(Step::Interrupt(thread)) => Some(thread.clone()),
                _ => None,
            })
            .collect();
        let stops = threads.iter().map(|thread| self.send(thread, self.scope.clone(), thread));
        for (thread, outcome) in threads.iter().zip(join_all(stops).await) {
            let Err(error) = outcome else { continue };
            for step in &mut steps {
                if matches!(step, Ok(Step::Interrupt(own)) if own == thread) {
                    *step = Err(error.clone());
                }
            }
        }
        members.iter().map(|member| member.name.clone()).zip(steps).collect()
    }

    /// Keeps a job from running if it has not begun. Otherwise says what is left to do.
    async fn withdraw(&self, member: &Member) -> Result<Step> {
        let (session, core) = (&self.session, self.session.server.core);
        let member = unsent::until_settled(core, &member.request_id).await?;
        let (id, state) = (&member.request_id, present_state(session, &member).await?);
        let is_withdrawal = matches!(self.scope, Scope::Request(_));
        let thread = match (state, &member.thread_id) {
            (State::Cancelled, _) => return Ok(Step::Cancelled),
            (State::Unknown, _) => return Ok(Step::Unknown),
            (_, Some(thread)) if !state.is_final() => thread,
            _ if is_withdrawal => return Err(has_begun(state)),
            _ => return Ok(Step::AlreadyEnded),
        };
        if core.journal.get(id).await?.tool == TELL {
            match self.send(thread, Scope::Request(id.clone()), id).await {
                Err(error) if error.is(Code::NotQueued) => {}
                outcome => return outcome.map(|()| Step::Cancelled),
            }
        }
        if is_withdrawal { Err(has_begun(state)) } else { Ok(Step::Interrupt(thread.clone())) }
    }

    /// An ordinary stop, as a part of this one. `part` tells it from the other parts.
    async fn send(&self, thread: &ThreadId, scope: Scope, part: &str) -> Result<()> {
        let arguments = StopArguments { thread_id: thread.clone(), scope };
        let stop = Stop { session: self.session.clone(), id: None, arguments };
        let stopped = self.call.writer().child(self.id, part).write(stop).await;
        stopped.map(drop).map_err(|failure| failure.error)
    }
}

async fn present_state(session: &Arc<CloudroomSession>, member: &Member) -> Result<State> {
    let known = member.status().state;
    if member.thread_id.is_none() || known.is_final() {
        return Ok(known);
    }
    let jobs = Jobs::new(session.server.core, vec![session.clone()], session.settings.timeout);
    Ok(jobs.read(&JobId::Request(member.request_id.clone())).await?.status.state)
}

fn has_begun(state: State) -> Error {
    Error::new(Code::NotQueued, "That job is no longer waiting, so nothing was cancelled.")
        .with("state", state)
}

fn list(names: &[JobName]) -> String {
    names.iter().map(|name| &**name).collect::<Vec<_>>().join(", ")
}

impl Render for GroupStopOutput {
    fn view(&self) -> View {
        let names = |names: &[JobName]| (!names.is_empty()).then(|| view::prose(&list(names)));
        let count = view::count(self.cancelled.len() + self.stopped.len(), "job");
        View::new()
            .line(words![view::name(&self.group), ": ", count, " cancelled or stopped."])
            .field_if("Cancelled", names(&self.cancelled))
            .field_if("Stopped", names(&self.stopped))
            .field_if("Unknown, may be running", names(&self.unknown))
    }
}
