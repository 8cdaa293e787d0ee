//! Running work that blocks, away from the async thread.

use std::io;

use serde_json::Value;
use tokio::sync::oneshot;

use super::{Code, Error, Result};

/// Parsing or escaping this much text takes about a millisecond.
const LARGE_BYTES: usize = 256 << 10;

/// The work goes on to its end even if the future is dropped.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, outcome) = oneshot::channel();
    // Boxed, so that tokio's task code is compiled once and not for each caller.
    let task: Box<dyn FnOnce() + Send> = Box::new(move || drop(sender.send(work())));
    let finished = tokio::task::spawn_blocking(task).await;
    finished.map_err(|panic| Error::new(Code::OperationFailed, panic))?;
    outcome.await.map_err(|lost| Error::new(Code::OperationFailed, lost))?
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
    tokio::task::spawn_blocking(work).await?
}

/// For work that nobody waits for.
pub fn in_background(work: impl FnOnce() + Send + 'static) {
    tokio::task::spawn_blocking(work);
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
