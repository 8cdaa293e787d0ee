//! `thread_tell`: send a follow-up, changing the thread's settings first if it asks for others.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::model_line::model_line;
use super::switch::{Execution, SettingsPatch, Switch};
use super::{hold_up, later_message};
use crate::backends::cloudroom::answers::{Placement, TellAnswer};
use crate::backends::cloudroom::message::{Message, Note, TELL, key_of};
use crate::backends::cloudroom::mirror::MessageRef;
use crate::backends::cloudroom::model::Delivery;
use crate::backends::cloudroom::names::{Mode, Model, Prompt, Provider, ReasoningLevel, ThreadId};
use crate::backends::cloudroom::transport::NewMessage;
use crate::backends::cloudroom::{CloudroomSession, Code, ProjectRef};
use crate::core::consent::Question;
use crate::core::journal::{Entry, RequestId};
use crate::core::view::{self, Render, View};
use crate::core::write::{Attempt, Reconciled, Recoverable, Request, WriteResult};
use crate::core::{Call, Result, Write, clock};
use crate::tools::files::{
    Attached, Attachments, Destination, FilePaths, LocalChanges, Prepared, Sandbox, Sent, Wanted,
};
use crate::words;

pub const ABOUT: &str = "Send a Cloud thread a follow-up, also to go on after a failure. Returns once it is accepted, not when it is done. \
    Omitted provider, model and reasoning_level are kept, except a level that the new model lacks. Changing them needs an idle thread and may reset the agent's context.";

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    thread_id: ThreadId,
    /// At most 48,000 bytes.
    prompt: Prompt,
    /// A UUID that makes a retry safe. Made for you if omitted.
    request_id: Option<RequestId>,
    /// queue (default) and auto run after the current turn; steer joins it.
    mode: Option<Mode>,
    provider: Option<Provider>,
    model: Option<Model>,
    reasoning_level: Option<ReasoningLevel>,
    files: Option<FilePaths>,
    local_changes: Option<LocalChanges>,
}

#[derive(Serialize, Deserialize)]
pub struct Instruction {
    thread_id: ThreadId,
    prompt: Prompt,
    mode: Mode,
    #[serde(flatten)]
    patch: SettingsPatch,
}

#[derive(Serialize, Deserialize)]
pub struct TellOutput {
    thread_id: ThreadId,
    completion_verified: bool,
    #[serde(flatten)]
    context: TellContext,
    note: String,
    /// What the thread asks the person for. The message is not read until they have answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    waits_behind: Option<String>,
    #[serde(flatten)]
    sent: Sent,
    delivery: TellAnswer,
}

/// What the journal keeps of a [`TellOutput`] for good.
#[derive(Serialize)]
struct TellRecord<'a> {
    thread_id: &'a ThreadId,
    completion_verified: bool,
    #[serde(flatten)]
    context: &'a TellContext,
    note: &'a str,
    delivery: Value,
}

impl<'a> TellRecord<'a> {
    fn of(output: &'a TellOutput) -> Self {
        Self {
            thread_id: &output.thread_id,
            completion_verified: output.completion_verified,
            context: &output.context,
            note: &output.note,
            delivery: output.delivery.permanent_fields(),
        }
    }
}

/// What is known before the send, and so can be kept in the journal's note.
#[derive(Clone, Serialize, Deserialize)]
struct TellContext {
    #[serde(flatten)]
    home: ProjectRef,
    queued_messages_resumed: usize,
    #[serde(flatten)]
    switch: Switch,
    requested_execution: Execution,
}

#[derive(Serialize, Deserialize)]
struct TellNote {
    #[serde(flatten)]
    message: Note,
    #[serde(rename = "circumstances")]
    context: TellContext,
    /// How many messages were waiting when it was sent.
    #[serde(default)]
    queued_before: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    attached: Option<Attached>,
}

pub struct Tell {
    session: Arc<CloudroomSession>,
    id: Option<RequestId>,
    instruction: Instruction,
    attachments: Attachments,
}

pub async fn tell(
    session: Arc<CloudroomSession>,
    call: Call,
    mut input: Input,
) -> WriteResult<TellOutput> {
    let wanted = Wanted::of(&call.caller, input.files.take(), input.local_changes)?;
    let mut recorded = call.write(Tell::new(session, input).attaching(wanted.into())).await?;
    if let Some(notice) = recorded.replay_notice() {
        recorded.output.note = format!(
            "{notice} Nothing was sent again, and its request_id tells where it stands. \
             To send the same words anew, use a new request_id."
        );
    }
    Ok(recorded)
}

impl Write for Tell {
    const TOOL: &'static str = TELL;

    type Output = TellOutput;

