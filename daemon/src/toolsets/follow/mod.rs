//! The `follow` toolset: waiting for work, finding it again, and bringing it back.

mod checkout;
mod diff;
mod list;
mod report;
mod wait;
mod watch;

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;

use super::cloudroom::Room;
use crate::core::settings::{BadSetting, Variable};
use crate::core::toolset::Offer;
use crate::core::{Caller, Effect, Tool, Toolset};

pub struct Follow;

static TOOLS: LazyLock<Vec<Tool<Room>>> = LazyLock::new(|| {
    vec![
        Tool::new("thread_wait", Effect::Wait, wait::ABOUT, wait::wait),
        Tool::new("thread_list", Effect::Read, list::ABOUT, list::list),
        Tool::new("thread_diff", Effect::Read, diff::ABOUT, diff::diff),
        Tool::new(checkout::CHECKOUT, Effect::Write, checkout::ABOUT, checkout::checkout),
    ]
});

#[async_trait]
impl Toolset for Follow {
    fn name(&self) -> &'static str {
        "follow"
    }

    fn on_by_default(&self) -> bool {
        true
    }

    /// It reads those of `threads`.
    fn variables(&self) -> &'static [Variable] {
        &[]
    }

    fn connect(&self, caller: &Arc<Caller>) -> Result<Offer, BadSetting> {
        let instructions = "Follow jobs with one thread_wait on all their request_ids, not by polling. \
            Only completion_verified proves that one finished. thread_list finds earlier work.";
        Ok(Offer::new(Room::connect(caller)?, &*TOOLS, instructions))
    }
}
