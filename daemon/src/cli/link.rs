//! A command's connection to the daemon. Like the shim, it sends a request again if the daemon dies.

use std::io::ErrorKind;
use std::path::Path;
use std::time::{Duration, Instant};

use roomd_proto::control::{Done, Request};
use roomd_proto::environment::Environment;
use roomd_proto::handshake::{Greeting, Role};
use roomd_proto::limits::{CRASH_WINDOW, MAX_CRASHES};
use roomd_shim::{Client, Link};
use serde::Serialize;
use serde_json::json;
use strum::{EnumMessage, IntoStaticStr};
use uuid::Uuid;

use super::exchange::{Exchange, is_timeout};
use crate::core::Error;
use crate::core::view::View;

/// The tools of the commands that only read. Any other call may have had an effect.
const READS: &[&str] = &[
    "archive_preview",
    "batch_preview",
    "checkout_list",
    "clone_repository",
    "default_review",
    "group_threads",
    "id_complete",
    "job_explain",
    "job_overview",
    "job_retry",
    "job_trace",
    "job_under_way",
    "request_list",
    "request_show",
    "thread_card",
    "thread_diff",
    "thread_file",
    "thread_get",
    "thread_list",
    "thread_log",
    "thread_models",
    "thread_patch",
    "thread_transcript",
    "thread_wait",
];

/// The shim gives the same code to an agent.
#[derive(Clone, Copy, EnumMessage, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum Code {
    DaemonUnavailable,
}

pub struct Daemon {
    pub client: Client,
    link: Option<Link>,
    calls: u64,
}

impl Daemon {
    pub fn locate(env_file: Option<&Path>) -> anyhow::Result<Self> {
        Ok(Self { client: Client::new(Role::Terminal, env_file)?, link: None, calls: 0 })
    }

    /// A second connection with the same settings, for another thread.
    pub fn another(&self) -> Self {
        let mut client = self.client.clone();
        // The id of a write follows from the session and the number of the call.
        client.hello.session = Uuid::new_v4();
        Self { client, link: None, calls: 0 }
    }

    /// Goes on with other settings. The daemon reads them once per connection.
    pub fn with_settings(&mut self, environment: Environment) -> &mut Self {
        self.client.hello.environment = environment;
        self.link = None;
        self
    }

    /// Connects if it can, and never starts a daemon.
    pub fn is_running(&mut self) -> anyhow::Result<bool> {
        if self.link.is_none() {
            self.link = self.client.connect_running()?;
        }
        Ok(self.link.is_some())
    }

    pub fn call(&mut self, tool: &str, arguments: impl Serialize) -> anyhow::Result<Done> {
        let request = self.call_request(tool, arguments, None);
        self.request(&request)
    }

    /// `arguments` is a struct or an object.
    pub fn call_request(
        &mut self,
        tool: &str,
        arguments: impl Serialize,
        timeout: Option<Duration>,
    ) -> Request {
        let arguments = json!(arguments).as_object().cloned().unwrap_or_default();
        self.calls += 1;
        Request::Call {
            tag: self.calls,
            tool: tool.to_owned(),
            arguments,
            timeout,
            sent_after: None,
        }
    }

    /// Starts a daemon if there is none. A tool's failure is a [`core::Error`](crate::core::Error).
    pub fn request(&mut self, request: &Request) -> anyhow::Result<Done> {
        self.follow(request, |_| {})
    }

    pub fn follow(
        &mut self,
        request: &Request,
        mut progress: impl FnMut(View),
    ) -> anyhow::Result<Done> {
        let (mut request, mut crashes, mut was_sent) = (request.clone(), 0, false);
        loop {
            let began = Instant::now();
            let mut link = match self.link.take().map_or_else(|| self.client.connect(), Ok) {
                Ok(link) => link,
                Err(cause) if was_sent => return Err(unavailable(&request, true, cause).into()),
                Err(cause) => return Err(cause.into()),
            };
            if link.greeting.control_version < request.required_version() {
                return Err(unavailable(&request, was_sent, too_old(&link.greeting)).into());
            }
            let sent_at = Instant::now();
            if let Request::Call { sent_after, .. } = &mut request {
                *sent_after = Some(link.opened.elapsed());
            }
            let mut exchange = Exchange::new(&mut link, &request);
            let answer = exchange.send().and_then(|()| {
                was_sent = true;
                exchange.receive(&mut progress)
            });
            match answer {
                Ok(result) => {
                    self.link = Some(link);
                    return Ok(result?);
                }
                // If the daemon wakes, the closed connection cancels what it has not yet sent.
                Err(cause) if is_timeout(&cause) => {
                    let stuck = roomd_shim::Error::Stuck(link.greeting.pid);
                    return Err(unavailable(&request, was_sent, stuck).into());
                }
                // Sending it again would only get the same answer.
                Err(cause) if cause.kind() == ErrorKind::InvalidData => {
                    let cause = unreadable_response(&link.greeting, &cause);
                    return Err(unavailable(&request, was_sent, cause).into());
                }
                Err(_) if sent_at.elapsed() >= CRASH_WINDOW => crashes = 0,
                Err(_) if crashes + 1 < MAX_CRASHES => crashes += 1,
                Err(cause) => {
                    let log = self.client.paths.log();
                    let cause =
                        format!("the daemon keeps hanging up ({cause}); see {}", log.display());
                    return Err(unavailable(&request, was_sent, cause).into());
                }
            }
            if let Request::Call { timeout: Some(left), .. } = &mut request {
                *left = left.saturating_sub(began.elapsed());
            }
        }
    }

    /// Returns once the daemon has let go of its socket. False if none was running.
    pub fn shut_down(&mut self, request: &Request) -> anyhow::Result<bool> {
        self.is_running()?;
        let Some(mut link) = self.link.take() else { return Ok(false) };
        let mut exchange = Exchange::new(&mut link, request);
        match exchange.send().and_then(|()| exchange.await_hang_up()) {
            Err(cause) if is_timeout(&cause) => {
                Err(roomd_shim::Error::Stuck(link.greeting.pid).into())
            }
            // A daemon that hangs up in any way has done as it was told.
            _ => Ok(true),
        }
    }
}

pub fn too_old(daemon: &Greeting) -> String {
    format!(
        "The running daemon (pid {}) is from an older build than this command, and cannot serve \
         it. Run `roomd shutdown`, then repeat the command. A shutdown ends any local tasks that \
         are running. Cloud threads go on.",
        daemon.pid
    )
}

pub fn unreadable_response(daemon: &Greeting, cause: &std::io::Error) -> String {
    format!(
        "This command cannot read the answer of the daemon (pid {}, release {}): {cause}. Keep one \
         copy of roomd installed, and run `roomd shutdown` so that its daemon starts.",
        daemon.pid, daemon.version
    )
}

/// The error for a request that no daemon answered.
fn unavailable(request: &Request, was_sent: bool, cause: impl std::fmt::Display) -> Error {
    let error = Error::new(Code::DaemonUnavailable, cause);
    match request {
        Request::Call { tool, arguments, .. } if was_sent && !READS.contains(&tool.as_str()) => {
            let error = error
                .unknown_if(true)
                .guide("Once the daemon answers, `roomd requests` shows whether it was sent.");
            match arguments.get("request_id").filter(|id| id.is_string()) {
                Some(id) => error.with("request_id", id),
                None => error,
            }
        }
        Request::Decide { .. } => error.unknown_if(was_sent),
        _ => error,
    }
}
