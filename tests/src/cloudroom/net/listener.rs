//! The loopback port: accepting connections, hanging up on one, and going away and coming back.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

const RETRY_INTERVAL: Duration = Duration::from_millis(2);

/// The connection that a request came on.
#[derive(Clone)]
pub struct Connection {
    /// Cancelled when the server goes down.
    pub shutdown: CancellationToken,
    closed: CancellationToken,
}

impl Connection {
    /// Closes the connection without a byte of answer.
    pub async fn hang_up<T>(&self) -> T {
        self.closed.cancel();
        std::future::pending().await
    }

    /// Runs work that outlives the connection, but not the server.
    pub async fn detach<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Option<T> {
        tokio::spawn(self.shutdown.clone().run_until_cancelled_owned(work)).await.ok().flatten()
    }
}

pub struct Port {
    pub address: SocketAddr,
    /// Keeps the port ours while the server is down. Only Linux refuses connections to a socket
    /// that is bound and not listening; other systems let them time out.
    _reservation: Option<TcpSocket>,
    serving: Option<(CancellationToken, JoinHandle<()>)>,
}

impl Port {
    pub fn reserve() -> Self {
        let socket = bind((Ipv4Addr::LOCALHOST, 0).into()).expect("a free loopback port");
        let address = socket.local_addr().expect("a bound socket has an address");
        Port { address, _reservation: cfg!(target_os = "linux").then_some(socket), serving: None }
    }

    pub fn is_open(&self) -> bool {
        self.serving.is_some()
    }

    pub async fn open(&mut self, router: Router) {
        let listener = bind(self.address).and_then(|socket| socket.listen(1024));
        let listener = listener.expect("the simulator's port is free");
        let shutdown = CancellationToken::new();
        let task = tokio::spawn(accept(listener, router, shutdown.clone()));
        self.serving = Some((shutdown, task));
    }

    pub async fn close(&mut self) {
        let Some((shutdown, task)) = self.serving.take() else { return };
        shutdown.cancel();
        task.await.expect("the accept loop does not panic");
        // A child that another test is starting shares the listener until it calls exec.
        while cfg!(target_os = "linux") && TcpStream::connect(self.address).await.is_ok() {
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    }
}

fn bind(address: SocketAddr) -> std::io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}

async fn accept(listener: TcpListener, router: Router, shutdown: CancellationToken) {
    let connections = tokio_util::task::TaskTracker::new();
    while let Some(accepted) = shutdown.run_until_cancelled(listener.accept()).await {
        let Ok((stream, _)) = accepted else {
            tokio::time::sleep(RETRY_INTERVAL).await;
            continue;
        };
        let connection = Connection { shutdown: shutdown.clone(), closed: shutdown.child_token() };
        connections.spawn(serve(stream, router.clone(), connection));
    }
    connections.close();
    connections.wait().await;
}

async fn serve(stream: TcpStream, router: Router, connection: Connection) {
    // Both results are errors only if the client has already left.
    let _ = stream.set_nodelay(true);
    let closed = connection.closed.clone();
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(connection.clone());
        router.call(request)
    });
    let exchange = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
    let _ = closed.run_until_cancelled(exchange.with_upgrades()).await;
}
