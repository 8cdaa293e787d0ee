//! The sockets: plain, TLS, and a proxy in front.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::serve::{Listener, ListenerExt};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use tokio::io::{self, AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

async fn bind() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
    let address = listener.local_addr().expect("an address");
    (listener, address)
}

/// Serves in the background, and gives the URL and, for TLS, the certificate as PEM.
pub async fn listen(router: axum::Router, tls: bool) -> (String, Option<String>) {
    let (listener, address) = bind().await;
    if !tls {
        let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap_or_default());
        tokio::spawn(axum::serve(listener, router).into_future());
        return (format!("http://{address}"), None);
    }
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).expect("a certificate");
    let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
    #[expect(deprecated, reason = "ring builds with a C compiler alone")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .expect("TLS versions")
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key)
        .expect("a matching key");
    let listener = TlsListener { listener, acceptor: Arc::new(config).into() };
    tokio::spawn(axum::serve(listener, router).into_future());
    (format!("https://{address}"), Some(identity.cert.pem()))
}

struct TlsListener {
    listener: TcpListener,
    acceptor: TlsAcceptor,
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            let (stream, peer) = Listener::accept(&mut self.listener).await;
            if let Ok(stream) = self.acceptor.accept(stream).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> io::Result<Self::Addr> {
        self.listener.local_addr()
    }
}

pub struct Proxy {
    pub url: String,
    connections: Arc<AtomicUsize>,
}

impl Proxy {
    pub(super) async fn start(target: String) -> Self {
        let (listener, address) = bind().await;
        let connections = Arc::new(AtomicUsize::new(0));
        let count = connections.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                count.fetch_add(1, Ordering::SeqCst);
                tokio::spawn(tunnel(client, target.clone()));
            }
        });
        Self { url: format!("http://{address}"), connections }
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}

async fn tunnel(client: TcpStream, target: String) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
    if !head.starts_with(&format!("CONNECT {target} ")) {
        return client.write_all(b"HTTP/1.1 403 Forbidden\r\n\r\n").await;
    }
    let mut server = TcpStream::connect(target).await?;
    client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
    io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}
