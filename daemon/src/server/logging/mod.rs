//! The log. Only roomd's own events reach it: a library's may quote a prompt or a token.

mod rate_limit;

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};
use roomd_proto::environment::Environment;
use tracing::Level;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use self::rate_limit::RateLimit;
use crate::core::log;
use crate::core::settings::Settings;

/// The size of the log, and of the one older file that is kept.
const FILE_BYTES: usize = 2 << 20;

/// Dropping it writes the last lines.
pub struct Log {
    rate_limit: RateLimit,
    _writer: WorkerGuard,
}

/// Logs to `file`, or else to stderr.
pub fn start(file: Option<PathBuf>) -> io::Result<Log> {
    let sink: Box<dyn Write + Send> = match file {
        Some(path) => {
            File::options().create(true).append(true).open(&path)?;
            let limit = ContentLimit::BytesSurpassed(FILE_BYTES);
            Box::new(FileRotate::new(path, AppendCount::new(1), limit, Compression::None, None))
        }
        None => Box::new(io::stderr()),
    };
    let (writer, guard) = NonBlockingBuilder::default().buffered_lines_limit(1024).finish(sink);

    let setting = configured_level();
    let level = setting.as_ref().copied().unwrap_or(Level::INFO);
    let rate_limit = if level == Level::DEBUG { RateLimit::off() } else { RateLimit::on() };
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(writer).with_target(false))
        .with(rate_limit.clone())
        .with(Targets::new().with_target("roomd", level))
        .init();
    // Only the location is logged, because a panic's message may quote anything.
    std::panic::set_hook(Box::new(|panic| tracing::error!(at = ?panic.location(), "panic")));

    // The daemon must run in order to tell its clients what is wrong with their settings.
    if let Err(error) = setting {
        tracing::warn!("logging at info level: {error}");
    }
    Ok(Log { rate_limit, _writer: guard })
}

/// The error names a variable or a line, and never quotes a value.
fn configured_level() -> anyhow::Result<Level> {
    Ok(log::level(Settings(&Environment::load(None)?))?)
}

impl Log {
    /// Has to run for as long as the daemon does, since it also renews the limits.
    pub fn report_left_out_lines(&self) -> impl Future<Output = ()> + use<> {
        let rate_limit = self.rate_limit.clone();
        async move {
            loop {
                tokio::time::sleep(rate_limit::PERIOD).await;
                rate_limit.end_period();
            }
        }
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        self.rate_limit.end_period();
    }
}
