//! The log. Only roomd's own events reach it: a library's may quote a prompt or a token.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};
use tracing::Level;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// The size of the log, and of the one older file that is kept.
const FILE_BYTES: usize = 2 << 20;

/// Logs to `file`, or else to stderr, until the guard is dropped.
pub fn start(file: Option<PathBuf>) -> io::Result<WorkerGuard> {
    let sink: Box<dyn Write + Send> = match file {
        Some(path) => {
            File::options().create(true).append(true).open(&path)?;
            let limit = ContentLimit::BytesSurpassed(FILE_BYTES);
            Box::new(FileRotate::new(path, AppendCount::new(1), limit, Compression::None, None))
        }
        None => Box::new(io::stderr()),
    };
    let (writer, guard) = NonBlockingBuilder::default().buffered_lines_limit(1024).finish(sink);
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(writer).with_target(false))
        .with(Targets::new().with_target("roomd", Level::INFO))
        .init();
    // The place alone: a panic's message may quote anything.
    std::panic::set_hook(Box::new(|panic| tracing::error!(at = ?panic.location(), "panic")));
    Ok(guard)
}
