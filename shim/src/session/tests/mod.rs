//! The session, driven by hand from both sides.

mod lines;
mod properties;
mod restarts;

use std::time::{Duration, Instant};

use roomd_proto::Version;
use roomd_proto::handshake::{DELIVERED_METHOD, RECEIPT_KEY};
use serde_json::{Value, json};

use super::{Due, Session, messages};

const RELEASE: Version = Version::new(1, 0, 0);

struct Bench {
    session: Session,
    now: Instant,
}

impl Bench {
    fn new() -> Self {
        let now = Instant::now();
        let mut session = Session::new(now);
        session.connected(RELEASE, now);
        Self { session, now }
    }

    /// After a legacy handshake.
    fn legacy() -> Self {
        let mut bench = Self::new();
        let id = bench.ask(json!(0), "initialize", json!({"protocolVersion": "2025-11-25"}));
        bench.answer(&id, json!({}));
        bench.client(notification(messages::INITIALIZED, json!({})));
        bench.client_gets();
        bench.daemon_gets();
        bench
    }

    fn client(&mut self, message: Value) {
        self.session.client_sent(format!("{message}\n").as_bytes());
    }

    fn daemon(&mut self, message: Value) {
        self.session.daemon_sent(format!("{message}\n").as_bytes());
    }

    /// Sends a request, and gives the id under which the daemon got it.
    fn ask(&mut self, id: Value, method: &str, params: Value) -> Value {
        self.client(request(id, method, params));
        self.daemon_gets().pop().expect("a forwarded request")["id"].take()
    }

    fn call(&mut self, id: u64) -> Value {
        self.ask(json!(id), "tools/call", json!({"_meta": {"progressToken": id}}))
    }

    fn answer(&mut self, id: &Value, result: Value) {
        self.daemon(response(id, result));
    }

    fn restart(&mut self, release: Version) {
        self.session.disconnected(false, self.now);
        self.session.connected(release, self.now);
    }

    fn client_gets(&mut self) -> Vec<Value> {
        let mut messages = Vec::new();
        while let bytes @ [_, ..] = self.session.for_client() {
            messages.push(serde_json::from_slice(bytes).unwrap());
            self.session.written_to_client(bytes.len());
        }
        messages
    }

    fn daemon_gets(&mut self) -> Vec<Value> {
        let mut messages = Vec::new();
        while let bytes @ [_, ..] = self.session.for_daemon() {
            messages.push(serde_json::from_slice(bytes).unwrap());
            self.session.written_to_daemon(bytes.len(), self.now);
        }
        messages
    }
}

fn request(id: Value, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

fn response(id: &Value, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}

fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

fn cancel(id: Value) -> Value {
    notification(messages::CANCELLED, json!({"requestId": id}))
}

fn with_receipt(receipt: &str) -> Value {
    json!({"content": [], "_meta": {RECEIPT_KEY: receipt}})
}

fn delivered(receipt: &str) -> Value {
    notification(DELIVERED_METHOD, json!({"receipt": receipt}))
}

fn methods(messages: &[Value]) -> Vec<&str> {
    messages.iter().map(|message| message["method"].as_str().unwrap()).collect()
}
