//! News for whoever watches `/v1/stream`. It carries metadata only, and is lost if nobody listens.

use serde_json::Value;
use tokio::sync::broadcast;

const BACKLOG: usize = 1024;

#[derive(Clone)]
pub struct News {
    pub topic: &'static str,
    pub data: Value,
}

pub struct Feed(broadcast::Sender<News>);

impl Default for Feed {
    fn default() -> Self {
        Self(broadcast::Sender::new(BACKLOG))
    }
}

impl Feed {
    pub fn publish(&self, topic: &'static str, data: impl FnOnce() -> Value) {
        if self.0.receiver_count() > 0 {
            let _ = self.0.send(News { topic, data: data() });
        }
    }

    pub fn subscribe(&self) -> broadcast::Receiver<News> {
        self.0.subscribe()
    }
}
