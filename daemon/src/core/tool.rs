//! A tool is declared once, here, and is then reachable through every door.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tracing::Instrument;
use tracing::field::Empty;

use super::view::{Render, View};
use super::{Call, Code, Error, Result, input, schema};

/// Several clients give up on a call after 60 seconds.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(50);

/// One toolset's state for one connection: its settings, and whatever they lead to.
pub trait Session: Send + Sync + 'static {
    /// The deadline of a whole call.
    fn timeout(&self) -> Duration {
        DEFAULT_TIMEOUT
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

/// What a client is told of a tool.
pub struct Spec {
    pub name: &'static str,
    pub description: &'static str,
    pub effect: Effect,
    pub schema: Arc<Map<String, Value>>,
    /// An agent gets the data as its text too, in place of the view.
    pub json_as_text: bool,
    /// Serves a terminal command, and is not offered to agents.
    pub person_only: bool,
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

type Pending = BoxFuture<'static, Result<Answer>>;
type Handler<S> = dyn Fn(Arc<S>, Call, Map<String, Value>) -> Result<Pending> + Send + Sync;

pub struct Tool<S> {
    pub spec: Spec,
    handler: Box<Handler<S>>,
}

impl<S: Session> Tool<S> {
    /// `run` is an `async fn(Arc<S>, Call, Input) -> Result<Output>`. The input's doc comments and
    /// `#[schemars(range(..), length(..))]` bounds become the schema, and the bounds are enforced.
    pub fn new<I, O, F>(
        name: &'static str,
        effect: Effect,
        description: &'static str,
        run: fn(Arc<S>, Call, I) -> F,
    ) -> Self
    where
        I: DeserializeOwned + JsonSchema + 'static,
        O: Serialize + Render + Send + 'static,
        F: Future<Output = Result<O>> + Send + 'static,
    {
        let schema = Arc::new(schema::portable::<I>());
        let fields = schema.clone();
        let handler = Box::new(move |session, call, arguments| {
            let running = run(session, call, input::parse(&fields, arguments)?);
            Ok(running.map(|output| Answer::new(output?)).boxed())
        });
        let spec =
            Spec { name, description, effect, schema, json_as_text: false, person_only: false };
        Self { spec, handler }
    }

    pub fn json_as_text(mut self) -> Self {
        self.spec.json_as_text = true;
        self
    }

    pub fn person_only(mut self) -> Self {
        self.spec.person_only = true;
        self
    }

    pub fn bind(&'static self, session: &Arc<S>) -> Bound {
        let (session, timeout) = (session.clone(), session.timeout());
        let start = move |call, arguments| (self.handler)(session.clone(), call, arguments);
        Bound { spec: &self.spec, timeout, start: Box::new(start) }
    }
}

type Start = dyn Fn(Call, Map<String, Value>) -> Result<Pending> + Send + Sync;

/// A tool together with one connection's session.
pub struct Bound {
    pub spec: &'static Spec,
    pub timeout: Duration,
    start: Box<Start>,
}

impl Bound {
    pub async fn run(&self, call: &Call, arguments: Map<String, Value>) -> Result<Answer> {
        // A write fills in `request_id` once it knows which request this call is.
        let span = tracing::info_span!("call", tool = %self.spec.name, id = %call.id(), request_id = Empty);
        self.run_in_span(call, arguments).instrument(span).await
    }

    async fn run_in_span(&self, call: &Call, arguments: Map<String, Value>) -> Result<Answer> {
        let call = call.with_timeout(self.timeout);
        let running = (self.start)(call.clone(), arguments)?;
        match self.spec.effect {
            Effect::Read => call.bounded(running).await,
            Effect::Wait => call.cancellable(running).await,
            Effect::Write | Effect::Destructive => running.await,
        }
    }
}
