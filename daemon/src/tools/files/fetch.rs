//! `thread_file`: one file of a sandbox's checkout, saved in a private local folder.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::backends::cloudroom::names::ThreadId;
use crate::backends::cloudroom::work::ReadMode;
use crate::backends::cloudroom::{CloudroomSession, Code};
use crate::backends::git::safe_path;
use crate::core::blocking::on_disk;
use crate::core::view::{self, Render, Tone, View};
use crate::core::write::digest;
use crate::core::{Call, Error, Result};
use crate::words;

pub const FILE: &str = "thread_file";
pub const ABOUT: &str = "Save one file of a thread's sandbox, such as a screenshot or a log, in a \
    private local folder, and return its path. Ignored files too, up to 10 MiB.";

const FOLDER: &str = "downloads";
const KEEP_FOR: Duration = Duration::from_hours(7 * 24);

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    thread_id: ThreadId,
    /// From the top of its repository, or as the sandbox's absolute path.
    #[schemars(length(max = 1024))]
    path: String,
}

#[derive(Serialize, Deserialize)]
pub struct Output {
    thread_id: ThreadId,
    /// Where it is now, on this machine.
    pub path: PathBuf,
    size_bytes: usize,
    /// Whether the sandbox is not awake, so that this is Cloudroom's copy from an earlier read.
    stale: bool,
}

pub async fn file(session: Arc<CloudroomSession>, call: Call, input: Input) -> Result<Output> {
    let Input { thread_id, path } = input;
    let details = session.inspect_checkout(&thread_id).await?;
    let path = in_checkout(&session, &thread_id, &path).await?;
    let mode = ReadMode::live_if(details.is_awake());
    let content = session.transport.file(&thread_id, path, mode).await.map_err(|error| {
        if mode == ReadMode::Live && error.is(Code::GitUnavailable) {
            error.guide("Check the path. It has to be a regular file of at most 10 MiB.")
        } else {
            error
        }
    })?;

    let (size_bytes, folder) = (content.len(), call.caller.core.paths.state().join(FOLDER));
    let (thread, name) = (thread_id.clone(), path.rsplit('/').next().unwrap_or(path).to_owned());
    let path = on_disk(move || save(&folder, &thread, &name, &content)).await?;
    Ok(Output { thread_id, path, size_bytes, stale: mode != ReadMode::Live })
}

/// The path from the top of the checkout. Remote agents often name a file by its absolute path.
async fn in_checkout<'a>(
    session: &CloudroomSession,
    thread: &ThreadId,
    path: &'a str,
) -> Result<&'a str> {
    let mut relative = path.trim_start_matches("./");
    if path.starts_with('/') {
        let top = session.transport.position(thread).await?.and_then(|position| position.path);
        let inside = top.and_then(|top| path.strip_prefix(&top)?.strip_prefix('/'));
        relative =
            inside.ok_or_else(|| Error::invalid("path", "is outside the thread's checkout"))?;
    }
    safe_path::check(relative).map_err(|rule| Error::invalid("path", rule))?;
    Ok(relative)
}

/// Each version gets a folder of its own, so that no save changes a file whose path was given out,
/// and a saved `AGENTS.md` is above no other file.
fn save(downloads: &Path, thread: &str, name: &str, content: &[u8]) -> io::Result<PathBuf> {
    let version = digest(format!("{}/{name}", digest(content)));
    let folder = downloads.join(format!("{thread}-{version:.12}"));
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let mut file = NamedTempFile::new_in(&folder)?;
    file.write_all(content)?;
    file.persist(folder.join(name))?;
    if let Err(error) = remove_expired(downloads) {
        tracing::warn!(%error, "cannot remove old downloads");
    }
    Ok(folder.join(name))
}

fn remove_expired(downloads: &Path) -> io::Result<()> {
    for entry in fs::read_dir(downloads)? {
        let entry = entry?;
        if entry.metadata()?.modified()?.elapsed().is_ok_and(|age| age > KEEP_FOR) {
            fs::remove_dir_all(entry.path())?;
        }
    }
    Ok(())
}

impl Render for Output {
    fn view(&self) -> View {
        let stale = "The sandbox is not awake, so this is a remembered copy of unknown age.";
        View::new()
            .line(words![view::toned(Tone::Good, "Saved"), " from ", view::name(&self.thread_id)])
            .field("Path", view::name(&self.path.to_string_lossy()))
            .field("Size", view::count(self.size_bytes, "byte"))
            .line_if(self.stale.then(|| view::toned(Tone::Attention, stale)))
    }
}
