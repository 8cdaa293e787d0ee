//! Asks an editor which folders it has open. Cursor and VS Code start a server from the user's
//! settings in the home folder, so the shim's own directory does not tell.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rmcp::model::ProtocolVersion;
use tokio::sync::Mutex;
use url::Url;

use super::Context;
use crate::core::Caller;

const TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Roots {
    are_current: AtomicBool,
    /// Keeps later calls waiting, in their order, while the client is asked.
    asking: Mutex<()>,
}

impl Roots {
    pub fn changed(&self) {
        self.are_current.store(false, Ordering::Relaxed);
    }

    /// Brings the caller's workspaces up to date.
    pub async fn refresh(&self, caller: &Caller, context: &Context) {
        let _turn = self.asking.lock().await;
        if self.are_current.swap(true, Ordering::Relaxed) || !can_ask(context) {
            return;
        }
        if !is_outside_any_project(caller).await {
            return;
        }
        #[expect(deprecated, reason = "editors have no other way to name their folders")]
        let uris = async {
            let answer = context.peer.list_roots().await.ok()?;
            Some(Vec::from_iter(answer.roots.into_iter().map(|root| root.uri)))
        };
        match tokio::time::timeout(TIMEOUT, uris).await {
            Ok(Some(uris)) => caller.set_roots(uris.iter().filter_map(|uri| path(uri)).collect()),
            _ => tracing::warn!("the client did not list its roots"),
        }
    }
}

/// In the modern protocol a server sends no requests.
fn can_ask(context: &Context) -> bool {
    let is_modern =
        context.protocol_version().is_some_and(|era| era >= ProtocolVersion::V_2026_07_28);
    !is_modern && context.client_capabilities().is_some_and(|client| client.roots.is_some())
}

async fn is_outside_any_project(caller: &Caller) -> bool {
    // The shim's directory has its links resolved, and `HOME` may not.
    let home = caller.settings().home();
    let home = tokio::fs::canonicalize(&home).await.unwrap_or(home);
    caller.directory == home || caller.directory == Path::new("/")
}

/// `None` for a folder on another machine. Some clients send a plain path.
fn path(uri: &str) -> Option<PathBuf> {
    if uri.starts_with('/') {
        return Some(uri.into());
    }
    Url::parse(uri).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
}
