//! `roomd completions`.

use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use super::output::print;
use super::{Cli, Options};
use crate::core::view::View;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  roomd completions bash > ~/.local/share/bash-completion/completions/roomd
  roomd completions zsh > ~/.zfunc/_roomd
  roomd completions fish > ~/.config/fish/completions/roomd.fish")]
pub struct Args {
    /// Your shell
    shell: Shell,
}

impl Args {
    pub fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        // The generator would panic on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "roomd", &mut script);
        if options.json {
            let data =
                json!({ "shell": self.shell.to_string(), "script": String::from_utf8(script)? });
            options.output().show(&data, &View::new())?;
        } else {
            print(String::from_utf8(script)?)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
