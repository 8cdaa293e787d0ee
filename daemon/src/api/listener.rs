//! Accepts connections. Silent ones are dropped so that they cannot keep agents out, and a client
//! is told if the daemon has run out of file descriptors.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use roomd_proto::sys::{self, AsyncStream};
use rustix::process::{Resource, getrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};

/// How long a connection may stay silent while others wait to get in.
const SILENCE_TICK: Duration = Duration::from_millis(250);

/// How many ticks it may stay silent if nobody is waiting. Ticks are counted because a deadline
/// would pass while the machine sleeps.
const MAX_SILENT_TICKS: u32 = 40;

/// The pause after a failure to accept, and the time given to a connection that is being refused.
const PAUSE: Duration = Duration::from_millis(50);

/// The connections that the daemon is waiting to hear from. They may hold a quarter of its
/// descriptors.
#[derive(Clone)]
pub struct PendingConnections(Arc<Semaphore>);

/// One connection's permit to be among them.
pub struct Slot(OwnedSemaphorePermit);

impl PendingConnections {
    pub fn new() -> Self {
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Self(Arc::new(Semaphore::new((descriptors / 4).clamp(1, 4096) as usize)))
    }

    pub async fn enter(&self) -> Slot {
        Slot(self.0.clone().acquire_owned().await.expect("the semaphore is never closed"))
    }
}

impl Slot {
    /// Returns when the connection has been silent for too long.
    pub async fn expired(self) {
        for _ in 0..MAX_SILENT_TICKS {
            sleep(SILENCE_TICK).await;
            if self.0.semaphore().available_permits() == 0 {
                return;
            }
        }
    }
}

pub struct Listener {
    socket: sys::Listener,
    /// Closed to make room for one more connection, which is replied why it cannot be served.
    reserve: Option<File>,
}

impl Listener {
    pub fn new(socket: sys::Listener) -> Self {
        Self { socket, reserve: reserve_descriptor() }
    }

    pub async fn accept(&mut self) -> AsyncStream {
        let mut is_logged = false;
        loop {
            let cause = match self.socket.accept().await {
                Ok(stream) => return stream,
                Err(cause) => cause,
            };
            if !is_logged {
                tracing::error!(%cause, "cannot accept connections");
                is_logged = true;
            }
            if sys::is_out_of_descriptors(&cause) {
                self.refuse_one().await;
            } else {
                sleep(PAUSE).await;
            }
        }
    }

    async fn refuse_one(&mut self) {
        self.reserve = None;
        if let Some(Ok(stream)) = self.socket.accept().now_or_never() {
            let replied = timeout(PAUSE, reply_out_of_descriptors(stream)).await;
            tracing::warn!(reason = "no file descriptor is left", ?replied, "connection refused");
            self.reserve = reserve_descriptor();
        } else {
            self.reserve = reserve_descriptor();
            sleep(PAUSE).await;
        }
    }
}

/// `None` if no descriptor is free. The caller has logged that, and the next refusal tries again.
fn reserve_descriptor() -> Option<File> {
    File::open("/dev/null").ok()
}

/// The reason is in the status line, which is the part that the shim shows.
async fn reply_out_of_descriptors(mut stream: AsyncStream) -> io::Result<()> {
    let response = format!(
        "HTTP/1.1 503 the daemon (pid {}) has run out of file descriptors; close some of the \
         programs connected to it, or restart it under a higher `ulimit -n`\r\n\
         Connection: close\r\nContent-Length: 0\r\n\r\n",
        std::process::id()
    );
    // Hanging up before the request has come would fail the client's write, and hide the reason.
    let _request_bytes = stream.read(&mut [0; 1024]).await?;
    stream.write_all(response.as_bytes()).await
}
