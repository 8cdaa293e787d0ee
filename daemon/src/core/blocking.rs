//! Running work that blocks, away from the async thread.

use std::io;

use super::{Code, Error, Result};

/// The work goes on to its end even if the future is dropped.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let finished = tokio::task::spawn_blocking(work).await;
    finished.map_err(|panic| Error::new(Code::OperationFailed, panic))?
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
