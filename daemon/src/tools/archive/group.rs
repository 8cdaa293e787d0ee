//! The threads of a group, archived ones too.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::backends::cloudroom::CloudroomSession;
use crate::core::view::{self, Render, View};
use crate::core::{Call, Result};
use crate::jobs::{GroupId, JobName, ThreadId, group};

pub const ABOUT: &str = "List the threads that a group's jobs have run in.";

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    group: GroupId,
}

#[derive(Serialize, Deserialize)]
pub struct GroupThreads {
    pub threads: Vec<GroupThread>,
}

#[derive(Serialize, Deserialize)]
pub struct GroupThread {
    pub thread_id: ThreadId,
    /// Those that have run in it.
    pub jobs: Vec<JobName>,
}

pub async fn threads(
    session: Arc<CloudroomSession>,
    _: Call,
    input: Input,
) -> Result<GroupThreads> {
    Ok(GroupThreads { threads: threads_of(&session, &input.group).await? })
}

pub async fn threads_of(session: &CloudroomSession, id: &GroupId) -> Result<Vec<GroupThread>> {
    let members = group::visible_members(session.server.core, session, id).await?;
    let mut threads: Vec<GroupThread> = Vec::new();
    for member in members {
        let Some(thread_id) = member.thread_id else { continue };
        match threads.iter_mut().find(|known| known.thread_id == thread_id) {
            Some(known) => known.jobs.push(member.name),
            None => threads.push(GroupThread { thread_id, jobs: vec![member.name] }),
        }
    }
    Ok(threads)
}

impl Render for GroupThreads {
    fn view(&self) -> View {
        View::new().list(self.threads.iter().map(|thread| view::name(&thread.thread_id)))
    }
}
