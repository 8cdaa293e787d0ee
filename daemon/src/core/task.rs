//! Starting work in the background, on the async thread.

use futures::future::FutureExt;
use tokio::task::JoinHandle;

/// The work is boxed, so that tokio's task code is compiled once and not for each caller.
pub fn spawn_task<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> JoinHandle<T> {
    tokio::spawn(work.boxed())
}
