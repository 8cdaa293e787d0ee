//! A blocking MCP client that drives the built shim with raw JSON, as a coding agent does.

mod launch;
mod reply;

use std::collections::{HashMap, VecDeque};
use std::fs;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

pub use self::launch::Launch;
pub use self::reply::Reply;
use crate::process::Spawned;
use crate::wait::DEADLINE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Era {
    /// 2025-11-25: `initialize` first, and forms are requests from the server.
    Legacy,
    /// 2026-07-28: every request describes its client, and forms are results.
    Modern,
}

impl Era {
    pub const BOTH: [Self; 2] = [Self::Legacy, Self::Modern];
}

/// A request that has been sent. The number is its first id, and its progress token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Call(pub u64);

/// A question for the person.
#[derive(Clone, Debug)]
pub struct Form {
    pub message: String,
    pub schema: Value,
    /// The id of a legacy request, or the key of a modern one.
    pub id: Value,
    /// The modern era's `requestState`.
    pub state: Value,
    call: Call,
}

/// Why nothing came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Silence {
    TimedOut,
    Closed,
}

/// Dropping it kills its shim.
pub struct Agent {
    shim: Spawned,
    era: Era,
    info: Value,
    capabilities: Value,
    input: UnixStream,
    output: BufReader<UnixStream>,
    timeout: Option<Duration>,
    stderr: NamedTempFile,
    /// The part of a line that came before a timeout.
    line: Vec<u8>,
    /// Messages that nobody has asked for yet.
    inbox: VecDeque<Value>,
    /// Each open call's latest request. A modern form is answered by repeating it under a new id.
    calls: HashMap<Call, Value>,
    last_id: u64,
}

impl Agent {
    /// Opens the session, and gives the reply to `initialize` or `server/discover`.
    #[track_caller]
    pub fn handshake(&mut self) -> Reply {
        if self.era == Era::Modern {
            return self.request("server/discover", json!({}));
        }
        let params = json!({
            "protocolVersion": "2025-11-25",
            "capabilities": self.capabilities,
            "clientInfo": self.info,
        });
        let reply = self.request("initialize", params);
        self.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        reply
    }

    /// The entries of `tools/list`.
    #[track_caller]
    pub fn tools(&mut self) -> Vec<Value> {
        let reply = self.request("tools/list", json!({}));
        reply.result()["tools"].as_array().expect("a list of tools").clone()
    }

    #[track_caller]
    pub fn tool_names(&mut self) -> Vec<String> {
        self.tools().iter().filter_map(|tool| Some(tool["name"].as_str()?.to_owned())).collect()
    }