    fn request(&self) -> Request {
        Request {
            id: self.id.clone(),
            server: self.session.server.name().to_owned(),
            target: Some(self.instruction.thread_id.to_string()),
            arguments: self.attachments.added_to(json!(self.instruction)),
        }
    }

    async fn perform(&self, attempt: &Attempt) -> Result<TellOutput> {
        let (session, Instruction { thread_id, patch, .. }) = (&self.session, &self.instruction);
        patch.check()?;
        let earlier = attempt.earlier_in_doubt().and_then(|entry| Note::of(&entry));
        let prepared = self.prepare_attachments(attempt).await?;

        // The lock and the slot are held until the message is tracked, so that the next tell finds
        // the thread running.
        attempt.hold(attempt.lock("thread", thread_id).await?);
        let (details, home) = session.inspect_writable(thread_id).await?;
        let (transport, cap) = (&*session.transport, session.settings.max_running);
        // A retry takes no second slot: the first attempt may already be running.
        if earlier.is_none() {
            attempt.hold(session.server.start(transport, Some(thread_id), cap).await?);
        }
        let provider = patch.provider.as_deref().or(details.thread.provider_id.as_deref());
        let (project, provider) = (&home.project_id, provider.unwrap_or_default());
        let destination = Destination { project, provider, sandbox: Sandbox::InUse };
        let attached = prepared.upload(session, attempt, destination).await?;
        let (requested_execution, switch) = patch.apply(session, attempt, &details).await?;

        attempt.add_error_field("phase", "message_submission");
        let queued = details.thread.queued_message_count.unwrap_or(0);
        let queued_messages_resumed = if details.is_paused() { queued } else { 0 };
        let context = TellContext { home, queued_messages_resumed, switch, requested_execution };
        let waits_behind = hold_up::asked_for(session, &details).await;
        let delivery = self.send(attempt, &context, queued, attached.as_ref(), earlier).await;
        session.server.touch(thread_id);
        Ok(self.output(context, attached.as_ref(), delivery?, waits_behind))
    }

    async fn reconcile(&self, earlier: &Entry) -> Result<Reconciled<TellOutput>> {
        let (session, Instruction { thread_id, prompt, .. }) = (&self.session, &self.instruction);
        let unknown = |why: &str| {
            Ok(Reconciled::Unknown(format!(
                "{why} Read the thread with thread_get before sending it under a new request_id."
            )))
        };
        let Ok(TellNote { message: note, context, attached, .. }) =
            TellNote::deserialize(&earlier.note)
        else {
            return unknown("Its record cannot be read.");
        };
        let message @ Message::Keyed { key, .. } = &note.message() else {
            return unknown("This room-cli cannot mark a message, so it cannot be looked up.");
        };

        let handle = session.open_fresh(thread_id).await?;
        let lookup = session.transport.delivery(thread_id, key).await?;
        let message_ref = MessageRef { message: message.clone(), request_id: None };
        handle.tracked.find(&*session.transport, Some(message_ref)).await?;
        let trace = handle.tracked.thread_state().trace(message);
        let placement = match (trace, &lookup) {
            (Some(placement), _) => placement,
            (None, Delivery::Saved(answer)) => Placement::in_lookup(answer),
            (None, Delivery::Failed) => {
                return unknown("Cloudroom saved it, but reports that it failed or was cancelled.");
            }
            _ if prompt.trim() == "/compact" => {
                return unknown("Cloudroom keeps no record of a /compact.");
            }
            (None, Delivery::NotKnown) if note.is_steer => {
                return unknown("A steer cannot be sent twice safely.");
            }
            _ if note.transport != session.transport.kind() => {
                return unknown("It was sent by the other transport.");
            }
            _ => return Ok(Reconciled::SafeToRepeat),
        };
        let delivery = TellAnswer::reconciled(thread_id, self.instruction.mode, placement);
        Ok(Reconciled::Happened(self.output(context, attached.as_ref(), delivery, None)))
    }

    async fn is_superseded(&self, earlier: &Entry) -> Result<bool> {
        let Ok(note) = TellNote::deserialize(&earlier.note) else { return Ok(false) };
        later_message::follows(&self.session, earlier, note.queued_before).await
    }

    async fn replay(&self, recorded: &TellOutput, attempt: &Attempt) -> Result<()> {
        self.session.allow(&recorded.context.home)?;
        self.attachments.check_unchanged(attempt).await
    }

    async fn recorded(&self, entry: &Entry) {
        self.session.track(entry).await;
    }

    fn permanent_record(output: &TellOutput) -> impl Serialize {
        TellRecord::of(output)
    }
}

impl Recoverable for Tell {
    type Session = CloudroomSession;
    type Arguments = Instruction;

    fn restore(session: Arc<CloudroomSession>, instruction: Instruction) -> Self {
        Self { session, id: None, instruction, attachments: Attachments::None }
    }
}

