//! HTTP to the server, with the caller proof.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::{env, fs};

use minreq::Method;
use roomd_tests::cloudroom::bad_json;
use serde_json::{Value, json};

use crate::Failure;

pub struct Client {
    origin: String,
    token: Option<String>,
}

impl Client {
    /// Unlike the real CLI this has no default server, so that it can never reach a real one.
    pub fn from_env() -> Result<Self, Failure> {
        let origin = env::var("ROOM_SERVER_URL");
        let origin = origin.map_err(|_| Failure::Other("ROOM_SERVER_URL is not set".to_owned()))?;
        Ok(Client { origin: origin.trim_end_matches('/').to_owned(), token: None })
    }

    pub fn get(&mut self, path: &str) -> Result<Value, Failure> {
        self.call(Method::Get, path, None)
    }

    pub fn write(&mut self, method: Method, path: &str, body: &Value) -> Result<Value, Failure> {
        if self.token.is_none() {
            self.token = self.prove();
        }
        self.call(method, path, Some(body))
    }

    fn call(&mut self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, Failure> {
        match self.send(method.clone(), path, body) {
            Err(Failure::Http { status: 401, .. }) => {
                self.token = self.prove();
                self.send(method, path, body)
            }
            answer => answer,
        }
    }

    /// Earns a token. An older server has none to give, and needs none.
    fn prove(&self) -> Option<String> {
        let challenge = self.send(Method::Post, "/caller-proofs", Some(&json!({}))).ok()?;
        let id = challenge["id"].as_str()?;
        let path = Path::new(challenge["directory"].as_str()?).join(id);
        let file = fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path);
        file.and_then(|mut file| file.write_all(id.as_bytes())).ok()?;
        let claim = json!({"claim": challenge["claim"]});
        let proof = self.send(Method::Post, &format!("/caller-proofs/{id}"), Some(&claim));
        // After a successful proof the server has removed it already.
        let _ = fs::remove_file(path);
        Some(proof.ok()?["token"].as_str()?.to_owned())
    }

    fn send(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, Failure> {
        let url = format!("{}/api/v1{path}", self.origin);
        let mut request = minreq::Request::new(method, url).with_follow_redirects(false);
        if let Some(token) = &self.token {
            request = request.with_header("x-cloudroom-caller", token);
        }
        if let Some(body) = body {
            request =
                request.with_header("content-type", "application/json").with_body(body.to_string());
        }
        let response = request.send().map_err(|_| Failure::Connection)?;
        // minreq makes up a response, with no headers, when the connection closes unanswered.
        if response.headers.is_empty() {
            return Err(Failure::Connection);
        }
        let body =
            serde_json::from_str(&bad_json::from_wire(response.as_str().unwrap_or_default()));
        match response.status_code {
            200..300 => body.map_err(|_| Failure::Other("Unexpected token in JSON".to_owned())),
            status => {
                // For an HTML page, the real CLI prints the status line's words.
                let body = body.unwrap_or_else(|_| json!({"message": response.reason_phrase}));
                Err(Failure::Http { status, body })
            }
        }
    }
}
