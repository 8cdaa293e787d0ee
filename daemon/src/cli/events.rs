//! `roomd events`: job, group and consent events, one on each line, as they happen.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use roomd_proto::control::{Request, Response};
use roomd_proto::event::Event;
use roomd_shim::Link;
use serde_json::json;

use super::exchange::{Exchange, is_timeout};
use super::link::{too_old, unreadable_response};
use super::{Options, output};
use crate::core::Error;
use crate::core::clock::Millis;
use crate::core::view::{self, View};
use crate::words;

/// Keeps a daemon that dies at each start from being started in a tight loop.
const RECONNECT_AFTER: Duration = Duration::from_millis(100);

struct Printer {
    is_json: bool,
    /// That of the last event. The next daemon goes on from there, so a restart loses none.
    position: Option<i64>,
}

pub fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let mut client = options.daemon()?.client;
    let mut printer = Printer { is_json: options.json, position: None };
    loop {
        printer.print_until_hang_up(&mut client.connect()?)?;
        thread::sleep(RECONNECT_AFTER);
    }
}

impl Printer {
    fn print_until_hang_up(&mut self, link: &mut Link) -> anyhow::Result<()> {
        let request = Request::Events { after: self.position };
        let is_new_enough = link.greeting.control_version >= request.required_version();
        anyhow::ensure!(is_new_enough, too_old(&link.greeting));
        let mut exchange = Exchange::new(link, &request);
        let mut received = exchange.send().and_then(|()| exchange.next_response());
        loop {
            match received {
                Ok(response) => self.handle(response)?,
                Err(cause) if is_timeout(&cause) => {
                    return Err(roomd_shim::Error::Stuck(link.greeting.pid).into());
                }
                Err(cause) if cause.kind() == ErrorKind::InvalidData => {
                    anyhow::bail!(unreadable_response(&link.greeting, &cause));
                }
                Err(_) => return Ok(()),
            }
            received = exchange.next_response();
        }
    }

    fn handle(&mut self, response: Response) -> anyhow::Result<()> {
        match response {
            Response::EventsAfter { position } => {
                if self.position.replace(position).is_none() {
                    output::note("Waiting for events. Ctrl-C leaves the work running.")?;
                }
            }
            Response::StoredEvent { position, at, event } => {
                self.print(at, &event)?;
                self.position = Some(position);
            }
            Response::Failed(failure) => return Err(Error::from(failure).into()),
            _ => anyhow::bail!("the daemon sent something other than an event"),
        }
        Ok(())
    }

    /// Fails once the reader has gone, which ends the command.
    fn print(&self, at: Millis, event: &Event) -> io::Result<()> {
        if self.is_json {
            writeln!(io::stdout(), "{}", json!(event))
        } else {
            write!(anstream::stdout(), "{}", line(at, event).terminal(output::columns()))
        }
    }
}

fn line(at: Millis, event: &Event) -> View {
    let Some(about) = event.announcement() else { return View::new() };
    let (state, id) = (view::state(about.state), view::name(about.subject()));
    let mut line = words![view::time(at), " ", event.name(), " ", state, " ", id];
    if let (Some(group), Some(name)) = (&about.group, &about.name) {
        line.0.extend([" ".into(), view::name(&format!("{group}/{name}"))]);
    }
    if let Some(title) = &about.title {
        line.0.extend([" ".into(), view::text(title)]);
    }
    View::new().line(line)
}
