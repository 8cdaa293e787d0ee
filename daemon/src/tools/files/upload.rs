//! Uploading each file of a request once. The journal keeps where Cloudroom put it.

use std::path::Path;

use rusqlite::{Connection, OptionalExtension, params};

use super::manifest::{Manifest, StagedFile};
use super::{FilesCode, expired};
use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::attachments::{NewUpload, UploadPath};
use crate::backends::cloudroom::names::ProjectId;
use crate::core::journal::{Journal, RequestId, text_cutoff};
use crate::core::store::Durability;
use crate::core::write::{Attempt, digest};
use crate::core::{Error, Result, clock};

pub struct Uploader<'a> {
    pub session: &'a CloudroomSession,
    pub attempt: &'a Attempt,
    /// The request that attached the files. The jobs of a batch share their uploads.
    pub owner: RequestId,
    pub project: &'a ProjectId,
    /// Holds the copies.
    pub folder: &'a Path,
}

impl Uploader<'_> {
    /// Gives a path for each of the manifest's uploads.
    pub async fn upload_all(&self, manifest: &Manifest) -> Result<Vec<UploadPath>> {
        let _lock = self.attempt.lock("upload", &self.owner.lowercase()).await?;
        let mut paths = Vec::new();
        for file in manifest.uploads() {
            let key = [
                self.session.server.name().to_owned(),
                self.owner.lowercase().to_string(),
                self.project.to_string(),
                digest(format!("{} {}", file.digest, file.name)),
            ];
            paths.push(match self.earlier(key.clone()).await? {
                Some(path) => path,
                None => self.upload(key, file).await?,
            });
        }
        Ok(paths)
    }

    async fn earlier(&self, key: [String; 4]) -> Result<Option<UploadPath>> {
        let query = "SELECT path FROM uploads
            WHERE server = ? AND request_id = ? AND project = ? AND digest = ?";
        let read = move |db: &Connection| db.query_row(query, key, |row| row.get(0)).optional();
        let path: Option<String> = self.session.server.core.journal.store.read(read).await?;
        Ok(path.and_then(|path| path.parse().ok()))
    }

    async fn upload(&self, key: [String; 4], file: &StagedFile) -> Result<UploadPath> {
        let (server, content) = (self.session.server, self.folder.join(&file.digest));
        if !tokio::fs::metadata(&content).await.is_ok_and(|found| found.len() == file.bytes) {
            return Err(expired(&file.name));
        }
        let new = NewUpload { name: &file.name, media_type: &file.media_type, content: &content };
        let path = self.attempt.prepare(server.client.upload(self.project, &new)).await?;

        let stored = path.to_string();
        let record = move |db: &Connection| {
            let [server, owner, project, digest] = key;
            let row = params![server, owner, project, digest, stored, clock::now()];
            db.execute("REPLACE INTO uploads VALUES (?, ?, ?, ?, ?, ?)", row)
        };
        // Not synced: the intent to send is, and it holds the paths too.
        server.core.journal.store.write(Durability::Written, record).await?;
        Ok(path)
    }
}

/// Refuses a kind of attachment that the provider does not take, before anything is uploaded.
pub async fn check_provider(
    session: &CloudroomSession,
    provider: &str,
    manifest: &Manifest,
) -> Result<()> {
    let kinds = match session.transport.catalog().await {
        Ok(catalog) => catalog.harness(provider).and_then(|harness| harness.attachments),
        // Cloudroom itself refuses the message if it has to.
        Err(error) => {
            tracing::debug!(code = error.code(), "attachments go without a look at the catalog");
            None
        }
    };
    let Some(kinds) = kinds else { return Ok(()) };
    let is_taken = |file: &StagedFile| if file.is_image() { kinds.images } else { kinds.files };
    let Some(refused) = manifest.uploads().find(|file| !is_taken(file)) else { return Ok(()) };
    let kind = if refused.is_image() { "images" } else { "files" };
    let message = format!("{provider} takes no {kind}, so {} cannot be sent to it.", refused.name);
    Err(Error::new(FilesCode::AttachmentUnsupported, message))
}

pub async fn forget_old(journal: &Journal) -> Result<()> {
    let delete =
        |db: &Connection| db.execute("DELETE FROM uploads WHERE created_at < ?", [text_cutoff()]);
    journal.store.write(Durability::Written, delete).await.map(drop)
}
