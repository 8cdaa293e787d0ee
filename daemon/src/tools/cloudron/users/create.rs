//! `cloudron_create_user`. The email address is the request's key. The user chooses a password
//! from the invitation, so neither it nor the link passes through roomd.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Role;
use crate::backends::cloudron::client::{Client, Route};
use crate::backends::cloudron::error::Failure;
use crate::backends::cloudron::text::Text;
use crate::checked_text;
use crate::core::input::keep_if;
use crate::core::journal::{Entry, RequestId};
use crate::core::view::{self, Render, View};
use crate::core::write::{Attempt, Reconciled, Request, WriteResult};
use crate::core::{Call, Result, Write};
use crate::tools::cloudron::format::TextView;
use crate::tools::cloudron::names::{Host, Name};
use crate::tools::cloudron::write::{Created, On, resumes, shortfall};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Input {
    email: Email,
    username: Option<Name>,
    /// Full name
    name: Option<Name>,
    role: Option<Role>,
    /// A UUID, to make a repeat safe
    request_id: Option<RequestId>,
}

checked_text!(Email, |text| {
    let email = text.trim().to_ascii_lowercase();
    let is_address = email.split_once('@').is_some_and(|(mailbox, domain)| {
        let is_mailbox = mailbox.bytes().all(|byte| byte.is_ascii_graphic());
        (1..=64).contains(&mailbox.len()) && is_mailbox && domain.parse::<Host>().is_ok()
    });
    keep_if(is_address, email, "must be an email address")
});

#[derive(Serialize, Deserialize)]
pub struct Output {
    user_id: Text,
    email: Email,
    role: Role,
    invitation: Invitation,
    /// Why no invitation went out.
    #[serde(skip_serializing_if = "Option::is_none")]
    stopped: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Invitation {
    Sent,
    Failed,
    Unknown,
}

pub async fn run(client: Arc<Client>, call: Call, input: Input) -> WriteResult<Output> {
    call.write(On { client, input }).await
}

impl Write for On<Input> {
    const TOOL: &'static str = "cloudron_create_user";
    type Output = Output;

    fn request(&self) -> Request {
        self.describe(&self.input.request_id, &self.input.email)
    }

    async fn perform(&self, attempt: &Attempt) -> Result<Output> {
        let Self { client, input } = self;
        let _lock = attempt.lock("user", &input.email).await?;
        let users = client.users().await?.readable;
        let id = match users.into_iter().find(|user| user.email.eq_ignore_ascii_case(&input.email))
        {
            None => self.create(attempt).await?,
            Some(user) if resumes(attempt) && &*user.role == self.role().name() => user.id,
            Some(user) => {
                let exists =
                    Failure::Conflict.because(format!("A user has {} already.", input.email));
                return Err(exists.with("user_id", user.id));
            }
        };
        let route =
            Route::post(&["users", &id, "send_invite_email"], json!({ "email": input.email }));
        Ok(match client.send::<IgnoredAny>(attempt, &id, route).await {
            Ok(_) => self.output(&id, Invitation::Sent),
            Err(error) if error.outcome_unknown() => self.output(&id, Invitation::Unknown),
            Err(error) => {
                Output { stopped: Some(shortfall(error)?), ..self.output(&id, Invitation::Failed) }
            }
        })
    }

    /// The note holds the user's id from the moment that the invitation may have been sent.
    async fn reconcile(&self, earlier: &Entry) -> Result<Reconciled<Output>> {
        Ok(match earlier.note.as_str() {
            Some(id) => Reconciled::Happened(self.output(id, Invitation::Unknown)),
            None => Reconciled::SafeToRepeat,
        })
    }
}

impl On<Input> {
    fn role(&self) -> Role {
        self.input.role.unwrap_or(Role::User)
    }

    async fn create(&self, attempt: &Attempt) -> Result<String> {
        let Self { client, input } = self;
        let account = format!("new: {}", input.username.as_deref().unwrap_or("no username yet"));
        self.role().consent(client, attempt, &input.email, &account).await?;
        let mut body = json!({ "email": input.email, "role": self.role() });
        for (key, value) in [("username", &input.username), ("displayName", &input.name)] {
            if let Some(value) = value {
                body[key] = json!(value);
            }
        }
        Ok(client.send::<Created>(attempt, (), Route::post(&["users"], body)).await?.id)
    }

    fn output(&self, id: &str, invitation: Invitation) -> Output {
        let email = self.input.email.clone();
        Output { user_id: id.into(), email, role: self.role(), invitation, stopped: None }
    }
}

impl Render for Output {
    fn view(&self) -> View {
        let invitation = match self.invitation {
            Invitation::Sent => "sent",
            Invitation::Failed => "not sent; send one from the dashboard",
            Invitation::Unknown => "unknown; if none arrives, send one from the dashboard",
        };
        View::new()
            .field("Created user", self.user_id.span())
            .field("Email", view::name(&self.email))
            .field("Role", self.role.name())
            .field("Invitation", invitation)
            .field_if("Why", self.stopped.as_deref().map(view::prose))
    }
}
