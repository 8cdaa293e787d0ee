//! Removes the values of apps' environment variables from Cloudron's free-text messages.
//!
//! Anyone can set a value in the dashboard at any time. So the environments are read after the text
//! that may quote them, every time.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::time::timeout;

use super::PARALLEL_READS;
use crate::backends::cloudron::client::Client;
use crate::backends::cloudron::error::Failure;
use crate::backends::cloudron::text::Text;
use crate::core::Result;

const WITHHELD: &str = "(Withheld: it may quote a secret, and the apps could not be read.)";

/// After this long a text is withheld, so that the rest of the result still arrives.
const SCREEN_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
struct AppId {
    id: String,
}

#[derive(Deserialize)]
struct AppEnvironment {
    env: Option<Map<String, Value>>,
}

impl Client {
    /// Fails unless every app's environment is known afterwards.
    pub async fn learn_every_environment(&self) -> Result<()> {
        let apps = self.list::<AppId>(&["apps"]).await?;
        if apps.unreadable > 0 {
            let message = "Cloudron lists an app without an id, so its secrets cannot be hidden.";
            return Err(Failure::BadResponse.because(message).guide("Use the dashboard for this."));
        }
        let reads = stream::iter(apps.readable).map(|app| self.learn_environment(app));
        reads.buffer_unordered(PARALLEL_READS).try_collect().await
    }

    async fn learn_environment(&self, app: AppId) -> Result<()> {
        match self.get::<AppEnvironment>(&["apps", &app.id]).await {
            Ok(app) => self.secrets.learn_all(app.env.iter().flatten()),
            // It has been uninstalled since the list was read.
            Err(error) if error.is(Failure::NotFound) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Redacts texts that may quote any app's environment. If some environment cannot be read, the
    /// texts are withheld instead.
    pub async fn redact<'a>(&self, texts: impl IntoIterator<Item = &'a mut Text>) {
        let texts: Vec<_> = texts.into_iter().filter(|text| !text.is_empty()).collect();
        if texts.is_empty() {
            return;
        }
        let learned = timeout(SCREEN_TIMEOUT, self.learn_every_environment()).await;
        let is_known = matches!(learned, Ok(Ok(())));
        for text in texts {
            *text = if is_known { self.quote(text).into() } else { WITHHELD.into() };
        }
    }
}
