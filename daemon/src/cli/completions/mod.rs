//! `roomd completions`: clap's scripts, with the completion of ids added for bash, zsh and fish.

mod ids;

use std::process::ExitCode;

use clap::{Arg, Command, CommandFactory};
use clap_complete::Shell;
use serde_json::json;

use super::output::print;
use super::{Cli, Options};
use crate::core::view::View;

/// The names that commands give to an argument that takes ids.
const ID_ARGUMENTS: [&str; 3] = ["id", "ids", "thread_id"];

/// Their `id` is that of a request, which a script is not given.
const REQUEST_COMMANDS: [&str; 2] = ["approve", "requests"];

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  roomd completions bash > ~/.local/share/bash-completion/completions/roomd
  roomd completions zsh > ~/.zfunc/_roomd
  roomd completions fish > ~/.config/fish/completions/roomd.fish")]
pub struct Args {
    /// Your shell
    #[arg(required_unless_present = "print_ids")]
    shell: Option<Shell>,
    /// Print the ids that the scripts offer
    #[arg(long, hide = true, conflicts_with = "shell")]
    print_ids: bool,
}

impl Args {
    pub fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        match self.shell {
            None => print(ids::recent(options.daemon()?)?)?,
            Some(shell) if options.json => {
                let data = json!({ "shell": shell.to_string(), "script": script(shell)? });
                options.output().show(&data, &View::new())?;
            }
            Some(shell) => print(script(shell)?)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn script(shell: Shell) -> anyhow::Result<String> {
    // The generator would panic on a closed pipe.
    let (mut cli, mut script) = (Cli::command(), Vec::new());
    clap_complete::generate(shell, &mut cli, "roomd", &mut script);
    let script = String::from_utf8(script)?;
    let commands = cli.get_subcommands().filter(|command| takes_ids(command));
    let commands: Vec<&str> = commands.map(Command::get_name).collect();
    Ok(match shell {
        Shell::Bash => {
            let wrapper = include_str!("ids.bash").replace("@COMMANDS@", &commands.join(" | "));
            wrapper + &script.replace("complete -F _roomd ", "complete -F _roomd_with_ids ")
        }
        Shell::Fish => {
            script + &include_str!("ids.fish").replace("@COMMANDS@", &commands.join(" "))
        }
        Shell::Zsh => with_zsh_ids(&script, &commands),
        _ => script,
    })
}

fn takes_ids(command: &Command) -> bool {
    let is_id = |argument: &Arg| ID_ARGUMENTS.contains(&argument.get_id().as_str());
    !REQUEST_COMMANDS.contains(&command.get_name()) && command.get_positionals().any(is_id)
}

/// In clap's script, a line such as `(show)` begins each command. An argument is a line such as
/// `':id -- The thread:_default' \`, whose last word is the function that completes it.
fn with_zsh_ids(script: &str, commands: &[&str]) -> String {
    let (mut changed, mut command) = (String::new(), "");
    for line in script.split_inclusive('\n') {
        if let Some(name) = line.trim().strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
            command = name;
        }
        let argument = line.trim_start_matches(['\'', '*', ':']).split_once(" -- ");
        let is_id = argument.is_some_and(|(name, _)| ID_ARGUMENTS.contains(&name));
        if is_id && commands.contains(&command) {
            changed += &line.replace(":_default'", ":_roomd_ids'");
        } else {
            changed += line;
        }
        if line.starts_with("#compdef") {
            changed += include_str!("ids.zsh");
        }
    }
    changed
}
