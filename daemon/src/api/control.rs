//! Serves the `roomd` command. [`roomd_proto::control`] defines the protocol.

use std::io;
use std::pin::pin;
use std::sync::Arc;

use futures::future::join_all;
use futures::{StreamExt, stream};
use roomd_proto::control::{Done, Request, Response};
use roomd_proto::handshake::HEARTBEAT;
use serde_json::{Map, Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, WriteHalf};
use tokio::sync::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::lines::{Stream, encode, receive, send};
use crate::core::blocking::{blocking_if_large, json_bytes};
use crate::core::events::{Lagged, StoredEvent};
use crate::core::lifetime::Exit;
use crate::core::registry::{self, ToolRegistry};
use crate::core::settings::BadSetting;
use crate::core::tool::{Answer, Bound};
use crate::core::toolset::Check;
use crate::core::view::{self, View};
use crate::core::write::PendingAck;
use crate::core::{Call, Caller, Code, Error, Result, notify};

impl From<Answer> for Done {
    fn from(answer: Answer) -> Self {
        Self { view: answer.view(), data: answer.data }
    }
}

struct Connection {
    caller: Arc<Caller>,
    registry: Result<ToolRegistry, BadSetting>,
    hang_up: CancellationToken,
    opened: Instant,
    writer: Mutex<WriteHalf<Stream>>,
}

pub(super) async fn serve(
    caller: Arc<Caller>,
    registry: Result<ToolRegistry, BadSetting>,
    stream: Stream,
) -> io::Result<()> {
    let (reader, writer) = tokio::io::split(stream);
    let connection = Connection {
        caller,
        registry,
        hang_up: CancellationToken::new(),
        opened: Instant::now(),
        writer: Mutex::new(writer),
    };
    let _cancel_on_return = connection.hang_up.drop_guard_ref();
    let mut reader = tokio::io::BufReader::new(reader);

    while let Some(line) = receive::<Value>(&mut reader).await? {
        let request = match serde_json::from_value(line) {
            Ok(request) => request,
            Err(cause) => {
                connection.respond(&Response::Failed(unreadable_request(&cause).into())).await?;
                continue;
            }
        };
        let mut receipt = None;
        let is_last = matches!(request, Request::Shutdown | Request::Retire);
        let result = tokio::select! {
            biased;
            result = connection.handle(request, &mut receipt) => result,
            // The command sends nothing while it waits, so it has hung up.
            _ = reader.fill_buf() => return Ok(()),
            lost = connection.send_heartbeats() => return lost,
        };
        connection.respond_with_result(result).await?;
        if is_last {
            // The command now waits for the daemon's exit to close the connection.
            return connection.send_heartbeats().await;
        }
        if let Some(awaited) = receipt {
            let core = connection.caller.core;
            core.writes.delivered(&core.journal, awaited.id.clone());
        }
    }
    Ok(())
}

impl Connection {
    async fn respond(&self, response: &Response) -> io::Result<()> {
        send(&mut *self.writer.lock().await, response).await
    }

    /// The person gets answers and transcripts whole, so a result can take long to encode.
    async fn respond_with_result(&self, result: Result<Done>) -> io::Result<()> {
        let bytes = result.as_ref().map_or(0, |done| json_bytes(&done.data));
        let response = result.map_or_else(|error| Response::Failed(error.into()), Response::Done);
        // Room for the data, its view and their escapes: a line that has to grow is held twice.
        let line = Vec::with_capacity(3 * bytes);
        let encoded = blocking_if_large(bytes, move || Ok(encode(&response, line))).await;
        let line = encoded.map_err(|error| io::Error::other(error.to_string()))??;
        self.writer.lock().await.write_all(&line).await
    }

    /// Runs until the command hangs up. A JSON parser skips the spaces before the next line.
    async fn send_heartbeats(&self) -> io::Result<()> {
        loop {
            tokio::time::sleep(HEARTBEAT).await;
            self.writer.lock().await.write_all(b" ").await?;
        }
    }

    async fn handle(&self, request: Request, receipt: &mut Option<PendingAck>) -> Result<Done> {
        let core = self.caller.core;
        match request {
            Request::Call { tag, tool, arguments, timeout, sent_after } => {
                let mut call = Call::new(&self.caller, &tag.to_string(), self.hang_up.clone());
                call.wait_limit = timeout;
                if let Some(made) = sent_after.and_then(|time| self.opened.checked_add(time)) {
                    call.made_at(made);
                }
                self.call(&mut call, &tool, arguments, receipt).await
            }
            Request::Tools => self.tools(),
            Request::Status => Answer::new(core.status()).map(Done::from),
            Request::Checks => Ok(Done::data(self.checks().await)),
            Request::Contract => self.contract().await.map(Done::data),
            Request::Questions => core.journal.pending_questions().await.map(Done::data),
            Request::Decide { digest, verdict } => {
                core.journal.answer_question(digest, verdict).await.map(Done::data)
            }
            Request::Subscribe => Err(subscription_ended(self.send_events().await)),
            Request::Events { after } => self.send_stored_events(after).await,
            Request::Retire => {
                core.lifetime.ask(Exit::WhenIdle { successor: None });
                Ok(Done::data(()))
            }
            Request::Shutdown => {
                core.lifetime.ask(Exit::Now);
                Ok(Done::data(()))
            }
        }
    }

