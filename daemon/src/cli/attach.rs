//! The options that send files and local changes with a prompt.

use std::fs::File;
use std::io::{self, Read};

use serde::Serialize;
use serde_json::{Map, Value};
use tempfile::TempDir;

use super::link::Daemon;
use crate::backends::cloudroom::attachments::FILE_BYTES;
use crate::core::Error;
use crate::tools::files::outbox;

pub const INPUT_NAME: &str = "standard-input.txt";

#[derive(clap::Args, Serialize)]
pub struct Attach {
    /// Attach a file or an image. May be given several times
    #[arg(short = 'f', long = "file", value_name = "PATH", value_hint = clap::ValueHint::FilePath)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    files: Vec<String>,
    /// Send this clone's unpushed commits, edits and untracked files
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    local_changes: bool,
    /// Holds standard input, if that is attached.
    #[arg(skip)]
    #[serde(skip)]
    input_folder: Option<TempDir>,
}

impl Attach {
    /// Adds these to what a plan attaches itself.
    pub fn add_to(self, plan: &mut Map<String, Value>) {
        if self.local_changes {
            plan.insert("local_changes".into(), true.into());
        }
        if self.files.is_empty() {
            return;
        }
        let mut files = match plan.shift_remove("files") {
            Some(Value::Array(files)) => files,
            Some(Value::Null) | None => Vec::new(),
            Some(file) => vec![file],
        };
        files.extend(self.files.into_iter().map(Value::from));
        plan.insert("files".into(), files.into());
    }

    pub fn add_input(&mut self, daemon: &Daemon, input: impl Read) -> anyhow::Result<()> {
        let folder = outbox::temporary_folder(&outbox::folder(&daemon.client.paths))?;
        let path = folder.path().join(INPUT_NAME);
        if io::copy(&mut input.take(FILE_BYTES + 1), &mut File::create(&path)?)? > FILE_BYTES {
            let rule = format!("its input is over Cloudroom's limit of {} MiB", FILE_BYTES >> 20);
            return Err(Error::invalid("prompt", rule).into());
        }
        self.files.push(path.to_string_lossy().into_owned());
        self.input_folder = Some(folder);
        Ok(())
    }
}
