//! What the person is asked before a checkout, and what the caller is told after it.

use serde::{Deserialize, Serialize};

use super::sandbox::Tell;
use super::steps::Inspected;
use crate::backends::cloudroom::work::Diffstat;
use crate::backends::git::missing::Missing;
use crate::backends::git::risk_scan::Risk;
use crate::core::consent::Question;
use crate::core::view::{self, Render, Tone, View};
use crate::tools::files::SnapshotCheck;
use crate::words;

const PATH_CHARS: usize = 120;
const UNPULLED: &str = "Commits of the default branch that you have not pulled count too, since an \
    agent may have pushed them.";
pub const RISKS_IN_QUESTION: usize = 200;
pub const PATHS_IN_RESULT: usize = 20;
pub const BUILD_FILES: &str = "Changed build files, which run when you build:";

#[derive(Serialize, Deserialize)]
pub struct Output {
    pub thread_id: String,
    pub path: String,
    pub branch: String,
    pub commit: String,
    /// Whether the commit is roomd's own, made of work that only the sandbox has.
    #[serde(default)]
    pub unpushed: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The base branch, if the commit was found there and not on the thread's own branch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub found_on: Option<String>,
    pub reused: bool,
    /// Where the worktree was before it was updated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_commit: Option<String>,
    /// The branch that keeps `previous_commit`, if this commit lacks some of its work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_branch: Option<String>,
    pub diffstat: Diffstat,
    /// Whether the pushed branch has commits on top of the sandbox's.
    pub ahead_of_sandbox: bool,
    /// Whether the sandbox is not awake, so that Cloudroom's record of it may be out of date.
    pub stale: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread_tell: Option<Tell>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<Missing>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local_changes: Option<SnapshotCheck>,
    pub build_files: Vec<String>,
    pub build_files_omitted: usize,
}

impl Render for Output {
    fn view(&self) -> View {
        let done = match (&self.previous_commit, self.reused) {
            (Some(_), _) => "Updated",
            (None, true) => "Already checked out",
            (None, false) => "Checked out",
        };
        let warning = self.warning.as_deref().map(view::prose);
        let warning =
            warning.map(|text| words![view::toned(Tone::Attention, "Incomplete:"), " ", text]);
        let ahead = "The pushed branch has commits on top of what the sandbox was last seen with.";
        let unpushed =
            "Not all of the work was pushed, so roomd made one local commit of the rest.";
        let stale = "The sandbox is not awake, so it may hold work that Cloudroom has not seen.";
        let found_on = self.found_on.as_deref().map(|base| {
            words![
                "The sandbox's commit is on ",
                view::name(base),
                " already: RepoSync or a merge put it there, or the thread has committed nothing."
            ]
        });
        let has_build_files = !self.build_files.is_empty();
        View::new()
            .line(words![view::toned(Tone::Good, done), ": ", view::name(&self.thread_id)])
            .line_if(warning)
            .line_if(self.unpushed.then_some(unpushed))
            .list(self.notes.iter().map(|note| view::prose(note)))
            .line_if(self.local_changes.as_ref().map(SnapshotCheck::line))
            .line_if(found_on)
            .line_if(self.ahead_of_sandbox.then_some(ahead))
            .line_if(self.stale.then_some(stale))
            .then(missing_view(&self.missing))
            .line_if(has_build_files.then_some(BUILD_FILES))
            .list(self.build_files.iter().map(|path| view::name(path)))
            .line_if(view::more(self.build_files_omitted))
            .field("Path", view::name(&self.path))
            .field("Branch", view::name(&self.branch))
            .field("Commit", view::name(&self.commit))
            .field_if("Was at", self.previous_commit.as_deref().map(view::name))
            .field("Changes", self.diffstat.line())
            .field_if("Next", self.thread_tell.as_ref().map(|tell| view::prose(&tell.advice())))
    }
}

pub fn missing_view<'a>(missing: impl IntoIterator<Item = &'a Missing>) -> View {
    let advice = |Missing { what, command }: &Missing| {
        words![view::prose(what), ". In the worktree, run ", view::name(command)]
    };
    missing.into_iter().map(advice).fold(View::new(), View::line)
}

pub fn question(work: &Inspected) -> Question {
    let view = View::new().heading("Check out a branch that can run code or steer an agent?");
    Question::new(view.then(risks_view(work, RISKS_IN_QUESTION)), "Check out this commit")
}

/// Names at most `limit` of the risky paths, and the commit that they are in.
pub fn risks_view(work: &Inspected, limit: usize) -> View {
    let (source, risks) = (work.source(), &work.scan.risks);
    let shown = sample(risks, limit);
    let item = |risk: &Risk| words![view::name(&risk.path), " (", risk.kind.words(), ")"];
    View::new()
        .line(words![
            "Agents, editors, shells or git may act on ",
            view::count(risks.len(), "path"),
            " in it as soon as you open the folder:"
        ])
        .list(shown.iter().map(item))
        .line_if(view::more(risks.len() - shown.len()))
        .line_if(work.scan.includes_unpulled.then_some(UNPULLED))
        .field("Repository", view::name(&work.sandbox.repo))
        .field("Thread", view::name(source.thread))
        .field("Branch", view::name(source.branch))
        .field("Commit", view::name(source.commit))
        .field("Into", view::name(&work.plan.path.to_string_lossy()))
        .field("To read it", diff_command(work))
}

fn diff_command(work: &Inspected) -> view::Span {
    view::name(&format!("git diff {:.12} {}", work.scan.base, work.source().commit))
}

/// At most `limit` risks, taken from each kind in turn, so that many of one kind hide no other.
pub fn sample(risks: &[Risk], limit: usize) -> Vec<Risk> {
    let kinds = risks.chunk_by(|one, next| one.kind == next.kind);
    let mut ranked: Vec<_> = kinds.flat_map(|kind| kind.iter().enumerate()).collect();
    ranked.sort();
    ranked.truncate(limit);
    ranked.sort_by_key(|(_, risk)| *risk);
    ranked.iter().map(|(_, risk)| Risk { kind: risk.kind, path: legible(&risk.path) }).collect()
}

/// In plain ASCII, so that a look-alike letter shows. A long path keeps both of its ends.
pub fn legible(path: &str) -> String {
    let path = path.escape_default().to_string();
    if path.len() > PATH_CHARS {
        format!("{}…{}", &path[..PATH_CHARS / 2], &path[path.len() - PATH_CHARS / 2..])
    } else {
        path
    }
}