    /// Returns only when the command can no longer be written to.
    async fn send_events(&self) -> io::Error {
        let events = self.caller.core.events.subscribe().map(|received| match received {
            Ok(event) => Response::Event(event),
            Err(Lagged { missed }) => Response::Lagged { missed },
        });
        let mut responses = pin!(stream::iter([Response::Subscribed]).chain(events));
        while let Some(response) = responses.next().await {
            if let Err(cause) = self.respond(&response).await {
                return cause;
            }
        }
        io::ErrorKind::UnexpectedEof.into()
    }

    /// Returns only with an error.
    async fn send_stored_events(&self, after: Option<i64>) -> Result<Done> {
        let core = self.caller.core;
        let mut commits = core.events.commits();
        let last = core.journal.last_event_position().await?;
        // A journal that was replaced counts from the start again.
        let mut sent = after.map_or(last, |after| after.min(last));
        self.respond(&Response::EventsAfter { position: sent })
            .await
            .map_err(subscription_ended)?;
        loop {
            let events = core.journal.events_after(sent).await?;
            if events.is_empty() {
                commits.changed().await.map_err(subscription_ended)?;
            }
            for StoredEvent { position, at, event } in events {
                let response = Response::StoredEvent { position, at, event };
                self.respond(&response).await.map_err(subscription_ended)?;
                sent = position;
            }
        }
    }

    fn registry(&self) -> Result<&ToolRegistry> {
        self.registry.as_ref().map_err(|bad| Error::new(Code::InvalidSettings, bad))
    }

    fn tools(&self) -> Result<Done> {
        let registry = self.registry()?;
        let describe = |Bound { spec, schema, description, .. }: &Bound| json!({ "name": spec.name, "description": description, "input_schema": schema });
        let row =
            |Bound { spec, .. }: &Bound| [spec.name.into(), view::text(spec.description).into()];
        Ok(Done {
            data: json!({ "tools": public_tools(registry).map(describe).collect::<Value>() }),
            view: View::new().table(["Tool", "What it does"], public_tools(registry).map(row)),
        })
    }

    async fn call(
        &self,
        call: &mut Call,
        tool: &str,
        arguments: Map<String, Value>,
        receipt: &mut Option<PendingAck>,
    ) -> Result<Done> {
        let registry = self.registry()?;
        let tool = registry.tool(tool).ok_or_else(|| {
            let known: Vec<&str> = public_tools(registry).map(|tool| tool.spec.name).collect();
            Error::invalid("tool", format!("must be one of: {}", known.join(", ")))
                .guide("ROOMD_TOOLSETS turns on other toolsets.")
        })?;
        let mut progress = call.watch_progress();
        let mut running = pin!(tool.run(call, arguments));
        loop {
            tokio::select! {
                biased;
                reply = &mut running => {
                    *receipt = reply.receipt;
                    let answer = reply.result?;
                    let bytes = json_bytes(&answer.data);
                    return blocking_if_large(bytes, move || Ok(answer.into())).await;
                }
                Ok(()) = progress.changed() => {
                    let view = progress.borrow_and_update().view.clone();
                    if let Err(cause) = self.respond(&Response::Progress(view)).await {
                        tracing::debug!(%cause, "cannot send progress");
                    }
                }
            }
        }
    }

    async fn checks(&self) -> Vec<Check> {
        let mut checks = vec![match self.caller.core.journal.list(Default::default()).await {
            Ok(_) => Check::ok("journal", self.caller.core.paths.journal().display()),
            Err(error) => Check::failed("journal", &error, error.guidance().unwrap_or_default()),
        }];
        if let Err(bad) = &self.registry {
            checks.push(Check::failed(
                "settings",
                bad,
                "Correct it or unset it, then restart your agents.",
            ));
            return checks;
        }
        // Check the toolsets that an agent would get. The terminal always has the Cloudroom tools,
        // but someone who turned them off need not have Cloudroom.
        let toolsets =
            registry::chosen(self.caller.settings(), self.caller.core.toolsets).unwrap_or_default();
        let found = join_all(toolsets.iter().map(|toolset| toolset.checks(&self.caller))).await;
        checks.extend(found.into_iter().flatten());
        checks.extend(notify::checks(self.caller.core, &self.caller.environment).await);
        checks
    }

    async fn contract(&self) -> Result<Vec<Check>> {
        self.registry()?;
        // The line above has returned any error in the settings.
        let toolsets = self.caller.toolsets().unwrap_or_default();
        let found = join_all(toolsets.iter().map(|toolset| toolset.contract(&self.caller))).await;
        Ok(found.into_iter().flatten().collect())
    }
}

fn subscription_ended(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::OperationFailed, format!("The subscription ended: {cause}"))
}

fn unreadable_request(cause: &serde_json::Error) -> Error {
    Error::invalid("request", format!("the daemon cannot read it: {cause}")).guide(
        "The daemon may be from another release. Run `roomd shutdown`, then repeat the command.",
    )
}

fn public_tools(registry: &ToolRegistry) -> impl Iterator<Item = &Bound> {
    registry.tools.iter().filter(|tool| !tool.spec.person_only)
}
