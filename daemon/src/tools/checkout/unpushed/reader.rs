//! Reads a sandbox's changes in a way that cannot pass an old copy off as the present state.

use super::{refusal, refusal_of};
use crate::backends::cloudroom::Code;
use crate::backends::cloudroom::names::ThreadId;
use crate::backends::cloudroom::transport::Transport;
use crate::backends::cloudroom::work::{ChangedFile, ChangedFiles, Patch, ReadMode, Work};
use crate::core::Result;
use crate::tools::checkout::sandbox::Sandbox;

pub struct Reader<'a> {
    transport: &'a dyn Transport,
    pub thread: &'a ThreadId,
    pub mode: ReadMode,
}

impl<'a> Reader<'a> {
    /// A sleeping sandbox is read from Cloudroom's copies, if roomd had them made after its last turn.
    pub async fn new(sandbox: &Sandbox<'a>, work: &Work) -> Result<Self> {
        let (session, thread) = (sandbox.session, sandbox.thread);
        if !sandbox.is_awake && !session.has_copies_of_last_turn(thread, work).await? {
            return Err(refusal(
                "The sandbox is asleep, and its changes were not read after its last turn. Any \
                 message wakes it.",
            ));
        }
        let mode = ReadMode::live_if(sandbox.is_awake);
        Ok(Self { transport: &*session.transport, thread, mode })
    }

    pub async fn files(&self, branch: &str) -> Result<ChangedFiles> {
        self.transport.changed_files(self.thread, branch, self.mode).await
    }

    pub async fn patches(&self, branch: &str, files: &[ChangedFile]) -> Result<Vec<Patch>> {
        let mut patches = self.transport.patches(self.thread, branch, files, self.mode).await?;
        // Cloudroom reads 8 MiB of untracked files for one request, and gives nothing for the rest.
        for patch in patches.iter_mut().filter(|patch| patch.is_withheld()) {
            let file = files.iter().find(|file| file.path == patch.path);
            if let (Some(file), ReadMode::Live) = (file, self.mode) {
                let file = std::slice::from_ref(file);
                let alone = self.transport.patches(self.thread, branch, file, self.mode).await?;
                if let Some(alone) = alone.into_iter().find(|alone| alone.path == patch.path) {
                    *patch = alone;
                }
            }
        }
        Ok(patches)
    }

    pub async fn content(&self, path: &str) -> Result<Vec<u8>> {
        self.transport.file(self.thread, path, self.mode).await.map_err(|error| {
            if !error.is(Code::GitUnavailable) {
                return error;
            }
            let why = refusal_of(path, "is not in its patch, and has to be fetched (up to 10 MiB)");
            error.preface(why.message())
        })
    }
}
