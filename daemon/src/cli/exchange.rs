//! One request and its answer on one connection, given up if the daemon goes silent.
//!
//! Silence is counted in reads that timed out, not read from a clock, so a machine that slept is
//! not taken for a stuck daemon.

use std::io::{self, BufRead, ErrorKind, Write};
use std::time::Instant;

use roomd_proto::control::{Done, Request, Response};
use roomd_proto::handshake::HEARTBEAT;
use roomd_shim::Link;

use crate::core::view::View;

/// How many heartbeats the daemon may miss once the request's own time is up.
const MISSED_WHEN_OVERDUE: u32 = 3;

pub struct Exchange<'a> {
    link: &'a mut Link,
    request: &'a Request,
    began: Instant,
}

impl<'a> Exchange<'a> {
    pub fn new(link: &'a mut Link, request: &'a Request) -> Self {
        Self { link, request, began: Instant::now() }
    }

    pub fn send(&mut self) -> io::Result<()> {
        // The daemon of release 0.1.0 sends no heartbeats, so there is no timeout for it.
        let limit = self.link.max_missed_heartbeats;
        self.link.writer.set_read_timeout(limit.map(|_| HEARTBEAT))?;
        self.link.writer.set_write_timeout(limit.map(|heartbeats| HEARTBEAT * heartbeats))?;
        let mut line = serde_json::to_vec(self.request)?;
        line.push(b'\n');
        self.link.writer.write_all(&line)
    }

    pub fn receive(
        &mut self,
        progress: &mut impl FnMut(View),
    ) -> io::Result<crate::core::Result<Done>> {
        loop {
            match self.next_response()? {
                Response::Progress(view) => progress(view),
                Response::Done(done) => return Ok(Ok(done)),
                Response::Failed(error) => return Ok(Err(error.into())),
                _ => return Err(io::Error::new(ErrorKind::InvalidData, "it is an event")),
            }
        }
    }

    pub fn next_response(&mut self) -> io::Result<Response> {
        Ok(serde_json::from_slice(&self.read_line()?)?)
    }

    pub fn await_hang_up(&mut self) -> io::Result<()> {
        while !self.read_line()?.is_empty() {}
        Ok(())
    }

    /// The next line, without the heartbeats before it. Empty at the end of the stream.
    fn read_line(&mut self) -> io::Result<Vec<u8>> {
        let (mut line, mut missed) = (Vec::new(), 0);
        loop {
            let length_before = line.len();
            match self.link.reader.read_until(b'\n', &mut line) {
                Ok(_) => return Ok(line.trim_ascii_start().to_vec()),
                Err(cause) if is_timeout(&cause) => {
                    missed = if line.len() > length_before { 1 } else { missed + 1 };
                    if missed >= self.max_missed() {
                        return Err(cause);
                    }
                }
                Err(cause) => return Err(cause),
            }
        }
    }

    fn max_missed(&self) -> u32 {
        match self.request {
            Request::Call { timeout: Some(time), .. } if self.began.elapsed() >= *time => {
                MISSED_WHEN_OVERDUE
            }
            _ => self.link.max_missed_heartbeats.unwrap_or(u32::MAX),
        }
    }
}

pub fn is_timeout(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)
}
