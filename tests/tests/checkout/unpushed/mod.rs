//! Work that only the sandbox has, brought back as one local commit.

mod again;
mod asleep;
mod kinds;
mod random;
mod random_changes;
mod refusals;
mod saved;

use roomd_tests::Reply;
use serde_json::Value;

use crate::{Scene, assert_code};

impl Scene {
    /// Says yes if consent is needed.
    fn checkout_anyway(&self) -> Reply {
        let reply = self.checkout();
        if reply.is_error() && reply.error()["code"] == "needs_confirmation" {
            return self.checkout_with_yes().1;
        }
        reply
    }

    /// Checks out, and asserts that the worktree has exactly the sandbox's files.
    #[track_caller]
    fn assert_comes_back(&self) -> Value {
        let result = self.checkout_anyway().ok();
        assert_eq!(result["unpushed"], true, "{result:#}");
        assert_eq!(self.git_there(&["rev-parse", "HEAD^{tree}"]), self.thread.checkout().tree());
        assert_eq!(self.git_there(&["status", "--porcelain"]), "");
        result
    }

    /// For a branch that was never pushed.
    #[track_caller]
    fn assert_refused(&self, reason: &str) {
        let error = assert_code(&self.checkout(), "branch_not_pushed");
        assert!(error["message"].as_str().unwrap().contains(reason), "{error:#}");
        assert!(error["thread_tell"]["prompt"].as_str().unwrap().contains("git push"));
        self.assert_nothing_made();
    }
}
