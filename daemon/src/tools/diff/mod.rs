//! `thread_diff`: a thread's changed files and their patches, straight from its sandbox.

mod group;
mod paging;
mod selection;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::group::GroupDiff;
use self::paging::{KeptDiffs, Key, Offset, PagedDiff};
pub use self::selection::Selection;
use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::names::ThreadId;
use crate::backends::cloudroom::work::{ChangedFile, Diffstat};
use crate::core::clock::Millis;
use crate::core::view::{self, RESULT_BYTES, Render, Tone, View};
use crate::core::{Call, Error, Result};
use crate::jobs::{GroupId, git};
use crate::tools::files;
use crate::words;

pub const ABOUT: &str =
    "Show a thread's changed files and patches, uncommitted ones too. Needs no push or clone.";

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    thread_id: Option<ThreadId>,
    /// Instead, compare up to 6 threads.
    group: Option<GroupId>,
    /// Only these files or folders.
    #[schemars(length(max = 50))]
    paths: Option<Vec<String>>,
    /// The last result's next_offset.
    offset: Option<usize>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Output {
    Thread(Box<Diff>),
    Group(GroupDiff),
}

#[derive(Serialize, Deserialize)]
pub struct Diff {
    thread_id: ThreadId,
    next_offset: Option<usize>,
    /// Whether the sandbox has changed since the first page.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    changed_since_first_page: bool,
    /// Whether the sandbox is asleep or out of reach, so that these are remembered values.
    stale: bool,
    read_at: Option<Millis>,
    branch: Option<String>,
    head: Option<String>,
    base: String,
    has_uncommitted: bool,
    /// On the first page only.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    includes_local_changes: bool,
    diffstat: Diffstat,
    /// Whether more files changed than Cloudroom lists.
    truncated: bool,
    /// On the first page only.
    files: Vec<ChangedFile>,
    files_omitted: usize,
    pub patch: String,
}

pub async fn diff(session: Arc<CloudroomSession>, call: Call, input: Input) -> Result<Output> {
    let Input { thread_id, group, paths, offset } = input;
    let selection = Selection::new(paths);
    // The person's terminal takes all of it at once.
    let page_bytes = if call.caller.is_person() { usize::MAX } else { RESULT_BYTES };
    match (thread_id, group, offset) {
        (Some(thread), None, offset) => {
            let page = read_page(&session, thread, selection, offset, page_bytes).await?;
            Ok(Output::Thread(Box::new(page)))
        }
        (None, Some(group), None) => {
            Ok(Output::Group(GroupDiff::read(&session, &group, selection, page_bytes).await?))
        }
        (None, Some(_), Some(_)) => {
            Err(Error::invalid("offset", "goes with the thread_id that it was given for"))
        }
        (Some(_), Some(_), _) => Err(Error::invalid("group", "cannot be given with thread_id")),
        (None, None, _) => Err(Error::invalid("thread_id", "is required, unless group is given")),
    }
}

