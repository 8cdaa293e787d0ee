//! The attachments of a batch. They are read and checked when it is accepted, and wait in the outbox
//! until its jobs start.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::input::{Selection, Wanted};
use super::manifest::{Manifest, Sent};
use super::staged::{self, Staged};
use super::{expired, is_on_for, outbox};
use crate::backends::cloudroom::names::GithubRepo;
use crate::core::consent::Question;
use crate::core::journal::RequestId;
use crate::core::view::{self, View};
use crate::core::write::Attempt;
use crate::core::{Caller, Error, Result};
use crate::words;

/// What one job of a batch is to be sent with.
#[derive(Clone, Serialize, Deserialize)]
pub struct Kept {
    pub(super) batch: RequestId,
    pub(super) manifest: Manifest,
}

/// All that one batch attaches. What several jobs share is read once.
pub struct BatchAttachments {
    caller: Arc<Caller>,
    batch: RequestId,
    shares: Vec<Share>,
}

/// One list of files, or the local changes of one repository.
struct Share {
    wanted: Wanted,
    repo: Option<GithubRepo>,
    staged: Staged,
    jobs: Vec<String>,
}

impl Kept {
    pub fn has_local_changes(&self) -> bool {
        self.manifest.local_changes.is_some()
    }
}

impl BatchAttachments {
    pub fn new(caller: Arc<Caller>, batch: RequestId) -> Self {
        Self { caller, batch, shares: Vec::new() }
    }

    /// Reads and checks one job's attachments. `retried` is what the job that it retries had, and
    /// stays wherever `selection` says nothing.
    pub async fn add(
        &mut self,
        job: &str,
        selection: Selection,
        repo: Option<GithubRepo>,
        retried: Option<Kept>,
    ) -> Result<Option<Kept>> {
        let mut manifest = retried.map(|kept| kept.manifest).unwrap_or_default();
        let Selection { files, local_changes } = selection;
        manifest.files.retain(|_| files.is_none());
        manifest.local_changes.take_if(|_| local_changes.is_some());
        self.renew(&manifest, repo.as_ref()).await?;

        if let Some(wanted) = Wanted::of(&self.caller, files, None)? {
            manifest.files = self.share(job, wanted, None).await?.files.clone();
        }
        if let Some(wanted) = Wanted::of(&self.caller, None, local_changes)? {
            manifest.local_changes = self.share(job, wanted, repo).await?.local_changes.clone();
        }
        Ok((!manifest.is_empty()).then(|| Kept { batch: self.batch.clone(), manifest }))
    }

    pub fn needs_consent(&self) -> bool {
        self.shares.iter().any(|share| share.staged.needs_consent())
    }

    /// What goes with which jobs.
    pub fn view(&self) -> View {
        self.shares.iter().fold(View::new(), |view, share| {
            let jobs = view::prose(&share.jobs.join(", "));
            view.line(words!["Sent with ", jobs, ":"]).then(share.staged.view())
        })
    }

    /// Asks the batch's question, with the attachments listed under it.
    pub async fn ask(&self, attempt: &Attempt, question: Question) -> Result<()> {
        let concerns = self.shares.iter().flat_map(|share| &share.staged.concerns).collect();
        staged::ask(attempt, question, self.view(), concerns).await
    }

    pub fn sent(&self) -> Sent {
        Sent::of(self.shares.iter().map(|share| &share.staged.manifest))
    }

    /// Makes the copies last through a crash. It has to come before the batch is journaled.
    pub async fn keep(&self) -> Result<()> {
        for Share { staged, .. } in &self.shares {
            staged.scratch.keep(staged.manifest.digests()).await?;
        }
        Ok(())
    }

    async fn share(
        &mut self,
        job: &str,
        wanted: Wanted,
        repo: Option<GithubRepo>,
    ) -> Result<&Manifest> {
        let known = self.shares.iter().position(|it| it.wanted.is_same(&wanted) && it.repo == repo);
        let position = known.unwrap_or(self.shares.len());
        if known.is_none() {
            let staged = wanted.stage(repo.as_ref(), None).await?;
            self.shares.push(Share { wanted, repo, staged, jobs: Vec::new() });
        }
        self.shares[position].jobs.push(job.to_owned());
        Ok(&self.shares[position].staged.manifest)
    }

    /// Checks that what a retry takes over can still go, and keeps it for another while.
    async fn renew(&self, manifest: &Manifest, repo: Option<&GithubRepo>) -> Result<()> {
        if manifest.is_empty() {
            return Ok(());
        }
        if !is_on_for(&self.caller) {
            let rule = "the job has attachments, and sending them again needs the files toolset";
            return Err(Error::invalid("name", rule));
        }
        if let Some(changes) = manifest.local_changes.as_ref().filter(|it| Some(&it.repo) != repo) {
            let rule =
                format!("the job has those of {}, and is now in another repository", changes.repo);
            return Err(Error::invalid("local_changes", rule).guide("Set it to true or false."));
        }
        let folder = outbox::folder(&self.caller.core.paths);
        for file in manifest.uploads() {
            if !outbox::renew(folder.join(&file.digest)).await? {
                return Err(expired(&file.name));
            }
        }
        Ok(())
    }
}

/// For a repeat of a batch: fails with `request_conflict` if what its jobs name has changed since
/// it was accepted.
pub async fn check_unchanged(caller: &Arc<Caller>, jobs: Vec<(Selection, Kept)>) -> Result<()> {
    let mut checked: Vec<(Wanted, Vec<String>)> = Vec::new();
    for (Selection { files, local_changes }, Kept { manifest, .. }) in jobs {
        let Some(wanted) = Wanted::of(caller, files, local_changes)? else { continue };
        let digests = manifest.digests();
        if !checked.iter().any(|(other, theirs)| other.is_same(&wanted) && *theirs == digests) {
            wanted.check_unchanged(&manifest).await?;
            checked.push((wanted, digests));
        }
    }
    Ok(())
}
