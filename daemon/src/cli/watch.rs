//! `roomd watch`. On a terminal it is the [dashboard]. Anywhere else it prints the list each time
//! that it has changed.

use std::io::{self, Write};
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use roomd_proto::control::Request;
use serde_json::{Value, json};

use super::ids::short_request;
use super::link::Daemon;
use super::ls::Filter;
use super::{Options, dashboard};
use crate::core::consent::Pending;
use crate::core::view::{self, Line, Render, Tone, View};
use crate::core::{Code, Error};
use crate::jobs::State;
use crate::tools::jobs::list::{LONGEST_PAGE, ListOutput};
use crate::words;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    /// How often to look at what sends no events, in milliseconds
    #[arg(long, default_value_t = 1000, value_name = "MS")]
    #[arg(value_parser = clap::value_parser!(u64).range(50..))]
    interval: u64,
}

/// The result of one poll.
struct Snapshot {
    consents: Vec<Pending>,
    /// An outage is shown, and the watch goes on.
    listed: Result<ListOutput, Error>,
}

impl Args {
    pub fn run(self, options: &Options) -> anyhow::Result<ExitCode> {
        let mut daemon = options.daemon()?;
        let interval = Duration::from_millis(self.interval);
        if !options.json && dashboard::is_possible() {
            return dashboard::run(daemon, self.filter, interval);
        }
        let mut printed = Value::Null;
        loop {
            let snapshot = self.poll(&mut daemon)?;
            if snapshot.data() != printed {
                printed = snapshot.data();
                if options.json {
                    write!(io::stdout(), "{printed}")?;
                } else {
                    options.output().show(&printed, &snapshot.view())?;
                }
                writeln!(io::stdout())?;
            }
            thread::sleep(interval);
        }
    }

    fn poll(&self, daemon: &mut Daemon) -> anyhow::Result<Snapshot> {
        let consents = serde_json::from_value(daemon.request(&Request::Questions)?.data)?;
        let listed = match self.filter.list(daemon, LONGEST_PAGE) {
            Ok(listed) => Ok(ListOutput { next_cursor: None, ..listed }),
            Err(error) if is_refusal(&error) => return Err(error),
            Err(outage) => Err(outage.downcast::<Error>()?),
        };
        Ok(Snapshot { consents, listed })
    }
}

/// Whether the fault is in the options or the settings, and so will not pass.
pub fn is_refusal(error: &anyhow::Error) -> bool {
    let error = error.downcast_ref::<Error>();
    error.is_some_and(|error| error.is(Code::InvalidInput) || error.is(Code::InvalidSettings))
}

impl Snapshot {
    fn data(&self) -> Value {
        let mut data = self.listed.as_ref().map_or_else(Error::envelope, |listed| json!(listed));
        let describe = |Pending { request_id, tool, client, expires_at, .. }: &Pending| {
            json!({
                "request_id": request_id, "tool": tool, "client": client, "expires_at": expires_at,
            })
        };
        data["consents"] = self.consents.iter().map(describe).collect();
        data
    }

    fn summary(&self) -> Line {
        let rows = self.listed.iter().flat_map(|listed| &listed.threads);
        let count =
            |is_meant: fn(State) -> bool| rows.clone().filter(|row| is_meant(row.state)).count();
        let held_up = count(|state| matches!(state, State::NeedsInput | State::Paused));
        summary(count(State::is_under_way), held_up + self.consents.len())
    }
}

pub fn summary(under_way: usize, waiting: usize) -> Line {
    let label = " waiting for you";
    let label = if waiting > 0 { view::toned(Tone::Attention, label) } else { label.into() };
    words![view::number(under_way), " under way, ", view::number(waiting), label]
}

impl Render for Snapshot {
    fn view(&self) -> View {
        let consent = |pending: &Pending| {
            let command = format!("roomd approve {}", short_request(&pending.request_id));
            [view::name(&command), view::name(&pending.tool), view::text(&pending.client)]
                .map(Line::from)
        };
        View::new()
            .line(self.summary())
            .table(["Needs your consent", "Tool", "From"], self.consents.iter().map(consent))
            .then(self.listed.as_ref().map_or_else(Error::view, ListOutput::view))
    }
}