async fn read_page(
    session: &Arc<CloudroomSession>,
    thread_id: ThreadId,
    selection: Selection,
    offset: Option<usize>,
    page_bytes: usize,
) -> Result<Diff> {
    let details = session.inspect_checkout(&thread_id).await?;
    let (offset, kept) = (Offset(offset.unwrap_or(0)), session.server.core.shared::<KeptDiffs>());
    let server = session.server.name().to_owned();
    let key = Key { server, thread: thread_id.clone(), selection };
    let (changed, mut paged) = match kept.take(&key, offset) {
        Some(paged) => (paged.has_changed(session).await?, paged),
        None => (false, PagedDiff::begin(session, key, details.is_awake()).await?),
    };

    let wanted = paged.files();
    let listed = if offset.is_start() { wanted.as_slice() } else { &[] };
    // The list of files may take a third of the first page.
    let files = first_files(listed, page_bytes / 3);
    let includes_local_changes =
        offset.is_start() && files::was_sent_changes(session, &thread_id).await?;
    let mut diff = Diff {
        thread_id,
        next_offset: None,
        changed_since_first_page: changed,
        includes_local_changes,
        stale: paged.stale,
        read_at: paged.read_at,
        branch: paged.work.branch.clone(),
        head: paged.work.head.clone(),
        base: paged.work.base.clone(),
        has_uncommitted: paged.work.uncommitted.is_some(),
        diffstat: wanted.iter().map(|file| (file.additions, file.deletions)).collect(),
        truncated: paged.listed.truncated,
        files_omitted: listed.len() - files.len(),
        files,
        patch: String::new(),
    };

    let budget =
        page_bytes.saturating_sub(json!(diff).to_string().len().max(diff.view().markdown().len()));
    paged.fetch_past(session, offset.position().saturating_add(budget)).await?;
    let page = view::page(&paged.text, offset.position(), budget);
    let Some((page, end)) = page.filter(|_| offset.is_in(&paged.text)) else {
        let rule = "is not a position in this diff, which may have changed; leave it out";
        return Err(Error::invalid("offset", rule));
    };
    diff.patch = page.to_owned();
    if let Some(end) = end {
        diff.next_offset = Some(Offset::after(&paged.text[..end]).0);
        kept.keep(paged);
    }
    Ok(diff)
}

fn first_files(files: &[&ChangedFile], budget: usize) -> Vec<ChangedFile> {
    let mut spent = 0;
    let fits = |file: &&&ChangedFile| {
        spent += view::weight(file);
        spent <= budget
    };
    files.iter().take_while(fits).map(|file| (*file).clone()).collect()
}

impl Render for Output {
    fn view(&self) -> View {
        match self {
            Self::Thread(diff) => diff.view(),
            Self::Group(diffs) => diffs.view(),
        }
    }
}

impl Render for Diff {
    fn view(&self) -> View {
        let more = self
            .next_offset
            .map(|offset| words!["For more, pass offset ", view::number(offset), "."]);
        let view = self.summary();
        let view = if self.patch.is_empty() { view } else { view.fence(&self.patch) };
        view.hidden_in(&self.patch).line_if(more)
    }
}

impl Diff {
    /// All that comes before the patch.
    pub fn summary(&self) -> View {
        let row = |file: &ChangedFile| {
            let path = match &file.previous_path {
                Some(previous) => words![view::name(previous), " → ", view::name(&file.path)],
                None => words![view::name(&file.path)],
            };
            let lines =
                words!["+", view::number(file.additions), " -", view::number(file.deletions)];
            [view::text(&file.change).into(), lines, path]
        };
        let attention = |holds: bool, words| holds.then(|| view::toned(Tone::Attention, words));
        let omitted = (self.files_omitted > 0).then(|| {
            words![
                view::count(self.files_omitted, "more file"),
                " changed. `paths` narrows the list."
            ]
        });
        let nothing = "Nothing differs from the base branch. If the agent's work was pushed to that \
            branch itself, as Cloudroom's RepoSync does, a checkout finds it.";
        let changed = "The diff has changed since its first page. These pages go on with the files \
            that it listed. Leave offset out to start again.";

        View::new()
            .line(words![
                "Changes of ",
                view::name(&self.thread_id),
                " since ",
                view::name(&self.base)
            ])
            .field_if("Branch", self.branch.as_deref().map(view::name))
            .field_if("Head", self.head.as_deref().map(view::name))
            .field("Changes", self.diffstat.line())
            .field_if("Uncommitted", self.has_uncommitted.then_some("some of it"))
            .field("Read", git::read_at(self.read_at))
            .line_if(self.includes_local_changes.then_some(
                "This includes the local changes that were sent. A checkout says how to get only the agent's part.",
            ))
            .line_if(attention(
                self.stale,
                "The sandbox is not awake, so these are remembered values.",
            ))
            .line_if(attention(self.changed_since_first_page, changed))
            .line_if(attention(self.truncated, "More files changed than Cloudroom lists."))
            .line_if((self.diffstat.files == 0).then_some(nothing))
            .table(["Change", "Lines", "File"], self.files.iter().map(row))
            .line_if(omitted)
    }
}
