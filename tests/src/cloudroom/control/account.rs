//! The test's hand on the person's plan, sign-ins and credits.

use super::Cloudroom;
use crate::cloudroom::Plan;

impl Cloudroom {
    pub fn set_plan(&self, plan: Plan) {
        self.state().host.account.plan = Some(plan);
    }

    /// `account` is `codex`, `claude` or `cursor`. Each is `connected` at first.
    pub fn set_sign_in(&self, account: &str, state: &str) {
        self.state().host.account.sign_ins.insert(account.to_owned(), state.to_owned());
    }

    pub fn set_thread_credits(&self, thread_id: &str, credits: u64) {
        self.state().host.account.thread_credits.insert(thread_id.to_owned(), credits);
    }
}
