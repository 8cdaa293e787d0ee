//! The two halves of `roomd clean`: listing what roomd made in a clone, and removing what the
//! person agreed to.

use std::sync::Arc;

use futures::{StreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::steps;
use crate::backends::cloudroom::CloudroomSession;
use crate::backends::git::Repository;
use crate::backends::git::cleanup::{Inventory, Made, Obstacle};
use crate::core::view::{self, Line, Render, Tone, View};
use crate::core::write::{Attempt, Request, WriteResult, digest};
use crate::core::{Call, Caller, Result, Write};
use crate::words;

pub const LIST: &str = "checkout_list";
pub const ABOUT_LIST: &str = "List the worktrees and branches that roomd made in this clone.";
pub const REMOVE: &str = "checkout_remove";
pub const ABOUT_REMOVE: &str = "Remove worktrees and branches that checkout_list showed.";

const INSPECTIONS_AT_ONCE: usize = 4;

#[derive(Deserialize, JsonSchema)]
pub struct ListInput {
    /// Also mark for removal those in which work would be lost.
    #[serde(default)]
    force: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RemoveInput {
    /// The `key` of each. One that has changed since it was listed is kept.
    pub keys: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Checkouts {
    pub checkouts: Vec<Checkout>,
}

#[derive(Serialize, Deserialize)]
pub struct Checkout {
    pub thread_id: String,
    /// `None` if only branches are left.
    path: Option<String>,
    branches: Vec<Branch>,
    pub action: Action,
    /// Why it is kept, or what removing it loses.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    /// Stands for the checkout in exactly this state.
    pub key: String,
}

#[derive(Serialize, Deserialize)]
struct Branch {
    name: String,
    commit: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Remove,
    Keep,
    Removed,
    Failed,
}

pub async fn list(_: Arc<CloudroomSession>, call: Call, input: ListInput) -> Result<Checkouts> {
    let mut repository = Repository::of(&call.caller).await?;
    repository.git.read_config().await?;
    let inventory = Inventory::take(&repository).await?;
    let mut inspections = Vec::new();
    for (thread, made) in &inventory.by_thread {
        inspections.push(Checkout::inspect(&inventory, thread, made, input.force));
    }
    let checkouts = stream::iter(inspections).buffered(INSPECTIONS_AT_ONCE).collect().await;
    Ok(Checkouts { checkouts })
}

pub async fn remove(
    _: Arc<CloudroomSession>,
    call: Call,
    input: RemoveInput,
) -> WriteResult<Checkouts> {
    let call = super::with_callers_timeout(call);
    call.write(Remove { caller: call.caller.clone(), input }).await
}

struct Remove {
    caller: Arc<Caller>,
    input: RemoveInput,
}

impl Write for Remove {
    const TOOL: &'static str = REMOVE;
    const REPLAYS: bool = false;

    type Output = Checkouts;

    fn request(&self) -> Request {
        Request { id: None, server: "git".into(), target: None, arguments: json!(self.input) }
    }

    async fn perform(&self, attempt: &Attempt) -> Result<Checkouts> {
        let mut repository = Repository::of(&self.caller).await?;
        let _lock = steps::lock(&mut repository, attempt).await?;
        let inventory = Inventory::take(&repository).await?;
        attempt.prepare(async { Ok(self.remove_from(&inventory).await) }).await
    }
}

impl Remove {
    async fn remove_from(&self, inventory: &Inventory<'_>) -> Checkouts {
        let mut checkouts = Vec::new();
        for key in &self.input.keys {
            let thread = key.split_once(':').map_or(&**key, |(thread, _)| thread);
            let Some(made) = inventory.by_thread.get(thread) else { continue };
            // The key covers the reason, so the person has agreed to any loss that is found now.
            let mut checkout = Checkout::inspect(inventory, thread, made, true).await;
            if checkout.key != *key {
                let reason = "has changed since it was listed".to_owned();
                (checkout.action, checkout.reason) = (Action::Failed, Some(reason));
            } else if checkout.action == Action::Remove {
                checkout.action = Action::Removed;
                if let Err(error) = inventory.remove(made).await {
                    (checkout.action, checkout.reason) = (Action::Failed, Some(error.to_string()));
                }
            }
            checkouts.push(checkout);
        }
        Checkouts { checkouts }
    }
}

impl Checkout {
    async fn inspect(inventory: &Inventory<'_>, thread: &str, made: &Made, force: bool) -> Self {
        let (action, reason) = match inventory.obstacle(made).await {
            Ok(None) => (Action::Remove, None),
            Ok(Some(Obstacle::WouldLose(why))) if force => (Action::Remove, Some(why)),
            Ok(Some(Obstacle::WouldLose(why) | Obstacle::InUse(why))) => (Action::Keep, Some(why)),
            Err(error) => (Action::Keep, Some(format!("cannot be inspected: {error}"))),
        };
        let path = made.worktree.as_ref().map(|tree| tree.path.to_string_lossy().into_owned());
        let branches = made.branches.iter();
        let branches: Vec<Branch> = branches
            .map(|one| Branch { name: one.name.clone(), commit: one.commit.clone() })
            .collect();
        let key = format!("{thread}:{:.16}", digest(json!([path, branches, reason]).to_string()));
        Self { thread_id: thread.to_owned(), path, branches, action, reason, key }
    }

    fn describe(&self) -> Line {
        let action = match self.action {
            Action::Remove => view::toned(Tone::Attention, "Remove"),
            Action::Keep => view::toned(Tone::Quiet, "Keep"),
            Action::Removed => view::toned(Tone::Good, "Removed"),
            Action::Failed => view::toned(Tone::Bad, "Not removed"),
        };
        let mut line =
            words![action, " ", view::name(self.path.as_ref().unwrap_or(&self.thread_id))];
        for Branch { name, commit } in &self.branches {
            let commit = view::name(&format!("{commit:.12}"));
            line.0.extend(words![", branch ", view::name(name), " at ", commit].0);
        }
        if let Some(reason) = &self.reason {
            line.0.extend(words![": ", view::prose(reason)].0);
        }
        line
    }
}

impl Render for Checkouts {
    fn view(&self) -> View {
        if self.checkouts.is_empty() {
            return View::new().line("This clone has no worktree or branch that roomd made.");
        }
        View::new().list(self.checkouts.iter().map(Checkout::describe))
    }
}
