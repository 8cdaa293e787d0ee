//! Uploading a file to a project, so that a message in that project can carry it.

use std::path::Path;

use reqwest::{Method, multipart};
use serde::{Deserialize, Serialize};

use super::client::{BODY_BYTES, Body, Client};
use super::names::ProjectId;
use crate::checked_text;
use crate::core::input::keep_if;
use crate::core::{Code, Error, Result};

pub const FILE_BYTES: u64 = 100 << 20;
pub const IMAGE_BYTES: u64 = 10 << 20;

/// A sandbox takes names of 200 bytes, and Cloudroom adds some to each.
const NAME_CHARS: usize = 120;

checked_text!(
    /// The name under which Cloudroom keeps an upload. It would read any other kind of path from the
    /// person's own disk.
    UploadPath,
    |text| {
        let is_name = text.chars().all(is_kept_in_name) && text.contains(|it| it != '.');
        keep_if(is_name, text, "must be a plain file name")
    }
);

/// What a message holds besides its prompt.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Text(String),
    File(UploadPath),
    Image(UploadPath),
}

/// What a provider takes, as the catalog has it.
#[derive(Clone, Copy, Deserialize)]
pub struct AttachmentKinds {
    pub images: bool,
    pub files: bool,
}

pub struct NewUpload<'a> {
    pub name: &'a str,
    /// Cloudroom takes any `image/` type for an image.
    pub media_type: &'a str,
    pub content: &'a Path,
}

#[derive(Deserialize)]
struct Uploaded {
    path: UploadPath,
}

impl NewUpload<'_> {
    /// The form reads the file as it is sent.
    pub(super) async fn form(&self) -> Result<multipart::Form> {
        let unreadable = |why: String| {
            Error::new(Code::StorageUnavailable, format!("{} cannot be sent: {why}", self.name))
        };
        let part = multipart::Part::file(self.content).await;
        let part = part.map_err(|why| unreadable(why.to_string()))?;
        let part = part.file_name(plain_name(self.name)).mime_str(self.media_type);
        Ok(multipart::Form::new().part("file", part.map_err(|why| unreadable(why.to_string()))?))
    }
}

impl Client {
    /// An upload does nothing until a message names it, so a failure leaves no doubt.
    pub async fn upload(&self, project: &ProjectId, file: &NewUpload<'_>) -> Result<UploadPath> {
        let route = format!("/projects/{project}/attachments");
        let response = self.request_with(Method::POST, &route, Body::File(file), BODY_BYTES).await;
        Ok(response.map_err(Error::without_doubt)?.decode::<Uploaded>(&route)?.path)
    }
}

fn is_kept_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || "._-".contains(character)
}

/// A long name keeps its end, where the extension is.
fn plain_name(name: &str) -> String {
    let plain = name.replace(|character| !is_kept_in_name(character), "-");
    plain[plain.len().saturating_sub(NAME_CHARS)..].to_owned()
}
