//! `thread_diff`: a thread's changed files and their patches, straight from its sandbox.

mod paging;
mod selection;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::paging::{KeptDiffs, Key, Offset, PagedDiff};
pub use self::selection::Selection;
use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::names::ThreadId;
use crate::backends::cloudroom::work::{ChangedFile, Diffstat};
use crate::core::clock::Millis;
use crate::core::view::{self, RESULT_BYTES, Render, Tone, View};
use crate::core::{Call, Error, Result};
use crate::jobs::git;
use crate::words;

pub const ABOUT: &str =
    "Show a thread's changed files and patches, uncommitted ones too. Needs no push or clone.";

/// The share of the first page that the list of files may take.
const LIST_BYTES: usize = RESULT_BYTES / 3;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    thread_id: ThreadId,
    /// Only these files or folders.
    #[schemars(length(max = 50))]
    paths: Option<Vec<String>>,
    /// The last result's next_offset.
    offset: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct Diff {
    thread_id: ThreadId,
    next_offset: Option<usize>,
    /// Whether the sandbox has changed since the first page.
    #[serde(default)]
    changed: bool,
    /// Whether the sandbox is asleep or out of reach, so that these are remembered values.
    stale: bool,
    read_at: Option<Millis>,
    branch: Option<String>,
    head: Option<String>,
    base: String,
    has_uncommitted: bool,
    diffstat: Diffstat,
    /// Whether more files changed than Cloudroom lists.
    truncated: bool,
    /// On the first page only.
    files: Vec<ChangedFile>,
    files_omitted: usize,
    pub patch: String,
}

pub async fn diff(session: Arc<CloudroomSession>, call: Call, input: Input) -> Result<Diff> {
    let Input { thread_id, paths, offset } = input;
    let details = session.inspect_checkout(&thread_id).await?;
    let (offset, kept) = (Offset(offset.unwrap_or(0)), call.caller.core.shared::<KeptDiffs>());
    let (server, selection) = (session.server.name().to_owned(), Selection::new(paths));
    let key = Key { server, thread: thread_id.clone(), selection };
    let (changed, mut paged) = match kept.take(&key, offset) {
        Some(paged) => (paged.has_changed(&session).await?, paged),
        None => (false, PagedDiff::begin(&session, key, details.is_awake()).await?),
    };

    // The person's terminal takes all of it at once.
    let (page_bytes, list_bytes) =
        if call.caller.is_person() { (usize::MAX, usize::MAX) } else { (RESULT_BYTES, LIST_BYTES) };
    let wanted = paged.files();
    let listed = if offset.is_start() { wanted.as_slice() } else { &[] };
    let files = first_files(listed, list_bytes);
    let mut diff = Diff {
        thread_id,
        next_offset: None,
        changed,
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
    paged.fetch_past(&session, offset.position().saturating_add(budget)).await?;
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
        let nothing = "Work that is on the base branch already, as after RepoSync, does not show here. \
            A checkout brings it.";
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
            .line_if(attention(
                self.stale,
                "The sandbox is not awake, so these are remembered values.",
            ))
            .line_if(attention(self.changed, changed))
            .line_if(attention(self.truncated, "More files changed than Cloudroom lists."))
            .line_if((self.diffstat.files == 0).then_some(nothing))
            .table(["Change", "Lines", "File"], self.files.iter().map(row))
            .line_if(omitted)
    }
}
