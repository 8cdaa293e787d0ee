//! An issue's text as it may be shown and filed: within bounds, with nothing hidden and no secret.

use serde::Serialize;

use super::IssueCode;
use crate::core::blocking::blocking;
use crate::core::secrets::text as secrets;
use crate::core::view::inert;
use crate::core::{Error, Result};

const TITLE_CHARS: usize = 256;
const BODY_BYTES: usize = 16 << 10;

#[derive(Clone, Serialize)]
pub struct Text {
    pub title: String,
    pub body: String,
    /// How many hidden characters were taken out.
    #[serde(skip)]
    pub stripped: usize,
}

impl Text {
    pub async fn check(title: &str, body: &str) -> Result<Self> {
        if body.len() > BODY_BYTES {
            return Err(Error::invalid("body", format!("must be at most {BODY_BYTES} bytes")));
        }
        if title.chars().count() > TITLE_CHARS || title.trim().contains(['\n', '\r']) {
            let rule = format!("must be one line of at most {TITLE_CHARS} characters");
            return Err(Error::invalid("title", rule));
        }
        let body = body.replace("\r\n", "\n").replace(['\r', '\u{2028}', '\u{2029}'], "\n");
        let stripped = inert::hidden_count(title) + inert::hidden_count(&body);
        let (title, body) = (inert::line(title), inert::visible(&body).trim_end().to_owned());
        if title.is_empty() {
            return Err(Error::invalid("title", "must not be blank"));
        }
        // Scanned after cleaning, since a hidden character may have split a secret in two.
        let text = Self { title: title.into(), body, stripped };
        blocking(|| text.without_secrets()).await
    }

    fn without_secrets(self) -> Result<Self> {
        for (field, text) in [("title", &self.title), ("body", &self.body)] {
            if let Some(secrets::Finding { rule, line }) = secrets::find(text) {
                let message =
                    format!("Line {line} of the {field} seems to hold a secret ({rule}).");
                let error = Error::new(IssueCode::SecretFound, message);
                return Err(error.with("field", field).with("line", line).with("rule", rule));
            }
        }
        Ok(self)
    }
}