    /// Calls a tool and waits for its reply.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Reply {
        let call = self.start(tool, arguments);
        self.finish(call)
    }

    /// Calls a tool, to `finish` later.
    pub fn start(&mut self, tool: &str, arguments: Value) -> Call {
        let meta = json!({"progressToken": self.last_id + 1});
        self.start_request(
            "tools/call",
            json!({"name": tool, "arguments": arguments, "_meta": meta}),
        )
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Reply {
        let call = self.start_request(method, params);
        self.finish(call)
    }

    pub fn start_request(&mut self, method: &str, mut params: Value) -> Call {
        if self.era == Era::Modern {
            let meta = &mut params["_meta"];
            meta["io.modelcontextprotocol/protocolVersion"] = json!("2026-07-28");
            meta["io.modelcontextprotocol/clientInfo"] = self.info.clone();
            meta["io.modelcontextprotocol/clientCapabilities"] = self.capabilities.clone();
        }
        let call = Call(self.last_id + 1);
        self.issue(call, json!({"jsonrpc": "2.0", "method": method, "params": params}));
        call
    }

    #[track_caller]
    pub fn finish(&mut self, call: Call) -> Reply {
        let reply = self.try_finish(call, DEADLINE);
        self.expect("a reply", reply)
    }

    /// Waits at most `timeout` for the reply. After a timeout the call is still open.
    pub fn try_finish(&mut self, call: Call, timeout: Duration) -> Result<Reply, Silence> {
        let id = self.calls[&call]["id"].clone();
        let message = self.try_receive(timeout, |message| answers(message, &id))?;
        self.calls.remove(&call);
        let (progress, others): (VecDeque<_>, _) =
            self.inbox.drain(..).partition(|message| reports_on(message, call));
        self.inbox = others;
        let progress = progress.into_iter().map(|mut message| message["params"].take()).collect();
        Ok(Reply { message, progress })
    }

    pub fn cancel(&mut self, call: Call) {
        let id = self.calls.get(&call).map_or(json!(call.0), |request| request["id"].clone());
        let params = json!({"requestId": id});
        self.send(
            &json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}),
        );
    }

    /// Waits for the call's next progress notification, and gives its parameters.
    #[track_caller]
    pub fn progress(&mut self, call: Call) -> Value {
        self.receive(|message| reports_on(message, call))["params"].take()
    }

    /// Waits for the call to ask the person something.
    #[track_caller]
    pub fn form(&mut self, call: Call) -> Form {
        let id = self.calls[&call]["id"].clone();
        let message = self
            .receive(|message| message["method"] == "elicitation/create" || answers(message, &id));
        let inputs = message["result"]["inputRequests"].as_object();
        let (id, params) = match inputs.and_then(|inputs| inputs.iter().next()) {
            Some((key, input)) => (json!(key), &input["params"]),
            None => (message["id"].clone(), &message["params"]),
        };
        let Some(text) = params["message"].as_str() else { panic!("expected a form: {message:#}") };
        let state = message["result"]["requestState"].clone();
        Form {
            message: text.to_owned(),
            schema: params["requestedSchema"].clone(),
            id,
            state,
            call,
        }
    }

    /// Submits a form with these field values. `finish` then gives the call's reply.
    pub fn accept(&mut self, form: &Form, content: Value) {
        self.answer(form, json!({"action": "accept", "content": content}));
    }

    /// Gives any answer to a form, such as `{"action": "decline"}`.
    pub fn answer(&mut self, form: &Form, answer: Value) {
        if self.era == Era::Legacy {
            return self.send(&json!({"jsonrpc": "2.0", "id": form.id, "result": answer}));
        }
        let mut request = self.calls[&form.call].clone();
        request["params"]["inputResponses"] = json!({form.id.as_str().expect("a key"): answer});
        if !form.state.is_null() {
            request["params"]["requestState"] = form.state.clone();
        }
        self.issue(form.call, request);
    }

    pub fn send(&mut self, message: &Value) {
        self.send_raw(format!("{message}\n"));
    }

    /// Writes exactly these bytes. If the shim is gone, the next read says so.
    pub fn send_raw(&mut self, bytes: impl AsRef<[u8]>) {
        let _ = self.input.write_all(bytes.as_ref());
    }

    /// Takes the earliest message that is `wanted`, waiting for one if need be.
    #[track_caller]
    pub fn receive(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        let message = self.try_receive(DEADLINE, wanted);
        self.expect("a message", message)
    }

    pub fn try_receive(
        &mut self,
        timeout: Duration,
        wanted: impl Fn(&Value) -> bool,
    ) -> Result<Value, Silence> {
        if let Some(message) =
            self.inbox.iter().position(&wanted).and_then(|at| self.inbox.remove(at))
        {
            return Ok(message);
        }
        let began = Instant::now();
        loop {
            let message = self.read(timeout)?;
            if wanted(&message) {
                return Ok(message);
            }
            self.inbox.push_back(message);
            if began.elapsed() > timeout {
                return Err(Silence::TimedOut);
            }
        }
    }

    /// Takes every message that has been read but not asked for.
    pub fn unclaimed(&mut self) -> Vec<Value> {
        self.inbox.drain(..).collect()
    }

    pub fn pid(&self) -> u32 {
        self.shim.pid()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(self.stderr.path()).expect("the shim prints UTF-8")
    }

    /// Ends the shim's input, as a client does when it quits.
    pub fn close_input(&mut self) {
        let _ = self.input.shutdown(Shutdown::Write);
    }

    pub fn signal(&self, signal: Signal) {
        self.shim.signal(signal);
    }

    /// Sends SIGKILL and waits for the exit.
    pub fn kill(&self) {
        self.shim.kill();
    }

    /// Waits for the shim to exit.
    #[track_caller]
    pub fn exit_status(&self) -> ExitStatus {
        self.shim.exit_status()
    }

    fn issue(&mut self, call: Call, mut request: Value) {
        self.last_id += 1;
        request["id"] = json!(self.last_id);
        self.send(&request);
        self.calls.insert(call, request);
    }

    fn read(&mut self, timeout: Duration) -> Result<Value, Silence> {
        if self.timeout.replace(timeout) != Some(timeout) {
            // Zero is not a valid timeout. This fails only once the shim has gone.
            let timeout = timeout.max(Duration::from_micros(1));
            let _ = self.output.get_ref().set_read_timeout(Some(timeout));
        }
        match self.output.read_until(b'\n', &mut self.line) {
            Ok(_) if self.line.ends_with(b"\n") => {}
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => return Err(Silence::TimedOut),
            Ok(_) | Err(_) => return Err(Silence::Closed),
        }
        let message = serde_json::from_slice(&self.line).unwrap_or_else(|cause| {
            panic!("the shim printed {:?}: {cause}", String::from_utf8_lossy(&self.line))
        });
        self.line.clear();
        Ok(message)
    }

    #[track_caller]
    fn expect<T>(&self, what: &str, outcome: Result<T, Silence>) -> T {
        match outcome {
            Ok(value) => value,
            Err(silence) => panic!(
                "expected {what}: {silence:?}\nstderr: {}\nunclaimed: {:#}",
                self.stderr(),
                json!(self.inbox)
            ),
        }
    }
}

fn answers(message: &Value, id: &Value) -> bool {
    message["id"] == *id && message.get("method").is_none()
}

fn reports_on(message: &Value, call: Call) -> bool {
    message["method"] == "notifications/progress" && message["params"]["progressToken"] == call.0
}
