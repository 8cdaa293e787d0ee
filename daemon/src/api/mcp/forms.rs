//! Asks for consent with an MCP form. In the legacy protocol, the daemon sends a request and waits.
//! In the modern one, it replies with the form, and the client repeats the call with the person's
//! answer.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::{
    BooleanSchema, CallToolRequestParams, ElicitRequest, ElicitRequestParams, ElicitationSchema,
    InputRequest, InputRequiredResult, ProtocolVersion, ServerRequest,
};
use rmcp::service::PeerRequestOptions;
use serde_json::{Value, json};
use uuid::Uuid;

use super::Context;
use crate::core::Call;
use crate::core::clock::Expiry;
use crate::core::consent::{Checkbox, Pending, Question, Verdict};

const FORM_KEY: &str = "consent";

pub struct Forms {
    timeout: Duration,
    /// The open forms of the modern protocol, by their `requestState`. Only this connection knows
    /// them, so a state that is forged, already used or from an earlier daemon matches none.
    open: Mutex<HashMap<String, (Pending, Expiry)>>,
}

pub enum Next {
    /// Send this, and wait for the client to call again.
    Reply(InputRequiredResult),
    /// Run the tool again. It finds the person's answer if there was one.
    Repeat { answered: bool },
    /// No form can be shown, so `needs_confirmation` stands.
    Fail,
}

impl Forms {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, open: Mutex::default() }
    }

    pub async fn ask(&self, call: &Call, pending: &Pending, context: &Context) -> Next {
        let support = context.client_capabilities().and_then(|client| client.elicitation);
        if !support.is_some_and(|modes| modes.form.is_some() || modes.url.is_none()) {
            return Next::Fail;
        }
        let request = form(&pending.question);
        if context.protocol_version().is_some_and(|era| era >= ProtocolVersion::V_2026_07_28) {
            let state = format!("{}/{}", pending.request_id, Uuid::new_v4());
            let mut open = self.open.lock();
            open.retain(|_, (other, expiry)| {
                !expiry.has_passed() && other.request_id != pending.request_id
            });
            open.insert(state.clone(), (pending.clone(), Expiry::after(self.timeout)));
            let forms = [(FORM_KEY.to_owned(), InputRequest::Elicitation(request))];
            return Next::Reply(InputRequiredResult::new(Some(forms.into()), Some(state)));
        }
        match elicit(request, self.timeout, context).await {
            Some(response) => Next::Repeat { answered: record(call, pending, &response).await },
            None if context.ct.is_cancelled() => Next::Fail,
            // Running again renews the question for `roomd approve`, or finds it answered there.
            None => Next::Repeat { answered: false },
        }
    }

    /// Takes in the answer that a repeated call carries. Also says whether a form may be shown,
    /// which it may not right after the client dismissed one.
    pub async fn resume(&self, call: Call, request: &CallToolRequestParams) -> (Call, bool) {
        let state = request.request_state.as_deref().unwrap_or_default();
        let Some(Ok(request_id)) = state.split('/').next().map(str::parse) else {
            return (call, true);
        };
        let pending = self.open.lock().remove(state);
        let response =
            request.input_responses.as_ref().and_then(|responses| responses.get(FORM_KEY));
        let may_ask = match pending {
            Some((_, expiry)) if expiry.has_passed() => false,
            Some((pending, _)) => record(&call, &pending, response.unwrap_or(&Value::Null)).await,
            None => true,
        };
        (call.resumed(request_id), may_ask)
    }
}

fn form(question: &Question) -> ElicitRequest {
    let unticked = |Checkbox { label, .. }: &Checkbox| {
        let label = label.clone();
        move |field: BooleanSchema| field.title(label).with_default(false)
    };
    let mut fields = ElicitationSchema::builder()
        .required_bool_with(&question.confirm.name, unticked(&question.confirm));
    if let Some(extra) = &question.extra {
        fields = fields.optional_bool_with(&extra.name, unticked(extra));
    }
    let (message, requested_schema) = (question.view.markdown(), fields.build_unchecked());
    ElicitRequest::new(ElicitRequestParams::FormElicitationParams {
        meta: None,
        message,
        requested_schema,
    })
}

/// Withdraws the form if the call is cancelled or the time runs out.
async fn elicit(form: ElicitRequest, timeout: Duration, context: &Context) -> Option<Value> {
    let sending = context.peer.send_cancellable_request(
        ServerRequest::ElicitRequest(form),
        PeerRequestOptions::no_options(),
    );
    let mut open =
        sending.await.inspect_err(|cause| tracing::debug!(%cause, "cannot send a form")).ok()?;
    match context.ct.run_until_cancelled(tokio::time::timeout(timeout, &mut open.rx)).await {
        Some(Ok(Ok(Ok(response)))) => Some(json!(response)),
        Some(Ok(_)) => {
            tracing::debug!("the client did not answer a form");
            None
        }
        _ => {
            if let Err(cause) = open.cancel(None).await {
                tracing::debug!(%cause, "cannot withdraw a form");
            }
            None
        }
    }
}

/// False if the response decided nothing.
async fn record(call: &Call, pending: &Pending, response: &Value) -> bool {
    let Some(verdict) = verdict(&pending.question, response) else { return false };
    // The store logs its own errors.
    call.caller.core.journal.answer_question(pending.digest.clone(), verdict).await.unwrap_or(false)
}

/// A cancelled form is not a refusal, because headless clients cancel every form at once.
fn verdict(question: &Question, response: &Value) -> Option<Verdict> {
    let is_ticked = |checkbox: &Checkbox| response["content"][&checkbox.name] == true;
    match response["action"].as_str()? {
        "accept" if is_ticked(&question.confirm) => {
            Some(Verdict::Yes { extra: question.extra.as_ref().is_some_and(is_ticked) })
        }
        "accept" | "decline" => Some(Verdict::No),
        _ => None,
    }
}
