//! The log's level, and its line for each request to an outside service.
//!
//! A line holds only roomd's own words, ids, codes and numbers. Never log the message of an
//! [`Error`](super::Error) or of an outside service: it may quote a prompt or a token.

use std::fmt::Display;
use std::time::{Duration, Instant};

use tracing::Level;

use super::settings::{BadSetting, Settings, Variable};

pub const LEVEL: Variable = Variable::new(
    "ROOMD_LOG",
    "info",
    "`debug` logs every request to an outside service. The daemon reads it when it starts, from \
     `~/.config/roomd/env` or its own environment, and not from an agent's",
);

/// A request that is dropped sooner than this was most likely cancelled, and did not hang.
const HUNG_AFTER: Duration = Duration::from_secs(2);

pub fn level(settings: Settings) -> Result<Level, BadSetting> {
    match settings.text(LEVEL).map(str::to_ascii_lowercase).as_deref() {
        Some("info") | None => Ok(Level::INFO),
        Some("debug") => Ok(Level::DEBUG),
        Some(_) => Err(settings.refuse(LEVEL.name, "must be info or debug")),
    }
}

#[derive(Clone, Copy)]
pub enum Service {
    Cloudroom,
    CloudroomSocket,
    RoomCli,
    Cloudron,
    Gh,
}

/// Times one request. A failure is logged as a warning, and a success at debug level.
pub struct RequestLog {
    service: Service,
    route: String,
    began: Instant,
    is_written: bool,
}

impl RequestLog {
    /// The query is left out of the route, because it may hold names or search words.
    pub fn begin(service: Service, method: &str, path: &str) -> Self {
        let route = format!("{method} {}", without_query(path));
        Self { service, route, began: Instant::now(), is_written: false }
    }

    pub fn succeeded(mut self, status: impl Display) {
        self.write(false, &status);
    }

    pub fn failed(mut self, status: impl Display) {
        self.write(true, &status);
    }

    fn write(&mut self, is_failure: bool, status: &dyn Display) {
        self.is_written = true;
        let (route, ms) = (self.route.as_str(), self.began.elapsed().as_millis());
        // The log limits each call site apart, so one service's outage cannot hide another's.
        macro_rules! line {
            ($service:literal) => {
                if is_failure {
                    tracing::warn!(service = %$service, route, %status, ms, "request failed")
                } else {
                    tracing::debug!(service = %$service, route, %status, ms, "request")
                }
            };
        }
        match self.service {
            Service::Cloudroom => line!("cloudroom"),
            Service::CloudroomSocket => line!("cloudroom-socket"),
            Service::RoomCli => line!("room-cli"),
            Service::Cloudron => line!("cloudron"),
            Service::Gh => line!("gh"),
        }
    }
}

impl Drop for RequestLog {
    fn drop(&mut self) {
        if !self.is_written {
            self.write(self.began.elapsed() >= HUNG_AFTER, &"abandoned");
        }
    }
}

pub fn without_query(path: &str) -> &str {
    path.split_once('?').map_or(path, |(route, _)| route)
}
