//! A stand-in for Cloudroom's `room-cli`, which talks to the simulator at `ROOM_SERVER_URL`.
//!
//! It always prints JSON. Two variables are its own:
//! - `SIM_CLI_VARIANT=older` makes the newer flags usage errors, and failures print no JSON.
//! - `SIM_CLI_LOG=FILE` appends a line of JSON for each run: `args`, `env`, `cwd` and `pid`.

mod args;
mod client;
mod reads;
mod writes;

use std::collections::BTreeMap;
use std::io::Write;
use std::process::ExitCode;
use std::{env, fs};

use roomd_tests::cloudroom::bad_json;
use serde_json::{Value, json};

use args::Args;
use client::Client;

pub enum Failure {
    Usage(String),
    Http {
        status: i32,
        body: Value,
    },
    /// The request may have arrived.
    Connection,
    Other(String),
}

impl Failure {
    fn text(&self) -> String {
        match self {
            Failure::Usage(text) | Failure::Other(text) => text.clone(),
            Failure::Http { status, body } => {
                format!("HTTP {status}: {}", body["message"].as_str().unwrap_or("Request failed"))
            }
            Failure::Connection => {
                "Cannot connect to Cloudroom server. Ensure it is running.".to_owned()
            }
        }
    }
}

type Command = fn(&mut Client, &Args) -> Result<Value, Failure>;

/// Each command with its options. A trailing `=` takes a value; a leading `+` is newer only.
#[rustfmt::skip]
const COMMANDS: &[(&str, &str, Command)] = &[
    ("thread spawn", "machine= project= provider= model= prompt= +prompt-file= reasoning-level= title= base-branch= request-id= service-tier= visibility=", writes::spawn),
    ("thread tell", "mode= model= reasoning-level= +request-id= +message-file=", writes::tell),
    ("thread update", "title= model= reasoning-level= provider= visibility=", writes::update),
    ("thread stop", "", writes::stop),
    ("thread show", "work-status git-diff", reads::show),
    ("thread output", "", |client, args| client.get(&format!("/threads/{}/output", args.id()?))),
    ("thread log", "format= after-seq= limit= all", reads::log),
    ("thread list", "project= parent-thread= status= provider= machine= archived include-archived include-hidden sort= limit= all", reads::list),
    ("thread interactions list", "", |client, args| client.get(&format!("/threads/{}/interactions", args.id()?))),
    ("thread queue list", "", |client, args| client.get(&format!("/threads/{}/queued-messages", args.id()?))),
    ("project list", "include-personal hidden", reads::projects),
    ("project show", "", |client, args| client.get(&format!("/projects/{}", args.id()?))),
    ("cloud status", "", |client, _| client.get("/cloudroom")),
    ("cloud thread-workspace", "", |client, args| client.get(&format!("/cloudroom/threads/{}/workspace", args.id()?))),
    ("cloud retry-start", "", writes::retry_start),
];

fn main() -> ExitCode {
    let words: Vec<String> = env::args().skip(1).collect();
    log_run(&words);
    match run(&words) {
        Ok(answer) => {
            print_json(&answer);
            ExitCode::SUCCESS
        }
        Err(failure) => {
            let label = if matches!(failure, Failure::Usage(_)) { "error" } else { "Error" };
            eprintln!("{label}: {}", failure.text());
            ExitCode::FAILURE
        }
    }
}

fn run(words: &[String]) -> Result<Value, Failure> {
    for (name, options, command) in COMMANDS {
        let length = name.split(' ').count();
        if words.iter().take(length).eq(name.split(' ')) {
            let args = Args::parse(&words[length..], options)?;
            return command(&mut Client::from_env()?, &args);
        }
    }
    Err(Failure::Usage(format!("unknown command '{}'", words.join(" "))))
}

fn is_newer() -> bool {
    env::var("SIM_CLI_VARIANT").as_deref() != Ok("older")
}

fn print_json(value: &Value) {
    let json = bad_json::to_wire(&format!("{value:#}\n"));
    // Whoever started this may be gone by now.
    let _ = std::io::stdout().write_all(json.as_bytes());
}

fn log_run(args: &[String]) {
    let Some(path) = env::var_os("SIM_CLI_LOG") else { return };
    let run = json!({
        "args": args,
        "env": env::vars().collect::<BTreeMap<_, _>>(),
        "cwd": env::current_dir().ok(),
        "pid": std::process::id(),
    });
    let file = fs::OpenOptions::new().create(true).append(true).open(path);
    file.and_then(|mut file| file.write_all(format!("{run}\n").as_bytes()))
        .expect("a writable log");
}
