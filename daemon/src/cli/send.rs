//! `roomd spawn` and `roomd tell`.

use std::process::ExitCode;

use serde::Serialize;
use uuid::Uuid;

use super::afterwards::Afterwards;
use super::attach::Attach;
use super::compare::{self, Agent, Agents};
use super::ids::Kind;
use super::link::Daemon;
use super::{Options, prompt};
use crate::backends::cloudroom::message::{SPAWN, TELL};
use crate::backends::cloudroom::names::Mode;

#[derive(clap::Args, Serialize)]
pub struct Spawn {
    /// The thread's title
    #[arg(short, long)]
    title: Option<String>,
    /// The GitHub repository to work in [default: this clone's, else CLOUDROOM_GITHUB_REPO, else Personal]
    #[arg(short = 'r', long = "repo", alias = "github-repo", value_name = "OWNER/NAME")]
    github_repo: Option<String>,
    /// Work in Personal, with no repository, even in a clone
    #[arg(long, conflicts_with = "github_repo")]
    #[serde(skip)]
    personal: bool,
    /// The branch on GitHub to start from
    #[arg(short, long, value_name = "BRANCH")]
    base_branch: Option<String>,
    /// Start from this thread's conversation and code
    #[arg(long, value_name = "ID", conflicts_with_all = ["github_repo", "personal", "base_branch"])]
    fork: Option<String>,
    #[command(flatten)]
    #[serde(skip)]
    agents: Agents,
    #[arg(skip)]
    #[serde(flatten)]
    agent: Agent,
    #[command(flatten)]
    #[serde(flatten)]
    message: Message,
}

#[derive(clap::Args, Serialize)]
pub struct Tell {
    /// The thread
    #[arg(value_name = "THREAD")]
    thread_id: String,
    /// queue (the default) and auto run after the current turn; steer joins it
    #[arg(long, hide_possible_values = true)]
    mode: Option<Mode>,
    /// The remote agent, such as codex, claude-code or pi
    #[arg(short, long)]
    provider: Option<String>,
    /// Its model
    #[arg(short, long)]
    model: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    message: Message,
}

/// What a spawn and a tell have in common.
#[derive(clap::Args, Serialize)]
struct Message {
    /// What to do. Without it, or with -, it is read from standard input
    prompt: Option<String>,
    /// A - after the prompt appends standard input to it
    #[arg(value_name = "-", value_parser = ["-"], hide_possible_values = true)]
    #[serde(skip)]
    append_input: Option<String>,
    /// none, low, medium, high, xhigh, max, ultra or ultracode
    #[arg(long, alias = "reasoning", value_name = "LEVEL")]
    reasoning_level: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    attach: Attach,
    /// Repeating the command with the same id delivers it only once
    #[arg(long, value_name = "UUID")]
    request_id: Option<String>,
    #[command(flatten)]
    #[serde(skip)]
    afterwards: Afterwards,
}

impl Spawn {
    pub fn run(mut self, options: &Options) -> anyhow::Result<ExitCode> {
        let agents = self.agents.list()?;
        let mut daemon = options.daemon()?;
        if let Some(typed) = &self.fork {
            self.fork = Some(daemon.complete(typed, &[Kind::Thread])?.id);
        }
        self.message.read_prompt(&daemon)?;
        if self.personal {
            daemon.default_to_personal();
        } else if self.github_repo.is_none() && self.fork.is_none() {
            daemon.default_to_clone()?;
        }
        let [agent] = &agents[..] else {
            let started = daemon.start_batch(compare::batch(&self, &agents))?;
            return self.message.afterwards.run(options, &mut daemon, started, "group");
        };
        self.agent = agent.clone();
        self.message.request_id.get_or_insert_with(|| Uuid::new_v4().to_string());
        self.message.send(options, &mut daemon, SPAWN, &self)
    }
}

impl Tell {
    pub fn run(mut self, options: &Options) -> anyhow::Result<ExitCode> {
        let mut daemon = options.daemon()?;
        self.thread_id = daemon.complete(&self.thread_id, &[Kind::Thread])?.id;
        self.message.read_prompt(&daemon)?;
        self.message.send(options, &mut daemon, TELL, &self)
    }
}

impl Message {
    fn read_prompt(&mut self, daemon: &Daemon) -> anyhow::Result<()> {
        let (argument, appends) = (self.prompt.take(), self.append_input.is_some());
        let text = prompt::gather(argument, appends, |input| self.attach.add_input(daemon, input))?;
        self.prompt = Some(text);
        Ok(())
    }

    fn send(
        &self,
        options: &Options,
        daemon: &mut Daemon,
        tool: &str,
        arguments: impl Serialize,
    ) -> anyhow::Result<ExitCode> {
        let request = daemon.call_request(tool, arguments, None);
        let sent = daemon.request_with_consent(&request)?;
        let id_field = if tool == SPAWN { "thread_id" } else { "request_id" };
        self.afterwards.run(options, daemon, sent, id_field)
    }
}
