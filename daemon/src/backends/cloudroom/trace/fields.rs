//! The fields that a trace may hold, and what is kept of each.
//!
//! When the completion logic starts to read another field, add it here.

use serde_json::{Value, json};

use self::Keep::*;
use super::ids::Ids;
use crate::backends::cloudroom::completion::{PLAN_LIMIT, RESUMES_BY_ITSELF};
use crate::backends::cloudroom::history::CHILD_COMMAND;
use crate::backends::cloudroom::message::RESUME_PROMPT;
use crate::backends::cloudroom::model::{Event, SKIPPED_EVENT};

pub const TEXT: &str = "(text)";

/// A JSON pointer, and what is kept of the value there.
type Field = (&'static str, Keep);

#[derive(Clone, Copy)]
pub enum Keep {
    Number,
    Flag,
    /// One of these words. Any other becomes `other`.
    Word(&'static [&'static str]),
    /// Only whether it is empty.
    Text,
    /// Only whether it names a plan limit, and a time to resume.
    ErrorText,
    /// Only whether it is Cloudroom's prompt to resume after a limit.
    PromptText,
    /// Only whether it starts a child thread.
    CommandText,
    /// Only whether the message is a child's report.
    SystemMessageKind,
    /// Only that it is set.
    Presence,
    ThreadId,
    MessageId,
    MessageHash,
    ItemId,
}

const THREAD_STATUS: Keep = Word(&["pending", "starting", "active", "stopping", "idle", "error"]);
const STATUS: Keep = Word(&[
    "pending",
    "active",
    "running",
    "paused",
    "complete",
    "completed",
    "failed",
    "interrupted",
    "stopped",
    "killed",
]);

pub const THREAD: &[Field] = &[
    ("/id", ThreadId),
    ("/status", THREAD_STATUS),
    ("/createdAt", Number),
    ("/updatedAt", Number),
    ("/archivedAt", Presence),
    ("/deletedAt", Presence),
    ("/activeBackgroundCommandCount", Number),
    ("/activeBackgroundAgentCount", Number),
    ("/activeWorkflowCount", Number),
    ("/queuedMessageCount", Number),
];

pub const CHILD: &[Field] = &[
    ("/id", ThreadId),
    ("/status", THREAD_STATUS),
    ("/createdAt", Number),
    ("/updatedAt", Number),
    ("/archivedAt", Presence),
    ("/deletedAt", Presence),
    ("/hasPendingInteraction", Flag),
    ("/activity/activeBackgroundCommandCount", Number),
    ("/activity/activeBackgroundAgentCount", Number),
    ("/activity/activeWorkflowCount", Number),
    ("/activity/activeGoalCount", Number),
];

pub const CLOUD: &[Field] = &[
    ("/error", ErrorText),
    ("/paused", Flag),
    ("/failedStart", Flag),
    ("/reconnecting", Flag),
    ("/authRequired", Flag),
    ("/usageLimit", Flag),
    ("/pendingDelivery", Number),
    ("/launchCap", Flag),
    ("/waiting", Text),
    ("/waiting/message", Text),
    ("/awake", Flag),
    ("/isPartial", Flag),
];

const EVENT_TYPE: Keep = Word(&[
    "client/turn/requested",
    "turn/started",
    "turn/input/accepted",
    "turn/completed",
    "item/started",
    "item/completed",
    "item/agentMessage/delta",
    "item/toolCall/progress",
    "item/backgroundTask/progress",
    "item/backgroundTask/completed",
    "thread/contextWindowUsage/updated",
    "thread/extensionState/updated",
    "thread/tokenUsage/updated",
    "system/error",
    "system/operation",
    "system/thread-provisioning",
    SKIPPED_EVENT,
]);

