//! The one shape in which a tool fails: what happened, whether anything may have changed, and what
//! to do.

use std::fmt;

use roomd_proto::control::Failure;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use strum::{EnumMessage, IntoStaticStr, VariantArray};

use super::view::{self, Render, Tone, View};
use crate::words;

pub type Result<T, E = Error> = std::result::Result<T, E>;

const MESSAGE_CHARS: usize = 8000;

/// The core's codes. Each toolset has an enum like it, where a variant's `message` is its guidance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    /// An input broke a rule. `field` names it.
    InvalidInput,
    /// A terminal command met a bad setting.
    InvalidSettings,
    /// Nothing is known under this id.
    UnknownId,
    /// The call's deadline passed.
    Timeout,
    /// The client cancelled the call, or a stop withdrew it.
    Cancelled,
    /// The `request_id` was used with other arguments.
    #[strum(message = "Use a new request_id for a new request, or repeat the first one unchanged.")]
    RequestConflict,
    /// The deadline passed while the write waited its turn.
    #[strum(message = "Try again. `roomd requests` shows what is under way.")]
    OperationLocked,
    /// Too many calls are open on this connection, or wait for one lock.
    #[strum(message = "Wait for some calls to finish, then try again.")]
    Overloaded,
    /// An earlier attempt got no answer, and it is not safe to send it again.
    OutcomeUnknown,
    /// The person has to agree first, by running `command`.
    NeedsConfirmation,
    /// The person said no.
    #[strum(message = "Do not ask again unless the person tells you to.")]
    ConsentDeclined,
    /// The journal or the cache cannot be used.
    StorageUnavailable,
    /// A fault inside roomd.
    OperationFailed,
}

/// One code, as the manual lists it.
pub struct CodeRow {
    pub name: &'static str,
    /// The variant's doc comment.
    pub meaning: Option<&'static str>,
    pub guidance: Option<&'static str>,
}

pub fn codes<C: VariantArray + EnumMessage + Into<&'static str> + Copy>() -> Vec<CodeRow> {
    let row = |&code: &C| CodeRow {
        name: code.into(),
        meaning: code.get_documentation(),
        guidance: code.get_message(),
    };
    C::VARIANTS.iter().map(row).collect()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Error(Box<Failure>);

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self(Box::new(failure))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        *error.0
    }
}

impl Error {
    /// An error after which nothing has changed, until [`Self::unknown_if`] says otherwise.
    pub fn new(code: impl Into<&'static str> + EnumMessage, message: impl fmt::Display) -> Self {
        let guidance = code.get_message();
        let error = Self(Box::new(Failure {
            code: code.into().to_owned(),
            message: message.to_string().chars().take(MESSAGE_CHARS).collect(),
            outcome_unknown: false,
            fields: Map::new(),
        }));
        match guidance {
            Some(guidance) => error.guide(guidance),
            None => error,
        }
    }

    pub fn invalid(field: &str, rule: impl fmt::Display) -> Self {
        Self::new(Code::InvalidInput, format!("{field}: {rule}")).with("field", field)
    }

    /// Sets `outcome_unknown` if the server may have acted. Passing false does not clear it.
    pub fn unknown_if(mut self, in_doubt: bool) -> Self {
        self.0.outcome_unknown |= in_doubt;
        self
    }

    /// Clears `outcome_unknown`, for a request that uses POST but only reads.
    pub fn without_doubt(mut self) -> Self {
        self.0.outcome_unknown = false;
        self
    }

    /// Puts a sentence before the message.
    pub fn preface(mut self, sentence: &str) -> Self {
        self.0.message = format!("{sentence} {}", self.0.message);
        self
    }

    pub fn guide(self, guidance: impl Into<String>) -> Self {
        self.with("guidance", guidance.into())
    }

    pub fn with(mut self, name: &str, value: impl Serialize) -> Self {
        self.0.fields.insert(name.to_owned(), json!(value));
        self
    }

    /// Adds the fields that the error does not have yet.
    pub fn in_context(mut self, context: &Map<String, Value>) -> Self {
        for (name, value) in context {
            self.0.fields.entry(name).or_insert_with(|| value.clone());
        }
        self
    }

    pub fn is(&self, code: impl Into<&'static str>) -> bool {
        self.0.code == code.into()
    }

    pub fn code(&self) -> &str {
        &self.0.code
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn outcome_unknown(&self) -> bool {
        self.0.outcome_unknown
    }

    pub fn guidance(&self) -> Option<&str> {
        self.field("guidance").and_then(Value::as_str)
    }

    /// The status with which an outside server answered, if one did.
    pub fn http_status(&self) -> Option<u64> {
        self.field("http_status").and_then(Value::as_u64)
    }

    pub fn field(&self, name: &str) -> Option<&Value> {
        self.0.fields.get(name)
    }

    /// The form in which every API sends it.
    pub fn envelope(&self) -> Value {
        json!({ "error": self })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.message())
    }
}

impl std::error::Error for Error {}

impl Render for Error {
    fn view(&self) -> View {
        let text = |name| self.field(name).and_then(Value::as_str).map(view::prose);
        let doubt = view::toned(Tone::Attention, "unknown: it may have taken effect");
        View::new()
            .line(words![view::toned(Tone::Bad, "error"), ": ", view::prose(self.message())])
            .field("Code", view::name(self.code()))
            .field_if("Outcome", self.outcome_unknown().then_some(doubt))
            .field_if("Request", text("request_id"))
            .field_if("Next", text("guidance"))
    }
}
