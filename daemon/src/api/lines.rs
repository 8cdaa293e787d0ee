//! An upgraded connection, on which each line is one JSON value.

use std::io;

use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use roomd_proto::limits;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{
    AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader,
};

pub type Stream = BufReader<TokioIo<Upgraded>>;

pub async fn send(
    stream: &mut (impl AsyncWrite + Unpin),
    message: &impl Serialize,
) -> io::Result<()> {
    let line = encode(message, Vec::new())?;
    stream.write_all(&line).await
}

pub fn encode(message: &impl Serialize, mut line: Vec<u8>) -> io::Result<Vec<u8>> {
    serde_json::to_writer(&mut line, message)?;
    line.push(b'\n');
    Ok(line)
}

/// `None` at the end of the stream.
pub async fn receive<T: DeserializeOwned>(
    stream: &mut (impl AsyncBufRead + Unpin),
) -> io::Result<Option<T>> {
    let mut line = Vec::new();
    match stream.take(limits::LINE_BYTES as u64).read_until(b'\n', &mut line).await? {
        0 => Ok(None),
        _ => Ok(Some(serde_json::from_slice(&line)?)),
    }
}
