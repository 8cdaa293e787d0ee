//! Uploaded files, and how they reach a sandbox.

use axum::body::Bytes;

use super::agent::Agent;
use super::checkout::Checkout;
use super::ids;
use crate::Run;

#[derive(Clone, Debug)]
pub struct Attachment {
    pub project_id: String,
    /// The name that the server keeps it under, which is new for each upload.
    pub path: String,
    /// The file name in the form.
    pub name: String,
    pub is_image: bool,
    pub content: Bytes,
}

impl Agent<'_> {
    /// Puts the attachments of a message into the checkout, where git ignores them.
    pub fn deliver_attachments(&self, position: usize) {
        let Some(checkout) = &self.thread.checkout else { return };
        let message = &self.thread.messages[position].truth;
        for (index, Attachment { path, content, .. }) in message.attachments.iter().enumerate() {
            let mut folder = format!("{}a{index}", message.message_id);
            if folder.len() > 64 {
                folder = ids::hex_digest(&folder);
            }
            checkout.write(&format!(".cloudroom/attachments/{folder}/{path}"), content);
        }
    }
}

impl Checkout {
    /// Runs the last `sh` block of a prompt word for word, and stops at the first command that
    /// fails. `None` if there is no such block.
    pub fn follow(&self, prompt: &str) -> Option<Run> {
        let (script, _) = prompt.rsplit_once("```sh\n")?.1.split_once("```")?;
        Some(Run::of(self.command("sh").args(["-ec", script])))
    }
}
