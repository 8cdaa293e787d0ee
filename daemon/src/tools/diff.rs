//! `thread_diff`: a thread's changed files and their patches, straight from its sandbox.

use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::mirror::cache::ThreadKey;
use crate::backends::cloudroom::names::ThreadId;
use crate::backends::cloudroom::work::{self, ChangedFile, Diffstat, PATCHES_PER_REQUEST, Work};
use crate::core::clock::{self, Millis};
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

#[derive(Serialize)]
pub struct Diff {
    thread_id: ThreadId,
    next_offset: Option<usize>,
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
    patch: String,
}

pub async fn diff(session: Arc<CloudroomSession>, call: Call, input: Input) -> Result<Diff> {
    let Input { thread_id, paths, offset } = input;
    let (paths, offset) = (paths.unwrap_or_default(), offset.unwrap_or(0));
    let (details, _) = session.inspect(&thread_id).await?;
    if details.thread.project_id.is_personal() {
        return Err(work::no_repository());
    }
    let work = work::read(&*session.transport, &thread_id).await?;
    let changed = session.transport.changed_files(&thread_id, &work.base).await?;
    let is_wanted =
        |file: &ChangedFile| paths.is_empty() || paths.iter().any(|path| covers(path, file));
    let wanted: Vec<&ChangedFile> = changed.files.iter().filter(|file| is_wanted(file)).collect();
    if wanted.is_empty() && !paths.is_empty() {
        return Err(Error::invalid("paths", "names none of the changed files"));
    }

    let stale = !details.is_awake();
    let read_at = if stale {
        last_read_while_awake(&session, &thread_id, &work).await
    } else {
        Some(clock::now())
    };
    // The person's terminal takes all of it at once.
    let (page_bytes, list_bytes) =
        if call.caller.is_person() { (usize::MAX, usize::MAX) } else { (RESULT_BYTES, LIST_BYTES) };
    let listed = if offset == 0 { wanted.as_slice() } else { &[] };
    let files = first_files(listed, list_bytes);
    let mut diff = Diff {
        thread_id: thread_id.clone(),
        next_offset: None,
        stale,
        read_at,
        branch: work.branch.clone(),
        head: work.head.clone(),
        base: work.base.clone(),
        has_uncommitted: work.uncommitted.is_some(),
        diffstat: wanted.iter().map(|file| (file.additions, file.deletions)).collect(),
        truncated: changed.truncated,
        files_omitted: listed.len() - files.len(),
        files,
        patch: String::new(),
    };

    let budget =
        page_bytes.saturating_sub(json!(diff).to_string().len().max(diff.view().markdown().len()));
    let mut text = String::new();
    for group in changed.files.chunks(PATCHES_PER_REQUEST) {
        if text.len().saturating_sub(offset) > budget {
            break;
        }
        if group.iter().any(is_wanted) {
            let patches = session.transport.patches(&thread_id, &work.base, group).await?;
            for file in group.iter().filter(|file| is_wanted(file)) {
                append(&mut text, file, patches.iter().find(|patch| patch.path == file.path));
            }
        }
    }
    let (page, next_offset) = view::page(&text, offset, budget).ok_or_else(|| {
        Error::invalid(
            "offset",
            "is not a position in this diff, which may have changed; leave it out",
        )
    })?;
    (diff.patch, diff.next_offset) = (page.to_owned(), next_offset);
    Ok(diff)
}

/// When roomd last read these same changes, with their patches, while the sandbox was awake.
async fn last_read_while_awake(
    session: &CloudroomSession,
    thread: &ThreadId,
    work: &Work,
) -> Option<Millis> {
    let key = ThreadKey { server: session.server.name().to_owned(), id: thread.clone() };
    // The store logs its own faults.
    let cached = session.server.cache().turn_end(key).await.ok()??;
    if cached.with_patches && cached.git_snapshot.work == *work {
        cached.git_snapshot.read_at
    } else {
        None
    }
}

fn covers(path: &str, file: &ChangedFile) -> bool {
    let path = Path::new(path);
    let path = path.strip_prefix(".").unwrap_or(path);
    let mut names = [&file.path].into_iter().chain(&file.previous_path);
    names.any(|name| Path::new(name).starts_with(path))
}

fn first_files(files: &[&ChangedFile], budget: usize) -> Vec<ChangedFile> {
    let mut spent = 0;
    let fits = |file: &&&ChangedFile| {
        spent += view::weight(file);
        spent <= budget
    };
    files.iter().take_while(fits).map(|file| (*file).clone()).collect()
}

fn append(text: &mut String, file: &ChangedFile, patch: Option<&work::Patch>) {
    let (patch, is_cut) = patch.map_or(("", false), |patch| (&*patch.patch, patch.truncated));
    text.extend([patch, if patch.is_empty() || patch.ends_with('\n') { "" } else { "\n" }]);
    if is_cut || patch.is_empty() {
        let what = if is_cut { "cut the patch" } else { "gave no patch" };
        text.push_str(&format!("[Cloudroom {what} of {:?}]\n", file.path));
    }
}

impl Render for Diff {
    fn view(&self) -> View {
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
            thread_checkout brings it.";
        let more = self
            .next_offset
            .map(|offset| words!["For more, pass offset ", view::number(offset), "."]);

        let view = View::new()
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
            .line_if(attention(self.truncated, "More files changed than Cloudroom lists."))
            .line_if((self.diffstat.files == 0).then_some(nothing))
            .table(["Change", "Lines", "File"], self.files.iter().map(row))
            .line_if(omitted);
        let view = if self.patch.is_empty() { view } else { view.fence(&self.patch) };
        view.hidden_in(&self.patch).line_if(more)
    }
}
