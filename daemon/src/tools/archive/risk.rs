//! Whether archiving a thread could lose work. Cloudroom stops the sandbox even in mid-turn, and
//! may keep no backup of its disk. It checks neither.

use std::collections::{HashMap, HashSet};

use crate::backends::cloudroom::model::{Event, SKIPPED_EVENT, ThreadDetails};
use crate::backends::cloudroom::names::ThreadId;
use crate::backends::cloudroom::{CloudroomSession, Code, ProjectRef};
use crate::core::{Caller, Result};
use crate::jobs::{Member, State, group};
use crate::tools::checkout::saved::why_unsaved;
use crate::tools::jobs::tool_use;

const BUSY: &str = "It is still at work, or has work waiting. Wait for it, or stop it.";
const NOT_CLOUD: &str = "It runs on this machine, where roomd cannot check its work.";
const NO_REPOSITORY: &str = "It has no repository, and its agent may have written files.";

/// What Cloudroom says of one thread now.
pub struct Inspection {
    pub details: ThreadDetails,
    home: ProjectRef,
    /// Of its newest job.
    pub state: State,
}

/// Judges any number of threads, with one reading of the open groups.
pub struct RiskCheck<'a> {
    session: &'a CloudroomSession,
    caller: &'a Caller,
    /// For each thread, a job that has not been sent and will fork it or follow up on it.
    waiting_jobs: HashMap<ThreadId, Member>,
}

impl Inspection {
    pub async fn of(session: &CloudroomSession, id: &ThreadId) -> Result<Self> {
        let (details, home) = session.inspect(id).await?;
        let (_, newest) = session.open_fresh(id).await?.find(&*session.transport, None).await?;
        Ok(Self { details, home, state: newest.status.state })
    }
}

impl<'a> RiskCheck<'a> {
    pub async fn new(session: &'a CloudroomSession, caller: &'a Caller) -> Result<Self> {
        let (core, mut waiting_jobs) = (session.server.core, HashMap::new());
        for group in group::open_ids(core).await? {
            for job in group::members(core, &group).await?.into_iter().filter(Member::is_pending) {
                if let Some(thread) = job.source_thread(core).await? {
                    waiting_jobs.entry(thread).or_insert(job);
                }
            }
        }
        Ok(Self { session, caller, waiting_jobs })
    }

    /// The reason, if there is one. Cloudroom archives a thread's children and side chats with it,
    /// and theirs, so they count.
    pub async fn of_family(&self, root: &Inspection) -> Result<Option<String>> {
        if let Some(reason) = self.of_thread(root).await? {
            return Ok(Some(reason));
        }
        let root = &root.details.thread.id;
        let (mut unchecked, mut seen) =
            (self.relatives(root).await?, HashSet::from([root.clone()]));
        while let Some((relation, id)) = unchecked.pop() {
            if !seen.insert(id.clone()) {
                continue;
            }
            let reason = match Inspection::of(self.session, &id).await {
                Ok(relative) => self.of_thread(&relative).await?,
                Err(error) if error.is(Code::CloudOnly) => Some(NOT_CLOUD.to_owned()),
                Err(error) => return Err(error),
            };
            if let Some(reason) = reason {
                return Ok(Some(format!("Its {relation} {id} would go with it. {reason}")));
            }
            unchecked.extend(self.relatives(&id).await?);
        }
        Ok(None)
    }

    async fn relatives(&self, id: &ThreadId) -> Result<Vec<(&'static str, ThreadId)>> {
        let transport = &*self.session.transport;
        let (children, side_chats) =
            tokio::try_join!(transport.children(id), transport.side_chats(id))?;
        let mut relatives = Vec::from_iter(children.into_iter().map(|child| ("child", child.id)));
        relatives.extend(side_chats.into_iter().map(|id| ("side chat", id)));
        Ok(relatives)
    }

    async fn of_thread(&self, thread: &Inspection) -> Result<Option<String>> {
        let Inspection { details, home, state } = thread;
        let id = &details.thread.id;
        if is_busy(details, *state) {
            return Ok(Some(BUSY.to_owned()));
        }
        if let Some(Member { name, group, .. }) = self.waiting_jobs.get(id) {
            return Ok(Some(format!("The job {name} of {group} is still to go on from it.")));
        }
        if details.cloud.failed_start == Some(true) {
            return Ok(None);
        }
        let why = match &home.github_repo {
            Some(repo) => {
                why_unsaved(self.session, self.caller, id, repo, details.is_awake()).await?
            }
            None => self.may_have_written_files(id).await?.then(|| NO_REPOSITORY.to_owned()),
        };
        Ok(why.map(|why| format!("Its work may be only in its sandbox. {why}")))
    }

    /// Cloudroom lists no files outside a repository, so this goes by the agent's tool calls.
    async fn may_have_written_files(&self, id: &ThreadId) -> Result<bool> {
        let (transport, mut seq) = (&*self.session.transport, 0);
        let may_write =
            |event: &Event| event.is(SKIPPED_EVENT) || tool_use::may_write(&event.data["item"]);
        loop {
            let page = transport.events_after(id, seq, None).await?;
            if page.events.iter().any(may_write) {
                return Ok(true);
            }
            match page.events.last() {
                Some(last) if page.is_full => seq = last.seq.into(),
                _ => return Ok(false),
            }
        }
    }
}

fn is_busy(details: &ThreadDetails, newest_job: State) -> bool {
    let thread = &details.thread;
    let may_go_on = !newest_job.is_final() && newest_job != State::Unknown;
    may_go_on
        || !thread.is_at_rest()
        || details.has_undelivered()
        || thread.queued_message_count.is_some_and(|count| count > 0)
        || thread.background_count().is_some_and(|count| count > 0)
}
