//! Running work that blocks, away from the async thread.

use std::io;

use serde_json::Value;
use tokio::sync::oneshot;
use tokio::sync::oneshot::error::RecvError;

use super::{Code, Error, Result};

/// Parsing or escaping this much text takes about a millisecond.
const LARGE_BYTES: usize = 256 << 10;

/// The work goes on to its end even if the future is dropped.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    run(work).await.map_err(|panic| Error::new(Code::OperationFailed, panic))?
}

/// For work on `bytes` of outside data. A little of it is done faster than it is handed over.
pub async fn blocking_if_large<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if bytes < LARGE_BYTES { work() } else { blocking(work).await }
}

/// About how long a value is as JSON, found without reading its text.
pub fn json_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 3,
        Value::Array(items) => items.iter().map(json_bytes).sum(),
        Value::Object(fields) => fields.iter().map(|(name, it)| name.len() + json_bytes(it)).sum(),
        _ => 8,
    }
}

/// For a caller that explains an I/O error in its own words.
pub async fn blocking_io<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    run(work).await.map_err(io::Error::other)?
}

/// For work that nobody waits for.
pub fn in_background(work: impl FnOnce() + Send + 'static) {
    // Boxed, so that tokio's task code is compiled once and not for each caller.
    tokio::task::spawn_blocking(Box::new(work) as Box<dyn FnOnce() + Send>);
}

/// Fails if the work panics, which the panic hook logs.
async fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, RecvError> {
    let (sender, outcome) = oneshot::channel();
    in_background(move || drop(sender.send(work())));
    outcome.await
}

/// For work on roomd's own files.
pub async fn on_disk<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T> {
    blocking(|| work().map_err(disk_failed)).await
}

pub fn disk_failed(cause: io::Error) -> Error {
    Error::new(
        Code::StorageUnavailable,
        format!("A working file of roomd's cannot be used: {cause}."),
    )
}
