//! A command's connection to the daemon. Like the shim, it sends an order again if the daemon dies.

use std::io::{self, BufRead, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use roomd_proto::environment::Environment;
use roomd_proto::handshake::Role;
use roomd_shim::{Client, Link};
use serde::Serialize;
use serde_json::json;

use crate::core::view::View;
use crate::doors::terminal::{Done, Order, Report};

/// How many daemons may die under one order in quick succession.
const RESENDS: u32 = 3;

pub struct Daemon {
    pub client: Client,
    link: Option<Link>,
    calls: u64,
}

impl Daemon {
    pub fn locate(env_file: Option<&Path>) -> anyhow::Result<Self> {
        Ok(Self { client: Client::new(Role::Terminal, env_file)?, link: None, calls: 0 })
    }

    /// Goes on with other settings. The daemon reads them once per connection.
    pub fn with_settings(&mut self, environment: Environment) -> &mut Self {
        self.client.hello.environment = environment;
        self.link = None;
        self
    }

    /// Connects if it can, and never starts a daemon.
    pub fn is_running(&mut self) -> anyhow::Result<bool> {
        if self.link.is_none() {
            self.link = self.client.connect_running()?;
        }
        Ok(self.link.is_some())
    }

    pub fn call(&mut self, tool: &str, arguments: impl Serialize) -> anyhow::Result<Done> {
        let order = self.call_order(tool, arguments, None);
        self.order(&order)
    }

    /// `arguments` is a struct or an object.
    pub fn call_order(
        &mut self,
        tool: &str,
        arguments: impl Serialize,
        patience: Option<Duration>,
    ) -> Order {
        let arguments = json!(arguments).as_object().cloned().unwrap_or_default();
        self.calls += 1;
        Order::Call { tag: self.calls, tool: tool.to_owned(), arguments, patience }
    }

    /// Starts a daemon if there is none. A tool's failure is a [`core::Error`](crate::core::Error).
    pub fn order(&mut self, order: &Order) -> anyhow::Result<Done> {
        self.follow(order, |_| {})
    }

    pub fn follow(
        &mut self,
        order: &Order,
        mut progress: impl FnMut(View),
    ) -> anyhow::Result<Done> {
        let (mut order, mut resends) = (order.clone(), 0);
        loop {
            let began = Instant::now();
            let mut link = self.link.take().map_or_else(|| self.client.connect(), Ok)?;
            match exchange(&mut link, &order, &mut progress) {
                Ok(result) => {
                    self.link = Some(link);
                    return Ok(result?);
                }
                Err(_) if began.elapsed() > Duration::from_secs(5) => resends = 0,
                Err(_) if resends < RESENDS => resends += 1,
                Err(cause) => {
                    let log = self.client.paths.log();
                    anyhow::bail!(
                        "the daemon keeps hanging up ({cause}); see `roomd requests` and {}",
                        log.display()
                    )
                }
            }
            if let Order::Call { patience: Some(left), .. } = &mut order {
                *left = left.saturating_sub(began.elapsed());
            }
        }
    }

    /// Returns once the daemon has let go of its socket. False if none was running.
    pub fn shut_down(&mut self, order: &Order) -> anyhow::Result<bool> {
        self.is_running()?;
        let Some(mut link) = self.link.take() else { return Ok(false) };
        // A daemon that hangs up without a reply has done as it was told.
        let _ = exchange(&mut link, order, &mut |_| {});
        let _ = io::copy(&mut link.reader, &mut io::sink());
        Ok(true)
    }
}

fn exchange(
    link: &mut Link,
    order: &Order,
    progress: &mut impl FnMut(View),
) -> io::Result<crate::core::Result<Done>> {
    let mut line = serde_json::to_string(order)?;
    line.push('\n');
    link.writer.write_all(line.as_bytes())?;
    loop {
        line.clear();
        link.reader.read_line(&mut line)?;
        match serde_json::from_str(&line)? {
            Report::Progress(view) => progress(view),
            Report::Done(done) => return Ok(Ok(done)),
            Report::Failed(error) => return Ok(Err(error)),
        }
    }
}
