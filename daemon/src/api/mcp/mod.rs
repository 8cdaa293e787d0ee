//! Serves MCP to one agent, in either style of the protocol: the legacy one, which opens with
//! `initialize`, and the modern one (2026-07-28), in which each request describes its client.

mod background;
mod forms;
mod roots;
mod transport;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, CancelTaskParams, ContentBlock,
    GetTaskParams, GetTaskResult, Implementation, ListToolsResult, MetaObject,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
    SubscriptionFilter, ToolAnnotations,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use roomd_proto::handshake::RECEIPT_KEY;
use roomd_proto::limits::CALLS_IN_FLIGHT;
use serde_json::Map;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;

use self::background::Background;
use self::forms::{Forms, Next};
use self::roots::Roots;
use self::transport::{CallTracker, MadeAt, ShimTransport};
use super::lines::Stream;
use crate::core::call::Progress;
use crate::core::registry::ToolRegistry;
use crate::core::tool::{Answer, Bound, Reply, Spec};
use crate::core::{Call, Code, Effect, Error, Result};
use crate::tools::jobs::wait;

type Context = RequestContext<RoleServer>;

struct McpServer {
    registry: ToolRegistry,
    forms: Forms,
    background: Background,
    roots: Roots,
    tracker: Arc<CallTracker>,
    in_flight: Semaphore,
}

pub(super) async fn serve(registry: ToolRegistry, stream: Stream) {
    let (hang_up, tracker) = (CancellationToken::new(), Arc::new(CallTracker::default()));
    let transport =
        ShimTransport::new(registry.caller.core, stream, tracker.clone(), hang_up.clone());
    let server = McpServer {
        forms: Forms::new(registry.form_timeout),
        roots: Roots::default(),
        background: Background::default(),
        registry,
        tracker,
        in_flight: Semaphore::new(CALLS_IN_FLIGHT),
    };
    // The error is not logged, because it may quote the client's message.
    let Ok(running) = Box::pin(server.serve_with_ct(transport, hang_up)).await else {
        tracing::debug!("the MCP session ended before it was initialised");
        return;
    };
    if let Err(cause) = running.waiting().await {
        tracing::error!(%cause, "the MCP session's task failed");
    }
}

impl ServerHandler for McpServer {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(
            ServerCapabilities::builder()
                .enable_tools()
                .enable_tool_list_changed()
                .enable_tasks()
                .build(),
        )
        .with_server_info(Implementation::new("roomd", roomd_proto::version().to_string()))
        .with_instructions(&self.registry.instructions)
    }

    /// The list changes only with an upgrade, which the shim announces.
    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn on_roots_list_changed(&self, _: NotificationContext<RoleServer>) {
        self.roots.changed();
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        self.learn_name(&context);
        Ok(ListToolsResult::with_all_items(self.registry.tools.iter().map(describe).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(tool) = self.registry.tool(&request.name) else {
            return Err(ErrorData::invalid_params(format!("Unknown tool: {}", request.name), None));
        };
        let Ok(_permit) = self.in_flight.try_acquire() else {
            let busy = Error::new(
                Code::Overloaded,
                format!("{CALLS_IN_FLIGHT} calls are under way already."),
            );
            return Ok(render(tool.spec, Err(busy)).into());
        };
        self.learn_name(&context);
        self.roots.refresh(&self.registry.caller, &context).await;
        let mut call =
            Call::new(&self.registry.caller, &context.id.to_string(), context.ct.clone());
        call.age = self.tracker.take_age(&context.id);
        let (progress, age) = (call.watch_progress(), call.age);
        // Boxed, since rmcp moves this future several times before it runs it.
        let answer = Box::pin(self.answer(tool, call, request, &context));
        Ok(tokio::select! {
            biased;
            response = answer => response,
            never = relay_progress(progress, age, &context) => match never {},
        })
    }

    async fn get_task(
        &self,
        request: GetTaskParams,
        _: Context,
    ) -> Result<GetTaskResult, ErrorData> {
        self.background.tasks.get(&request.task_id)
    }

    async fn cancel_task(&self, request: CancelTaskParams, _: Context) -> Result<(), ErrorData> {
        self.background.tasks.cancel(&request.task_id)
    }
}

impl McpServer {
    fn learn_name(&self, context: &Context) {
        self.registry.caller.introduce(|| context.client_info().map(|client| client.name));
    }

    /// Runs the tool, and runs it again after each form that the person answers.
    async fn answer(
        &self,
        tool: &Bound,
        call: Call,
        request: CallToolRequestParams,
        context: &Context,
    ) -> CallToolResponse {
        let (mut call, mut may_ask) = self.forms.resume(call, &request).await;
        if let Some(&MadeAt(made)) = context.extensions.get() {
            call.made_at(made);
        }
        let arguments = request.arguments.unwrap_or_default();
        if tool.spec.name == wait::NAME {
            return Box::pin(self.background.wait(tool, call, arguments, context)).await;
        }
        if tool.spec.effect.is_read_only() {
            return render(tool.spec, tool.run(&call, arguments).await.result).into();
        }
        loop {
            let Reply { result, receipt, question } = tool.run(&call, arguments.clone()).await;
            if let Some(question) = question
                && may_ask
            {
                match Box::pin(self.forms.ask(&call, &question, context)).await {
                    Next::Reply(form) => return form.into(),
                    Next::Repeat { answered } => {
                        (call, may_ask) = (call.resumed(question.request_id), answered)
                    }
                    Next::Fail => return render(tool.spec, result).into(),
                }
                continue;
            }
            let mut reply = render(tool.spec, result);
            if let Some(awaited) = receipt
                && !context.ct.is_cancelled()
            {
                let receipt = (RECEIPT_KEY.to_owned(), awaited.id.to_string().into());
                reply.meta = Some(MetaObject(Map::from_iter([receipt])));
                self.tracker.expect_receipt(context.id.clone(), awaited);
            }
            return reply.into();
        }
    }
}

fn describe(Bound { spec, schema, description, .. }: &Bound) -> rmcp::model::Tool {
    let annotations = ToolAnnotations::new()
        .read_only(spec.effect.is_read_only())
        .destructive(spec.effect == Effect::Destructive)
        .idempotent(spec.effect.is_read_only())
        .open_world(true);
    rmcp::model::Tool::new(spec.name, description.clone(), schema.clone()).annotate(annotations)
}

/// Clients show the model either the text or the data, so each is complete.
fn render(spec: &Spec, result: Result<Answer>) -> CallToolResult {
    match result {
        Ok(answer) if spec.json_as_text => CallToolResult::structured(answer.data),
        Ok(answer) => {
            let mut reply =
                CallToolResult::success(vec![ContentBlock::text(answer.view().markdown())]);
            reply.structured_content = Some(answer.data);
            reply
        }
        Err(error) => CallToolResult::structured_error(error.envelope()),
    }
}

/// Passes a call's progress on if the client asked for it. It ends by being dropped.
async fn relay_progress(
    mut progress: watch::Receiver<Progress>,
    age: Duration,
    context: &Context,
) -> Infallible {
    while progress.changed().await.is_ok()
        && let Some(token) = context.meta.get_progress_token()
    {
        let Progress { summary, step, .. } = progress.borrow_and_update().clone();
        // Progress must rise. A resent call counts from its age, which is above any earlier step.
        let count = age.as_millis() as f64 + f64::from(step);
        let note = ProgressNotificationParam::new(token, count).with_message(summary);
        if let Err(cause) = context.peer.notify_progress(note).await {
            tracing::debug!(%cause, "cannot send progress");
        }
    }
    std::future::pending().await
}