const EVENT: &[Field] = &[
    ("/type", EVENT_TYPE),
    ("/createdAt", Number),
    ("/scope/turnId", MessageId),
    ("/data/requestId", MessageHash),
    ("/data/clientRequestId", MessageHash),
    ("/data/request/params/cloudMessageId", MessageId),
    ("/data/input/0/text", PromptText),
    ("/data/systemMessageKind", SystemMessageKind),
    ("/data/systemMessageSubject/threadId", ThreadId),
    ("/data/status", STATUS),
    ("/data/message", ErrorText),
    ("/data/error/message", ErrorText),
    ("/data/operation", Word(&["checkpoint", "harness_switch", "edit_message"])),
    ("/data/kind", Word(&["provider-codex/goal"])),
    ("/data/payload/status", STATUS),
    ("/data/item/id", ItemId),
    (
        "/data/item/type",
        Word(&[
            "agentMessage",
            "reasoning",
            "commandExecution",
            "fileChange",
            "toolCall",
            "backgroundTask",
        ]),
    ),
    ("/data/item/text", Text),
    ("/data/item/command", CommandText),
    ("/data/item/arguments/command", CommandText),
    ("/data/item/taskType", Word(&["local_bash", "local_agent"])),
    ("/data/item/taskStatus", STATUS),
    ("/data/item/usage/durationMs", Number),
    ("/data/tokenUsage/last/inputTokens", Number),
    ("/data/tokenUsage/last/outputTokens", Number),
    ("/data/tokenUsage/last/totalTokens", Number),
    ("/data/tokenUsage/total/inputTokens", Number),
    ("/data/tokenUsage/total/outputTokens", Number),
    ("/data/tokenUsage/total/totalTokens", Number),
    ("/data/may_be_answer", Flag),
];

pub fn event(event: &Event, ids: &mut Ids) -> Value {
    let mut kept = json!({ "id": format!("evt_{}", event.seq), "seq": event.seq, "type": "other" });
    copy(EVENT, &json!(event), &mut kept, ids);
    if event.answer().is_some() {
        kept["data"]["item"]["text"] = answer(event.seq).into();
    }
    kept
}

/// Each answer gets its own placeholder, so that a test can tell which one was chosen.
pub fn answer(seq: u32) -> String {
    format!("(answer at seq {seq})")
}

/// A field whose value has the wrong type is left out.
pub fn copy(fields: &[Field], from: &Value, to: &mut Value, ids: &mut Ids) {
    for (pointer, keep) in fields {
        if let Some(kept) = from.pointer(pointer).and_then(|value| keep.apply(value, ids)) {
            *make_path(to, pointer) = kept;
        }
    }
}

fn make_path<'a>(mut value: &'a mut Value, pointer: &str) -> &'a mut Value {
    for name in pointer.split('/').skip(1) {
        if name == "0" {
            *value = json!([null]);
            value = &mut value[0];
        } else {
            value = &mut value[name];
        }
    }
    value
}

impl Keep {
    fn apply(self, value: &Value, ids: &mut Ids) -> Option<Value> {
        let text = value.as_str();
        Some(match self {
            Number => value.as_i64()?.into(),
            Flag => value.as_bool()?.into(),
            Presence if value.is_null() => return None,
            Presence => 1.into(),
            Word(words) if words.contains(&text?) => text.into(),
            Word(_) => "other".into(),
            Text if text?.is_empty() => "".into(),
            Text => TEXT.into(),
            ErrorText => {
                let (text, mut kept) = (text?, TEXT.to_owned());
                for words in [PLAN_LIMIT, RESUMES_BY_ITSELF] {
                    if text.contains(words) {
                        kept.extend([" ", words]);
                    }
                }
                kept.into()
            }
            PromptText if text?.starts_with(RESUME_PROMPT) => RESUME_PROMPT.into(),
            PromptText => TEXT.into(),
            CommandText if text?.contains(CHILD_COMMAND) => CHILD_COMMAND.into(),
            CommandText => return None,
            SystemMessageKind if text?.starts_with("child-") => "child-report".into(),
            SystemMessageKind => "other".into(),
            ThreadId => ids.thread(text?).into(),
            MessageId => ids.message(text?).into(),
            MessageHash => ids.message_hash(text?).into(),
            ItemId => ids.item(text?).into(),
        })
    }
}
