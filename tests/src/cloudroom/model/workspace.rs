//! What a sandbox has checked out, and how Cloudroom's reads of it go.

use super::agent::Agent;
use super::checkout::Checkout;
use super::ids;
use super::project::PERSONAL;

/// A checkout that exists only as a report: clean, and level with its default branch. It costs
/// nothing, and can report what git never would. A repository with an origin has a [`Checkout`].
#[derive(Clone, Debug)]
pub struct Workspace {
    /// `None` for a detached head.
    pub branch: Option<String>,
    /// `None` if the folder is no repository, as in Personal.
    pub head: Option<String>,
    pub default_branch: String,
}

/// What happens when Cloudroom runs git in a sandbox that is awake.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GitReads {
    #[default]
    Succeed,
    /// Cloudroom then repeats its last answer to the same request, as for a sleeping sandbox.
    Fail,
    /// Git runs once for each request, so that a benchmark does not measure the simulator.
    Once,
}

impl Workspace {
    /// `branch` at `head`, in a repository whose default branch is `main`.
    pub fn new(branch: &str, head: &str) -> Self {
        Workspace {
            branch: Some(branch.to_owned()),
            head: Some(head.to_owned()),
            default_branch: "main".to_owned(),
        }
    }
}

impl Agent<'_> {
    /// Gives a starting sandbox its code, on a branch of its own.
    pub fn check_out(&mut self) {
        let thread = &mut *self.thread;
        if thread.workspace.is_some() {
            return;
        }
        let prefix = if self.host.is_newer() { "room" } else { "cloudroom" };
        let branch = format!("{prefix}/task-{}", &thread.id[thread.id.len() - 4..]);
        if let Some(source) = thread.source_checkout.take() {
            thread.checkout = Some(source.fork(&branch));
        } else if let Some(origin) = &thread.origin {
            let base = thread.base_branch.as_deref();
            thread.checkout = Some(Checkout::clone_of(origin, base, &branch));
        } else {
            let mut workspace = Workspace::new(&branch, &ids::hex_digest(&thread.id)[..40]);
            if thread.project_id == PERSONAL {
                (workspace.branch, workspace.head) = (None, None);
            }
            thread.workspace = Some(workspace);
        }
    }

    /// Does to the checkout what the script says that a turn does.
    pub fn work_on(&self, prompt: &str) {
        if let (Some(work), Some(checkout)) = (&self.host.script.work, &self.thread.checkout) {
            work(checkout, prompt);
        }
    }
}
