//! A scripted language model on loopback, for tests that run a real coding agent.
//!
//! A test attaches a script to a cue, and puts that cue in the agent's prompt. Scripts know nothing
//! of wire formats: each provider's API is a [`Dialect`], in a file of its own, with a row in
//! `routes`.

mod anthropic;
mod gemini;
mod openai_chat;
mod openai_responses;
mod reply;
mod wire;

use std::convert::Infallible;
use std::future;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

pub use reply::{Ending, Gate, Reply, ToolCall};

fn routes() -> Router<Arc<Stage>> {
    Router::new()
        .route("/v1/chat/completions", post(answer::<openai_chat::OpenAiChat>))
        .route("/v1/responses", post(answer::<openai_responses::OpenAiResponses>))
        .route("/v1/messages", post(answer::<anthropic::Anthropic>))
        .route("/v1beta/models/{method}", post(answer::<gemini::Gemini>))
}

/// One provider's wire format.
trait Dialect {
    fn read(body: &Value) -> Conversation;
    /// The server-sent events that carry the reply's text and tool calls.
    fn content(reply: &Reply) -> Vec<String>;
    /// The events that end a reply which is not cut off.
    fn closing(reply: &Reply) -> Vec<String>;
}

/// What a request tells the model, in any dialect.
#[derive(Clone, Debug, Default)]
pub struct Conversation {
    pub model: String,
    pub user_text: String,
    /// Names of the tools on offer.
    pub tools: Vec<String>,
    /// The text of each tool result so far, oldest first.
    pub tool_results: Vec<String>,
}

/// A request as it reached the model.
#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    pub body: String,
    pub conversation: Conversation,
}

type Script = Box<dyn FnMut(&Conversation) -> Reply + Send>;

#[derive(Default)]
struct Stage {
    scripts: Mutex<Vec<(String, Script)>>,
    requests: Mutex<Vec<Request>>,
}

/// The server. It stops when dropped.
pub struct Model {
    address: SocketAddr,
    stage: Arc<Stage>,
    _runtime: Runtime,
}

impl Model {
    pub fn start() -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("bind the model's port");
        listener.set_nonblocking(true).expect("make the listener non-blocking");
        let address = listener.local_addr().expect("read the model's port");

        let stage = Arc::new(Stage::default());
        let app = routes().layer(DefaultBodyLimit::disable()).with_state(stage.clone());
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .expect("start the model's runtime");
        runtime.spawn(async {
            let listener = tokio::net::TcpListener::from_std(listener)?;
            axum::serve(listener, app).await
        });
        Self { address, stage, _runtime: runtime }
    }

    /// `http://127.0.0.1:PORT`, without an API version.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Gives these replies, in order, to requests whose user text contains `cue`.
    pub fn play(&self, cue: &str, replies: impl IntoIterator<Item = Reply>) {
        let mut replies = Vec::from_iter(replies).into_iter();
        self.respond(cue, move |_| {
            replies.next().unwrap_or_else(|| Reply::failure(400, "the script has ended"))
        });
    }

    /// Computes each reply to requests whose user text contains `cue`. The newest script wins.
    pub fn respond(&self, cue: &str, script: impl FnMut(&Conversation) -> Reply + Send + 'static) {
        self.stage.scripts.lock().push((cue.to_owned(), Box::new(script)));
    }

    /// Every request so far, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.stage.requests.lock().clone()
    }
}

impl Stage {
    fn reply_to(&self, conversation: &Conversation) -> Reply {
        let mut scripts = self.scripts.lock();
        match scripts.iter_mut().rfind(|(cue, _)| conversation.user_text.contains(cue)) {
            Some((_, script)) => script(conversation),
            None => Reply::failure(400, "no script matches this prompt"),
        }
    }
}

async fn answer<D: Dialect>(State(stage): State<Arc<Stage>>, uri: Uri, body: Bytes) -> Response {
    let conversation = D::read(&serde_json::from_slice(&body).unwrap_or_default());
    let reply = stage.reply_to(&conversation);
    let body = String::from_utf8_lossy(&body).into_owned();
    stage.requests.lock().push(Request { path: uri.path().to_owned(), body, conversation });

    if let Some(gate) = &reply.gate {
        gate.opened().await;
    }
    let closing = match reply.ending {
        Ending::Refused(status) => {
            let status = StatusCode::from_u16(status).expect("the script gives an HTTP status");
            return (status, axum::Json(json!({"error": {"message": reply.text}}))).into_response();
        }
        Ending::Finished | Ending::Length => stream::iter(D::closing(&reply)).boxed(),
        Ending::Cut => stream::empty().boxed(),
        Ending::Stalled => stream::once(future::pending()).boxed(),
    };
    let events = stream::iter(D::content(&reply)).chain(closing).map(Ok::<_, Infallible>);
    ([(header::CONTENT_TYPE, "text/event-stream")], Body::from_stream(events)).into_response()
}
