//! A tool is declared once, here, and can then be called over MCP and from the terminal.

use std::borrow::Cow;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tracing::Instrument;
use tracing::field::Empty;

use super::consent::Pending;
use super::journal::Entry;
use super::view::{Render, View};
use super::wait_limits::WaitLimits;
use super::write::{self, PendingAck, Recoverable, WriteError, WriteResult};
use super::{Call, Code, Core, Error, Result, input, schema};

/// Several clients give up on a call after 60 seconds.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(50);

/// One toolset's state for one connection: its settings, and whatever they lead to.
pub trait Session: Send + Sync + 'static {
    /// The deadline of a whole call.
    fn timeout(&self) -> Duration {
        DEFAULT_TIMEOUT
    }

    /// Runs before a tool's arguments are parsed, to replace ids that stand for other ids.
    fn resolve_ids(
        &self,
        _tool: &Spec,
        _arguments: &mut Map<String, Value>,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Changes nothing. It is dropped when the call is cancelled or its deadline passes.
    Read,
    /// A read that keeps to its own time limit. It is dropped only when the call is cancelled.
    Wait,
    /// Goes through [`Call::write`], which handles cancellation and the deadline. Anything slow
    /// that the tool does around that belongs in [`Call::bounded`].
    Write,
    /// A write that can undo or discard something.
    Destructive,
}

impl Effect {
    pub fn is_read_only(self) -> bool {
        matches!(self, Self::Read | Self::Wait)
    }
}

/// The kind of turn that a write starts in a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// The first, in a thread that the write creates.
    First,
    FollowUp,
}

/// What a client is told of a tool.
pub struct Spec {
    pub name: &'static str,
    pub description: &'static str,
    pub effect: Effect,
    /// Has the inputs of every toolset. A connection is offered [`Bound::schema`].
    schema: Arc<Schema>,
    /// The forms of it that connections are being offered.
    offered: Mutex<Vec<Weak<Schema>>>,
    /// The text of an MCP result is the data as JSON, and not the view.
    pub json_as_text: bool,
    /// Serves a terminal command, and is not offered to agents.
    pub person_only: bool,
    /// Set if its request starts a job that can be waited for.
    pub starts_turn: Option<Turn>,
    /// Its `wait_ms` is bounded by the caller's [`WaitLimits`].
    waits_long: bool,
}

impl Spec {
    pub fn takes(&self, argument: &str) -> bool {
        self.schema.get("properties").is_some_and(|fields| fields.get(argument).is_some())
    }
}

/// What a tool returned: data for programs, and a view for whoever reads.
pub struct Answer {
    pub data: Value,
    output: Box<dyn Render + Send>,
}

impl Answer {
    pub fn new(output: impl Serialize + Render + Send + 'static) -> Result<Self> {
        let data =
            serde_json::to_value(&output).map_err(|why| Error::new(Code::OperationFailed, why))?;
        Ok(Self { data, output: Box::new(output) })
    }

    pub fn view(&self) -> View {
        self.output.view()
    }
}

/// A tool's result, and what a write needs the API to do with it.
pub struct Reply {
    pub result: Result<Answer>,
    /// To be held until the caller has the result.
    pub receipt: Option<PendingAck>,
    /// To be put to the person, after which the tool is run again.
    pub question: Option<Pending>,
}

impl<O: Serialize + Render + Send + 'static> From<Result<O>> for Reply {
    fn from(result: Result<O>) -> Self {
        Self { result: result.and_then(Answer::new), receipt: None, question: None }
    }
}

impl<O: Serialize + Render + Send + 'static> From<WriteResult<O>> for Reply {
    fn from(result: WriteResult<O>) -> Self {
        match result {
            Ok(mut recorded) => {
                let receipt = recorded.receipt.take();
                Self { result: Answer::new(recorded), receipt, question: None }
            }
            Err(WriteError { error, receipt, question }) => {
                Self { result: Err(error), receipt, question: question.map(|question| *question) }
            }
        }
    }
}

impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        Self { result: Err(error), receipt: None, question: None }
    }
}

type Running = BoxFuture<'static, Reply>;
type Schema = Map<String, Value>;
type Handler<S> =
    dyn Fn(Arc<S>, Call, &Schema, Map<String, Value>) -> Result<Running> + Send + Sync;
type Recover<S> = for<'a> fn(&'static Core, Arc<S>, &'a Entry) -> BoxFuture<'a, Result<()>>;

pub struct Tool<S> {
    pub spec: Spec,
    handler: Box<Handler<S>>,
    recover: Option<Recover<S>>,
}

