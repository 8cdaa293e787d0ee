//! The person's account: their plan, their credits and their sign-ins.

use std::collections::HashMap;

#[derive(Default)]
pub struct Account {
    /// `None` until Cloudroom has heard from its website.
    pub plan: Option<Plan>,
    /// The state of `codex`, `claude` and `cursor`, where it is not `connected`.
    pub sign_ins: HashMap<String, String>,
    /// By thread id. The website knows nothing of other threads yet.
    pub thread_credits: HashMap<String, u64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub name: &'static str,
    /// The credits used in 30 days, which may be more than the limit.
    pub used: f64,
    pub limit: f64,
    /// Bought credits that are left.
    pub extra: f64,
}
