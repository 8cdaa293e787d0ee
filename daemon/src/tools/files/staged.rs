//! Attachments that have been copied and checked, and the consent that they may need.

use std::path::PathBuf;

use tokio_util::sync::CancellationToken;

use super::concern::{Bounds, Concern};
use super::input::Wanted;
use super::manifest::{Manifest, Sent, StagedChanges, StagedFile};
use super::outbox::Scratch;
use super::stage_changes::LocalClone;
use super::stage_file::{Source, absolute};
use crate::backends::cloudroom::names::GithubRepo;
use crate::core::blocking::blocking;
use crate::core::consent::Question;
use crate::core::secrets::text::Scanner;
use crate::core::view::{self, Tone, View};
use crate::core::write::Attempt;
use crate::core::{Code, Error, Result};
use crate::words;

const CONCERNS_IN_QUESTION: usize = 200;
const CONCERNS_IN_ERROR: usize = 10;

pub struct Staged {
    pub(super) manifest: Manifest,
    pub(super) scratch: Scratch,
    pub(super) concerns: Vec<Concern>,
}

impl Wanted {
    /// `repo` is the job's. `earlier` is the local changes that its thread was last sent.
    pub(super) async fn stage(
        &self,
        repo: Option<&GithubRepo>,
        earlier: Option<&StagedChanges>,
    ) -> Result<Staged> {
        let (bounds, sources) = self.open().await?;
        let scratch = Scratch::new(&self.caller.core.paths).await?;
        let (mut manifest, mut concerns) = (Manifest::default(), Vec::new());
        if self.local_changes {
            let clone = LocalClone::find(&self.caller, repo).await?;
            let changes;
            (changes, concerns) = clone.stage(scratch.path(), earlier, &bounds).await?;
            manifest.local_changes = Some(changes);
        }
        for (file, found) in copy_all(sources, scratch.path().to_owned()).await? {
            manifest.files.push(file);
            concerns.extend(found);
        }
        concerns.sort();
        concerns.dedup();
        Ok(Staged { manifest, scratch, concerns })
    }

    /// Refuses a repeat of a request whose attachments are no longer as they were `sent`.
    pub(super) async fn check_unchanged(&self, sent: &Manifest) -> Result<()> {
        let conflict = |what: String| {
            let message = format!("This request was first sent with other attachments: {what}");
            Error::new(Code::RequestConflict, message).guide(
                "Nothing was sent again. Wait on this request_id to learn what came of the first \
                 attempt. To send the new content, use a new request_id and other words.",
            )
        };
        match self.first_change(sent).await {
            Ok(None) => Ok(()),
            Ok(Some(name)) => Err(conflict(format!("{name} changed since."))),
            Err(gone) if gone.is(Code::InvalidInput) => Err(conflict(gone.message().to_owned())),
            // The request may have been delivered, whatever kept it from being compared.
            Err(error) => Err(error.unknown_if(true)),
        }
    }

    async fn first_change(&self, sent: &Manifest) -> Result<Option<String>> {
        let (_, sources) = self.open().await?;
        let abandoned = CancellationToken::new();
        let _cancel_on_drop = abandoned.clone().drop_guard();
        let read_all = move || sources.into_iter().map(|file| file.digest(&abandoned)).collect();
        let digests: Vec<String> = blocking(read_all).await?;
        if let Some((file, _)) =
            sent.files.iter().zip(digests).find(|(old, now)| old.digest != *now)
        {
            return Ok(Some(file.name.clone()));
        }
        let Some(old) = sent.local_changes.as_ref().filter(|_| self.local_changes) else {
            return Ok(None);
        };
        let scratch = Scratch::new(&self.caller.core.paths).await?;
        let clone = LocalClone::find(&self.caller, Some(&old.repo)).await?;
        let now = clone.snapshot(scratch.path()).await?;
        let has_changed = now.head != old.head || now.tree != old.tree;
        Ok(has_changed.then(|| "the working tree".to_owned()))
    }

    /// Opens every file before it reads any, so that a bad one is refused at once.
    async fn open(&self) -> Result<(Bounds, Vec<Source>)> {
        let (workspace, home) = (self.caller.workspace(), self.caller.settings().home());
        let (mut bounds, paths) = (Bounds::of(&self.caller), self.paths.clone());
        blocking(move || {
            bounds.resolve_links();
            let open =
                |given: &String| Source::open(given, &absolute(given, &workspace, &home), &bounds);
            let sources = paths.iter().map(open).collect::<Result<Vec<_>>>()?;
            Ok((bounds, sources))
        })
        .await
    }
}

async fn copy_all(
    sources: Vec<Source>,
    scratch: PathBuf,
) -> Result<Vec<(StagedFile, Vec<Concern>)>> {
    let abandoned = CancellationToken::new();
    let _cancel_on_drop = abandoned.clone().drop_guard();
    blocking(move || {
        let mut scanner = Scanner::default();
        sources.into_iter().map(|file| file.stage(&scratch, &mut scanner, &abandoned)).collect()
    })
    .await
}

impl Staged {
    pub fn needs_consent(&self) -> bool {
        !self.concerns.is_empty()
    }

    /// Names the content by its digests, so that a yes holds for these bytes only.
    pub fn view(&self) -> View {
        let digest_row = |view: View, file: &StagedFile| {
            view.field("SHA-256", words![view::name(&file.digest), " ", view::name(&file.name)])
        };
        let what_goes = self
            .manifest
            .files
            .iter()
            .fold(Sent::of([&self.manifest]).describe(View::new()), digest_row);
        let warning = words![
            view::toned(Tone::Attention, "Check these."),
            " What is uploaded cannot be taken back:"
        ];
        let omitted = self.concerns.len().saturating_sub(CONCERNS_IN_QUESTION);
        what_goes
            .line_if(self.needs_consent().then_some(warning))
            .list(self.concerns.iter().take(CONCERNS_IN_QUESTION).map(Concern::line))
            .line_if(view::more(omitted))
    }
}

/// Asks about a request and all of its attachments at once, since a request has only one question.
pub(super) async fn ask(
    attempt: &Attempt,
    mut question: Question,
    attachments: View,
    mut concerns: Vec<&Concern>,
) -> Result<()> {
    question.view = question.view.then(attachments);
    concerns.truncate(CONCERNS_IN_ERROR);
    match attempt.consent(question).await {
        Ok(_) => Ok(()),
        Err(error) if concerns.is_empty() => Err(error),
        Err(error) => Err(error.with("needs_consent_for", concerns)),
    }
}
