//! `roomd run`: starts the jobs of a plan file as one group.

use std::path::PathBuf;
use std::process::ExitCode;

use roomd_proto::control::Done;
use serde_json::{Map, Value};
use uuid::Uuid;

use super::Options;
use super::afterwards::Afterwards;
use super::attach::Attach;
use super::confirm::Confirm;
use super::link::Daemon;
use super::plan::Plan;
use crate::core::view::{self, View};

#[derive(clap::Args)]
#[command(after_help = "\
A plan in TOML:
  prompt = 'Convert one package to ES modules.'

  [[jobs]]
  name = 'cart'
  prompt = 'Yours is packages/cart.'

  [[jobs]]
  name = 'review'
  fork = 'cart'
  prompt = 'Do not edit. Review the conversion.'

With --wait, the exit status is that of `roomd wait`.")]
pub struct Args {
    /// A TOML or JSON file with the inputs of thread_batch, or - for standard input
    plan: PathBuf,
    /// The GitHub repository to work in, in place of the plan's github_repo
    #[arg(short = 'r', long = "repo", alias = "github-repo", value_name = "OWNER/NAME")]
    github_repo: Option<String>,
    /// Jobs that name no repository work in Personal, even in a clone
    #[arg(long, conflicts_with = "github_repo")]
    personal: bool,
    #[command(flatten)]
    attach: Attach,
    /// Repeating the command with the same id starts nothing twice
    #[arg(long, value_name = "UUID")]
    request_id: Option<String>,
    /// Check the plan, and print what would start and in what order
    #[arg(short = 'n', long, conflicts_with_all = ["wait", "quiet"])]
    dry_run: bool,
    #[command(flatten)]
    confirm: Confirm,
    #[command(flatten)]
    afterwards: Afterwards,
}

impl Args {
    pub fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let mut plan = Plan::read(&self.plan)?;
        for (key, value) in [("github_repo", self.github_repo), ("request_id", self.request_id)] {
            if let Some(value) = value {
                plan.replace(key, value);
            }
        }
        let elsewhere = plan.files_from_elsewhere()?;
        if !elsewhere.is_empty() && !self.dry_run {
            let list = View::new()
                .line("The plan uploads files from outside this project's folder:")
                .list(elsewhere.iter().map(|path| view::name(&path.to_string_lossy())));
            self.confirm.require(&options.output(), &list, "Upload them")?;
        }
        plan.label_after(&self.plan);
        self.attach.add_to(&mut plan.arguments);
        let mut daemon = options.daemon()?;
        if self.personal {
            daemon.default_to_personal();
        } else if !plan.arguments.contains_key("github_repo") {
            daemon.default_to_clone()?;
        }
        if self.dry_run {
            let preview = daemon.call("batch_preview", &plan.arguments);
            return options.output().done(&preview.map_err(|error| plan.locate(error))?);
        }
        let started = daemon.start_batch(plan.arguments.clone());
        let started = started.map_err(|error| plan.locate(error))?;
        self.afterwards.run(options, &mut daemon, started, "group")
    }
}

impl Daemon {
    pub fn start_batch(&mut self, mut arguments: Map<String, Value>) -> anyhow::Result<Done> {
        // With an id, the batch can be sent again if the daemon dies.
        let request_id = arguments.entry("request_id").or_insert(Value::Null);
        if request_id.is_null() {
            *request_id = Uuid::new_v4().to_string().into();
        }
        let request = self.call_request("thread_batch", arguments, None);
        self.request_with_consent(&request)
    }
}