impl<S: Session> Tool<S> {
    /// `run` is an `async fn(Arc<S>, Call, Input) -> Result<Output>`, or `WriteResult<Output>` for
    /// a write. The input's doc comments and `#[schemars(range(..), length(..))]` bounds become the
    /// schema, and the bounds are enforced.
    pub fn new<I, F>(
        name: &'static str,
        effect: Effect,
        description: &'static str,
        run: fn(Arc<S>, Call, I) -> F,
    ) -> Self
    where
        I: DeserializeOwned + JsonSchema + 'static,
        F: Future<Output: Into<Reply>> + Send + 'static,
    {
        let schema = Arc::new(schema::portable::<I>());
        let handler = Box::new(move |session, call, offered: &Schema, arguments| {
            let running = run(session, call, input::parse(offered, arguments)?);
            Ok(running.map(Into::into).boxed())
        });
        let spec = Spec {
            name,
            description,
            effect,
            schema,
            offered: Mutex::default(),
            json_as_text: false,
            person_only: false,
            starts_turn: None,
            waits_long: false,
        };
        Self { spec, handler, recover: None }
    }

    pub fn json_as_text(mut self) -> Self {
        self.spec.json_as_text = true;
        self
    }

    pub fn person_only(mut self) -> Self {
        self.spec.person_only = true;
        self
    }

    /// For a tool that passes its `wait_ms` to [`Call::wait_length`].
    pub fn waits_long(mut self) -> Self {
        self.spec.waits_long = true;
        self
    }

    pub fn starts_turn(mut self, turn: Turn) -> Self {
        self.spec.starts_turn = Some(turn);
        self
    }

    /// Lets the daemon reconcile this tool's requests by itself, by rebuilding them as a `W`.
    pub fn recovered_as<W: Recoverable<Session = S>>(mut self) -> Self {
        self.recover =
            Some(|core, session, entry| write::recover::<W>(core, session, entry).boxed());
        self
    }

    pub fn bind(&'static self, session: &Arc<S>) -> Bound {
        let (session, timeout) = (session.clone(), session.timeout());
        let start = move |call, offered: Arc<Schema>, mut arguments| {
            let session = session.clone();
            let started = async move {
                session.resolve_ids(&self.spec, &mut arguments).await?;
                (self.handler)(session, call, &offered, arguments)
            };
            started.boxed()
        };
        Bound {
            spec: &self.spec,
            description: self.spec.description.into(),
            schema: self.spec.schema.clone(),
            timeout,
            start: Box::new(start),
        }
    }
}

/// Reconciles a request that is in doubt, if its tool is one of `tools` and says how. It sends
/// nothing, and fails if the request could not be looked up.
pub async fn recover<S>(
    core: &'static Core,
    tools: &[Tool<S>],
    session: &Arc<S>,
    entry: &Entry,
) -> Result<()> {
    let tool = tools.iter().find(|tool| tool.spec.name == entry.tool);
    match tool.and_then(|tool| tool.recover) {
        Some(recover) => recover(core, session.clone(), entry).await,
        None => Ok(()),
    }
}

type Starting = BoxFuture<'static, Result<Running>>;
type Start = dyn Fn(Call, Arc<Schema>, Map<String, Value>) -> Starting + Send + Sync;

/// A tool together with one connection's session.
pub struct Bound {
    pub spec: &'static Spec,
    /// What this connection is told of the tool.
    pub description: Cow<'static, str>,
    /// The inputs that this connection may give.
    pub schema: Arc<Schema>,
    pub timeout: Duration,
    start: Box<Start>,
}

impl Bound {
    /// Puts this connection's limit into the description and the schema, which enforces it.
    pub(super) fn limit_waits(&mut self, limits: WaitLimits) {
        if !self.spec.waits_long {
            return;
        }
        let field = &mut Arc::make_mut(&mut self.schema)["properties"]["wait_ms"];
        let about = field["description"].as_str().unwrap_or_default();
        let default = limits.default_wait().as_millis().to_string();
        field["description"] = about.replace("{default}", &default).into();
        field["maximum"] = (limits.longest.as_millis() as u64).into();
        let seconds = limits.longest.as_secs();
        self.description = format!("{} One call waits up to {seconds} s.", self.description).into();
    }

    /// Uses another connection's copy of the schema if it is the same, as it mostly is.
    pub(super) fn share_schema(&mut self) {
        let mut offered = self.spec.offered.lock();
        offered.retain(|schema| schema.strong_count() > 0);
        let same = offered.iter().filter_map(Weak::upgrade).find(|other| *other == self.schema);
        match same {
            Some(same) => self.schema = same,
            None => offered.push(Arc::downgrade(&self.schema)),
        }
    }

    pub async fn run(&self, call: &Call, arguments: Map<String, Value>) -> Reply {
        // A write fills in `request_id` once it knows which request this call is.
        let span = tracing::info_span!("call", tool = %self.spec.name, id = %call.id(), request_id = Empty);
        self.run_in_span(call, arguments).instrument(span).await
    }

    async fn run_in_span(&self, call: &Call, arguments: Map<String, Value>) -> Reply {
        let call = call.with_timeout(self.timeout);
        let running = match (self.start)(call.clone(), self.schema.clone(), arguments).await {
            Ok(running) => running.map(Ok),
            Err(bad_input) => return bad_input.into(),
        };
        let finished = match self.spec.effect {
            Effect::Read => call.bounded(running).await,
            Effect::Wait => call.cancellable(running).await,
            Effect::Write | Effect::Destructive => running.await,
        };
        finished.unwrap_or_else(Reply::from)
    }
}
