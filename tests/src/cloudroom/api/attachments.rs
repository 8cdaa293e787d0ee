//! Uploading a file to a project, and naming it in a message.

use std::path::Path;

use axum::extract::{DefaultBodyLimit, FromRequest, Multipart, Request};
use axum::http::header;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::call::*;
use crate::cloudroom::Attachment;
use crate::cloudroom::model::{Host, State, now};

const FILE_BYTES: usize = 100 << 20;
const IMAGE_BYTES: usize = 10 << 20;

pub async fn upload(state: &Mutex<State>, call: &Call) -> Reply {
    let mut request = Request::new(call.body.clone().into());
    request.headers_mut().insert(header::CONTENT_TYPE, required(call.content_type.clone())?);
    DefaultBodyLimit::disable().apply(&mut request);
    let bad_form = || invalid("Expected a form with exactly one field, a file named file");
    let mut form = Multipart::from_request(request, &()).await.map_err(|_| bad_form())?;
    let field = form.next_field().await.map_err(|_| bad_form())?;
    let field = field.filter(|field| field.name() == Some("file")).ok_or_else(bad_form)?;
    let name = field.file_name().ok_or_else(bad_form)?.to_owned();
    let media_type = field.content_type().unwrap_or_default().to_owned();
    let content = field.bytes().await.map_err(|_| bad_form())?;
    if form.next_field().await.map_err(|_| bad_form())?.is_some() {
        return Err(bad_form());
    }

    let is_image = media_type.starts_with("image/");
    if content.len() > if is_image { IMAGE_BYTES } else { FILE_BYTES } {
        return Err(invalid("The attachment is too large"));
    }
    let mut state = state.lock();
    if state.projects.get(&call.id).is_none() {
        return Err(refuse(404, "project_not_found", "Project not found"));
    }
    let uploads = &mut state.host.record.uploads;
    let path = stored_name(&name, uploads.len());
    let kind = if is_image { "localImage" } else { "localFile" };
    let answer = json!({
        "type": kind, "path": path, "name": name, "mimeType": media_type, "sizeBytes": content.len(),
    });
    uploads.push(Attachment { project_id: call.id.clone(), path, name, is_image, content });
    Ok(json_text(201, answer.to_string()))
}

pub fn is_attachment(part: &Value) -> bool {
    part["type"] == "localFile" || part["type"] == "localImage"
}

/// The uploads that a message's `input` names. A path that was not uploaded to this project is
/// refused at once, though Cloudroom may notice only at delivery.
pub fn named_in(
    body: &Fields,
    host: &Host,
    project_id: &str,
    provider: &str,
) -> Result<Vec<Attachment>, Refusal> {
    let takes_images = host.catalog.iter().any(|it| it.provider == provider && it.takes_images);
    let find = |part: &Value| {
        let is_image = part["type"] == "localImage";
        if is_image && !takes_images {
            return Err(refuse(400, "cloudroom_unsupported", "This agent takes no images"));
        }
        let mut uploads = host.record.uploads.iter();
        let upload = uploads.find(|it| it.project_id == project_id && part["path"] == it.path);
        let upload = upload.ok_or_else(|| invalid("No such upload in this project"))?;
        Ok(Attachment { is_image, ..upload.clone() })
    };
    let parts = required(body.0.get("input").and_then(Value::as_array))?;
    parts.iter().filter(|part| is_attachment(part)).map(find).collect()
}

/// The time and a serial number go before the extension.
fn stored_name(name: &str, serial: usize) -> String {
    let plain = name.replace(|it: char| !is_made_of(&it.to_string(), "._-"), "-");
    let extension = Path::new(&plain).extension().map(|it| format!(".{}", it.display()));
    let extension = extension.unwrap_or_default();
    let stem = plain.strip_suffix(&extension).unwrap_or(&plain);
    format!("{stem}-{}-{serial:06x}{extension}", now())
}
