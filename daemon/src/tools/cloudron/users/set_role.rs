//! `cloudron_set_user_role`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Role, User, find};
use crate::backends::cloudron::client::{Client, Route};
use crate::backends::cloudron::text::Text;
use crate::core::journal::{Entry, RequestId};
use crate::core::view::{Render, View};
use crate::core::write::{Attempt, Reconciled, Request, WriteResult};
use crate::core::{Call, Result, Write};
use crate::tools::cloudron::format::TextView;
use crate::tools::cloudron::names::Name;
use crate::tools::cloudron::write::On;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Input {
    /// Id, username or email
    user: Name,
    role: Role,
    /// A UUID, to make a repeat safe
    request_id: Option<RequestId>,
}

#[derive(Serialize, Deserialize)]
pub struct Output {
    user_id: Text,
    email: Text,
    role: Role,
}

pub async fn run(client: Arc<Client>, call: Call, input: Input) -> WriteResult<Output> {
    call.write(On { client, input }).await
}

impl Write for On<Input> {
    const TOOL: &'static str = "cloudron_set_user_role";
    type Output = Output;

    fn request(&self) -> Request {
        self.describe(&self.input.request_id, &self.input.user)
    }

    async fn perform(&self, attempt: &Attempt) -> Result<Output> {
        let Self { client, input } = self;
        let users = client.users().await?;
        let user = find(&users, &input.user)?;
        let account = format!("{} {}", &*user.username, user.id);
        input.role.consent(client, attempt, &user.email, &account).await?;

        let _lock = attempt.lock("user", &user.id).await?;
        let route = Route::put(&["users", &user.id, "role"], json!({ "role": input.role }));
        client.send::<IgnoredAny>(attempt, &user.id, route).await?;
        Ok(self.output(user))
    }

    async fn reconcile(&self, earlier: &Entry) -> Result<Reconciled<Output>> {
        let id = earlier.note.as_str().unwrap_or_default();
        let user: User = self.client.get(&["users", id]).await?;
        let is_set = &*user.role == self.input.role.name();
        Ok(if is_set { Reconciled::Happened(self.output(&user)) } else { Reconciled::SafeToRepeat })
    }
}

impl On<Input> {
    fn output(&self, user: &User) -> Output {
        Output {
            user_id: user.id.as_str().into(),
            email: user.email.clone(),
            role: self.input.role,
        }
    }
}

impl Render for Output {
    fn view(&self) -> View {
        View::new()
            .field("User", self.user_id.span())
            .field("Email", self.email.span())
            .field("Role is now", self.role.name())
    }
}
