//! `roomd file`.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use serde_json::json;

use super::Options;
use super::ids::Kind;
use crate::core::view::Render;
use crate::tools::files::fetch::{FILE, Output};

#[derive(clap::Args)]
pub struct Args {
    /// The thread
    id: String,
    /// The file, from the top of the thread's repository
    path: String,
    /// Copy it to this new file, or into this folder
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
}

impl Args {
    pub fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let mut daemon = options.daemon()?;
        let thread = daemon.complete(&self.id, &[Kind::Thread])?.id;
        let done = daemon.call(FILE, json!({ "thread_id": thread, "path": self.path }))?;
        let mut saved: Output = serde_json::from_value(done.data)?;
        if let Some(mut target) = self.output {
            if target.is_dir() {
                target.extend(saved.path.file_name());
            }
            copy_to_new_file(&saved.path, &target).with_context(|| {
                format!("cannot copy {} to {}", saved.path.display(), target.display())
            })?;
            saved.path = target;
        }
        options.output().show(&saved, &saved.view())?;
        Ok(ExitCode::SUCCESS)
    }
}

fn copy_to_new_file(from: &Path, to: &Path) -> io::Result<u64> {
    io::copy(&mut File::open(from)?, &mut File::create_new(to)?)
}
