//! Giving sandboxes real repositories, and reaching into them.

use std::path::Path;

use super::{CloudThread, Cloudroom};
use crate::cloudroom::{Attachment, Checkout, GitReads, Workspace};

impl Cloudroom {
    /// From now on, a new thread on the GitHub repository `repo` works in a clone of `origin`.
    pub fn add_origin(&self, repo: &str, origin: &Path) {
        self.state().host.origins.push((repo.to_owned(), origin.to_owned()));
    }

    /// Runs `work` with the checkout and the prompt whenever a turn completes in a real checkout.
    /// It must not call the simulator.
    pub fn set_work(&self, work: impl Fn(&Checkout, &str) + Send + 'static) {
        self.state().host.script.work = Some(Box::new(work));
    }
}

impl Cloudroom {
    /// From now on the remote agent runs the commands in its prompt: see [`Checkout::follow`].
    pub fn follow_instructions(&self) {
        self.set_work(|checkout, prompt| {
            if let Some(run) = checkout.follow(prompt).filter(|run| !run.status.success()) {
                println!("the remote agent's commands failed: {run:?}");
            }
        });
    }

    /// Every file that was uploaded, in that order.
    pub fn uploads(&self) -> Vec<Attachment> {
        self.state().host.record.uploads.clone()
    }
}

impl CloudThread {
    /// The real checkout, which a started thread has after [`Cloudroom::add_origin`].
    #[track_caller]
    pub fn checkout(&self) -> Checkout {
        self.read(|thread| thread.checkout.clone()).expect("a started thread with an origin")
    }

    /// Replaces the checkout with a mere report of one.
    pub fn set_workspace(&self, workspace: Workspace) {
        self.change(|agent| {
            agent.thread.workspace = Some(workspace);
            agent.thread.checkout = None;
        });
    }

    pub fn set_git_reads(&self, reads: GitReads) {
        self.change(|agent| agent.thread.git_reads = reads);
    }
}