impl Tell {
    pub fn new(session: Arc<CloudroomSession>, input: Input) -> Self {
        let Input { thread_id, prompt, request_id, mode, provider, model, reasoning_level, .. } =
            input;
        let patch = SettingsPatch { provider, model, reasoning_level };
        let instruction = Instruction { thread_id, prompt, mode: mode.unwrap_or_default(), patch };
        Self { session, id: request_id, instruction, attachments: Attachments::None }
    }

    pub fn attaching(self, attachments: Attachments) -> Self {
        Self { attachments, ..self }
    }

    /// Comes before the thread's lock, since it may take long or need the person.
    async fn prepare_attachments(&self, attempt: &Attempt) -> Result<Prepared<'_>> {
        if self.attachments.is_none() {
            return Ok(Prepared::None);
        }
        let (session, Instruction { thread_id, prompt, .. }) = (&self.session, &self.instruction);
        let (_, home) = session.inspect_writable(thread_id).await?;
        let repo = home.github_repo.as_ref();
        let prepared = self.attachments.prepare(session, attempt, repo, Some(thread_id)).await?;
        if prepared.needs_consent() {
            let view = View::new()
                .heading("Send files to a Cloud thread?")
                .field("Thread", view::name(thread_id))
                .field("Repository", repo.map_or("Personal".into(), |repo| view::name(repo)))
                .line("Prompt:")
                .fence(prompt)
                .hidden_in(prompt);
            prepared.ask(attempt, Question::new(view, "Send these files")).await?;
        }
        Ok(prepared)
    }

    /// `earlier` is the note of an attempt that may have arrived.
    async fn send(
        &self,
        attempt: &Attempt,
        context: &TellContext,
        queued_before: usize,
        attached: Option<&Attached>,
        earlier: Option<Note>,
    ) -> Result<TellAnswer> {
        let transport = &*self.session.transport;
        let Instruction { thread_id, prompt, mode, .. } = &self.instruction;
        let sent_at = earlier.as_ref().map_or_else(clock::now, |note| note.sent_at);
        loop {
            // Without its key, a resend could run twice.
            let needs_key = earlier.is_some() || transport.takes_keys();
            let key = if needs_key { Some(key_of(&attempt.id())) } else { None };
            let note = Note {
                transport: transport.kind(),
                key: key.clone(),
                is_steer: *mode == Mode::Steer,
                home: context.home.clone(),
                sent_at,
                model: Some(context.requested_execution.model.clone()),
            };
            let reasoning_level = &context.requested_execution.reasoning_level;
            let parts = Attached::parts(attached);
            let message =
                NewMessage { key: key.as_deref(), prompt, parts, mode: *mode, reasoning_level };
            let note = TellNote {
                message: note,
                context: context.clone(),
                queued_before,
                attached: attached.cloned(),
            };
            match attempt.send(note, transport.tell(thread_id, message)).await {
                // An older room-cli has refused the key, so the message goes again without one.
                Err(refusal)
                    if refusal.is(Code::UnsupportedByTransport)
                        && earlier.is_none()
                        && key.is_some() => {}
                answer => return answer,
            }
        }
    }

    fn output(
        &self,
        context: TellContext,
        attached: Option<&Attached>,
        delivery: TellAnswer,
        waits_behind: Option<String>,
    ) -> TellOutput {
        let mut note = "Accepted, not finished. Its request_id tells when it is.".to_owned();
        if context.queued_messages_resumed > 0 {
            note += &format!(
                " It also resumed {} older queued message(s).",
                context.queued_messages_resumed
            );
        }
        if waits_behind.is_some() {
            note += " It will wait until the person has given the thread what it asks for, in Cloudroom.";
        }
        TellOutput {
            thread_id: self.instruction.thread_id.clone(),
            completion_verified: false,
            context,
            note,
            waits_behind,
            sent: Attached::sent(attached),
            delivery,
        }
    }
}

impl Render for TellOutput {
    fn view(&self) -> View {
        let TellContext {
            queued_messages_resumed: resumed, switch, requested_execution: now, ..
        } = &self.context;
        let verb = if self.delivery.is_queued() { "Queued on " } else { "Sent to " };
        let settings = model_line(&now.provider, &now.model, view::name(&now.reasoning_level));
        let mut view = View::new().line(words![verb, view::name(&self.thread_id)]);
        if switch.settings_updated {
            view = view.field("Changed to", settings);
        }
        if *resumed > 0 {
            view = view.field("Resumed", view::count(*resumed, "older message"));
        }
        let hold_up = |wanted: &str| {
            words!["its request for ", view::prose(wanted), ". Answer that in Cloudroom."]
        };
        self.sent.describe(view.field_if("Waits behind", self.waits_behind.as_deref().map(hold_up)))
    }
}
