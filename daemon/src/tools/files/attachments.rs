//! The steps that a spawn or a tell takes for its attachments: prepare, ask, upload.

use serde::Deserialize;
use serde_json::{Value, json};

use super::input::Wanted;
use super::instructions::{self, Sandbox};
use super::kept::Kept;
use super::manifest::{Attached, StagedChanges};
use super::outbox;
use super::returned::last_sent;
use super::staged::{self, Staged};
use super::upload::{Uploader, check_provider};
use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::attachments::Part;
use crate::backends::cloudroom::names::{GithubRepo, ProjectId, ThreadId};
use crate::backends::cloudroom::transport::unsupported;
use crate::core::Result;
use crate::core::consent::Question;
use crate::core::view::View;
use crate::core::write::Attempt;

#[derive(Clone, Default)]
pub enum Attachments {
    #[default]
    None,
    Wanted(Wanted),
    Kept(Box<Kept>),
}

pub enum Prepared<'a> {
    None,
    Staged(Staged),
    Kept(&'a Kept),
    /// An earlier attempt may have arrived, so exactly the same has to go again.
    AsBefore(Attached),
}

/// Where a message goes.
pub struct Destination<'a> {
    pub project: &'a ProjectId,
    pub provider: &'a str,
    pub sandbox: Sandbox,
}

impl From<Option<Wanted>> for Attachments {
    fn from(wanted: Option<Wanted>) -> Self {
        wanted.map_or(Self::None, Self::Wanted)
    }
}

impl From<Option<Kept>> for Attachments {
    fn from(kept: Option<Kept>) -> Self {
        kept.map_or(Self::None, |kept| Self::Kept(Box::new(kept)))
    }
}

impl Attachments {
    /// Those of a batch's job, from the arguments that it was journaled with. If they cannot be
    /// read, the request has another fingerprint, and so is not sent without them.
    pub fn kept_in(arguments: &Value) -> Self {
        Kept::deserialize(&arguments["attachments"]).ok().into()
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Self::None)
    }

    pub fn has_local_changes(&self) -> bool {
        match self {
            Self::None => false,
            Self::Wanted(wanted) => wanted.local_changes,
            Self::Kept(kept) => kept.has_local_changes(),
        }
    }

    /// A request's arguments with these added. Without any, its fingerprint stays as it always was.
    pub fn added_to(&self, mut arguments: Value) -> Value {
        match self {
            Self::None => {}
            Self::Wanted(wanted) => arguments["attachments"] = wanted.arguments(),
            Self::Kept(kept) => arguments["attachments"] = json!(kept),
        }
        arguments
    }

    /// Reads and checks them. `thread` is that of a tell, or the source of a fork.
    pub async fn prepare(
        &self,
        session: &CloudroomSession,
        attempt: &Attempt,
        repo: Option<&GithubRepo>,
        thread: Option<&ThreadId>,
    ) -> Result<Prepared<'_>> {
        if !self.is_none() && !session.is_http() {
            return Err(unsupported("attach files"));
        }
        if let Some(attached) = attempt.earlier_in_doubt().as_ref().and_then(Attached::of) {
            self.check_unchanged(attempt).await?;
            return Ok(Prepared::AsBefore(attached));
        }
        match self {
            Self::None => Ok(Prepared::None),
            Self::Kept(kept) => Ok(Prepared::Kept(kept)),
            Self::Wanted(wanted) => {
                let earlier = match thread {
                    Some(thread) if wanted.local_changes => last_sent(session, thread).await?,
                    _ => None,
                };
                Ok(Prepared::Staged(wanted.stage(repo, earlier.as_ref()).await?))
            }
        }
    }

    /// For a repeat: fails with `request_conflict` if an earlier attempt sent other content.
    pub async fn check_unchanged(&self, attempt: &Attempt) -> Result<()> {
        let Self::Wanted(wanted) = self else { return Ok(()) };
        match attempt.earlier().as_ref().and_then(Attached::of) {
            Some(attached) => wanted.check_unchanged(&attached.manifest).await,
            None => Ok(()),
        }
    }
}

impl Prepared<'_> {
    pub fn needs_consent(&self) -> bool {
        matches!(self, Self::Staged(staged) if staged.needs_consent())
    }

    /// Asks the request's question, with the attachments listed under it.
    pub async fn ask(&self, attempt: &Attempt, question: Question) -> Result<()> {
        match self {
            Self::Staged(staged) => {
                staged::ask(attempt, question, staged.view(), staged.concerns.iter().collect())
                    .await
            }
            _ => staged::ask(attempt, question, View::new(), Vec::new()).await,
        }
    }

    /// Uploads what has not been uploaded. The result belongs in the note of the send.
    pub async fn upload(
        self,
        session: &CloudroomSession,
        attempt: &Attempt,
        Destination { project, provider, sandbox }: Destination<'_>,
    ) -> Result<Option<Attached>> {
        let outbox = outbox::folder(&session.server.core.paths);
        let (manifest, owner, folder) = match &self {
            Self::None => return Ok(None),
            Self::AsBefore(attached) => return Ok(Some(attached.clone())),
            Self::Staged(staged) => (&staged.manifest, attempt.id(), staged.scratch.path()),
            Self::Kept(kept) => (&kept.manifest, kept.batch.clone(), outbox.as_path()),
        };
        check_provider(session, provider, manifest).await?;
        let uploader = Uploader { session, attempt, owner, project, folder };
        let paths = uploader.upload_all(manifest).await?;

        let mut parts = Vec::new();
        if let Some(changes) = &manifest.local_changes {
            let bundle = paths.get(manifest.files.len());
            parts.push(Part::Text(instructions::for_agent(changes, bundle, sandbox)));
        }
        for (file, path) in manifest.uploads().zip(paths) {
            parts.push(if file.is_image() { Part::Image(path) } else { Part::File(path) });
        }
        Ok(Some(Attached { manifest: manifest.clone(), parts }))
    }
}

/// What a fork of `source` is sent, given its `own` attachments. It inherits any local changes that
/// the source has, so it too must keep RepoSync from pushing them.
pub async fn for_fork(
    session: &CloudroomSession,
    source: &ThreadId,
    own: Option<Attached>,
) -> Result<Option<Attached>> {
    let has_bundle = |changes: &StagedChanges| changes.bundle.is_some();
    let own_changes = own.as_ref().and_then(|own| own.manifest.local_changes.as_ref());
    if own_changes.is_some_and(has_bundle)
        || !last_sent(session, source).await?.as_ref().is_some_and(has_bundle)
    {
        return Ok(own);
    }
    let mut attached = own.unwrap_or_default();
    attached.parts.insert(0, Part::Text(instructions::for_fork()));
    Ok(Some(attached))
}
