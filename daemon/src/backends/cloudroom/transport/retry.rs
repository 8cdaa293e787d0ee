//! Retrying a read that hangs, without giving up on one that is merely slow.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::core::Result;

/// Returns the first answer from either of two attempts. The first attempt is never cancelled. The
/// second starts after `delay`, and starts again whenever it has run for twice that long.
pub async fn hedged<T, F>(delay: Duration, read: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let retries = async {
        sleep(delay).await;
        loop {
            if let Ok(answer) = timeout(delay * 2, Box::pin(read())).await {
                return answer;
            }
        }
    };
    tokio::select! {
        biased;
        answer = read() => answer,
        answer = retries => answer,
    }
}
