//! The threads of a group, archived ones too.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::backends::cloudroom::CloudroomSession;
use crate::core::view::{self, Render, View};
use crate::core::{Call, Result};
use crate::jobs::{GroupId, ThreadId, group};

pub const ABOUT: &str = "List the threads that a group's jobs have run in.";

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    group: GroupId,
}

#[derive(Serialize, Deserialize)]
pub struct GroupThreads {
    pub thread_ids: Vec<ThreadId>,
}

pub async fn threads(
    session: Arc<CloudroomSession>,
    _: Call,
    input: Input,
) -> Result<GroupThreads> {
    let members = group::visible_members(session.server.core, &*session, &input.group).await?;
    Ok(GroupThreads { thread_ids: members.into_iter().filter_map(|job| job.thread_id).collect() })
}

impl Render for GroupThreads {
    fn view(&self) -> View {
        View::new().list(self.thread_ids.iter().map(|id| view::name(id)))
    }
}
