//! Who gets an answer: the host, origin and content-type guards, and the caller proof.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::net::IpAddr;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tempfile::TempDir;
use uuid::Uuid;

use super::Server;
use crate::cloudroom::api::call::{Call, Reply, json_text, ok, refuse};
use crate::cloudroom::{Route, Variant};

const CHALLENGE_LIFETIME: Duration = Duration::from_secs(30);

/// The answer to a request that no handler may see.
pub fn check(server: &Server, route: Route, request: &Parts) -> Option<Response> {
    let header = |name: &str| request.headers.get(name).and_then(|value| value.to_str().ok());
    if route == Route::Health {
        return None;
    }
    let host = header("host").unwrap_or_default();
    let foreign_origin = header("origin").is_some_and(|origin| origin != format!("http://{host}"));
    if foreign_origin || !is_local(host) {
        return Some(refuse(403, "forbidden_origin", "Forbidden origin").into_response());
    }

    let token = header("x-cloudroom-caller");
    let proved = token.is_some_and(|token| server.callers.lock().tokens.contains(token));
    if server.variant == Variant::Newer && !route.is_open() && !proved {
        if route == Route::Socket {
            return Some(StatusCode::UNAUTHORIZED.into_response());
        }
        let reason = if token.is_some() { "invalid" } else { "required" };
        let refusal = refuse(401, "caller_proof_required", "This caller has not proved itself");
        return Some(([("x-cloudroom-caller-proof", reason)], refusal).into_response());
    }

    let is_json = header("content-type").is_some_and(|kind| kind.starts_with("application/json"));
    let needs_json =
        request.method != Method::GET && request.uri.path().starts_with("/api/v1/cloudroom");
    (needs_json && !is_json).then(|| json_text(415, json!({"message": "Use JSON"}).to_string()))
}

fn is_local(host: &str) -> bool {
    let name = host.rsplit_once(':').map_or(host, |(name, _port)| name);
    name == "localhost" || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
}

/// Open challenges and the tokens that were earned. A restart forgets both.
pub struct Callers {
    data_dir: TempDir,
    challenges: HashMap<String, (String, Instant)>,
    tokens: HashSet<String>,
}

impl Callers {
    pub fn new() -> Self {
        let data_dir = TempDir::new().expect("a temporary folder");
        let callers = Callers { data_dir, challenges: HashMap::new(), tokens: HashSet::new() };
        fs::DirBuilder::new().mode(0o700).create(callers.directory()).expect("a private folder");
        callers
    }

    pub fn directory(&self) -> PathBuf {
        self.data_dir.path().join("caller-proofs")
    }

    pub fn tokens(&self) -> Vec<String> {
        self.tokens.iter().cloned().collect()
    }

    pub fn forget(&mut self) {
        self.challenges.clear();
        self.tokens.clear();
    }

    pub fn challenge(&mut self) -> Reply {
        let (id, claim) = (format!("{}-{}", &random_hex()[..12], random_hex()), random_hex());
        self.challenges.insert(id.clone(), (claim.clone(), Instant::now()));
        ok(json!({"id": id, "claim": claim, "directory": self.directory()}))
    }

    pub fn prove(&mut self, call: &Call) -> Reply {
        let failed = || refuse(403, "caller_proof_failed", "The caller proof failed");
        let (claim, issued) = self.challenges.remove(&call.id).ok_or_else(failed)?;
        let claimed = call.fields().is_ok_and(|body| json!(body.0) == json!({"claim": claim}));
        let file = self.directory().join(&call.id);
        if !claimed || issued.elapsed() > CHALLENGE_LIFETIME || !holds(&file, &call.id) {
            return Err(failed());
        }
        fs::remove_file(file).map_err(|_| failed())?;
        let token = format!("{}-{}", random_hex(), &random_hex()[..10]);
        self.tokens.insert(token.clone());
        ok(json!({"token": token}))
    }
}

/// Whether `file` is a plain file of its folder's owner, with one link, that holds exactly `id`.
fn holds(file: &Path, id: &str) -> bool {
    let folder = file.parent().and_then(|folder| fs::metadata(folder).ok());
    let Some(uid) = folder.map(|folder| folder.uid()) else { return false };
    let is_plain = |meta: fs::Metadata| meta.is_file() && meta.nlink() == 1 && meta.uid() == uid;
    fs::symlink_metadata(file).is_ok_and(is_plain)
        && fs::read(file).is_ok_and(|text| text == id.as_bytes())
}

fn random_hex() -> String {
    Uuid::new_v4().simple().to_string()
}
