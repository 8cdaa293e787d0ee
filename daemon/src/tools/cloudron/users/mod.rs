//! Users and their roles: what is read of them, and `cloudron_list_users`.

pub mod create;
pub mod groups;
pub mod set_role;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::page::{Page, Paging, Row};
use crate::backends::cloudron::client::Client;
use crate::backends::cloudron::error::Failure;
use crate::backends::cloudron::rows::Rows;
use crate::backends::cloudron::text::Text;
use crate::core::consent::Question;
use crate::core::view::{self, View};
use crate::core::write::Attempt;
use crate::core::{Call, Result};
use crate::tools::cloudron::format::TextView;
use crate::tools::cloudron::names::Name;
use crate::words;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct User {
    id: String,
    pub username: Text,
    email: Text,
    display_name: Text,
    pub role: Text,
    active: Option<bool>,
    invite_accepted: Option<bool>,
}

#[derive(Serialize)]
pub struct Summary {
    id: Text,
    username: Text,
    email: Text,
    #[serde(skip_serializing_if = "Text::is_empty")]
    name: Text,
    role: Text,
    state: &'static str,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Role {
    User,
    UserManager,
    MailManager,
    Admin,
    Owner,
}

impl Role {
    fn name(self) -> &'static str {
        self.into()
    }

    /// Asks the person before a role that controls the server goes to `email`.
    async fn consent(
        self,
        client: &Client,
        attempt: &Attempt,
        email: &str,
        account: &str,
    ) -> Result<()> {
        if matches!(self, Self::Admin | Self::Owner) {
            let view = View::new()
                .line(words!["Make ", view::name(email), " an ", self.name(), " of this Cloudron?"])
                .field("Server", view::name(&client.config.server))
                .field("Account", view::name(account))
                .line("That gives control of every app, its data, and the other users.");
            attempt.consent(Question::new(view, "Grant this role")).await?;
        }
        Ok(())
    }
}

impl Client {
    /// The user whom the token belongs to.
    pub async fn profile(&self) -> Result<User> {
        self.get(&["profile"]).await
    }

    async fn users(&self) -> Result<Rows<User>> {
        self.every_page(&["users"]).await
    }

    pub async fn user_ids(&self, names: &[Name]) -> Result<Vec<String>> {
        let users = if names.is_empty() { Vec::new().into() } else { self.users().await? };
        names.iter().map(|name| Ok(find(&users, name)?.id.clone())).collect()
    }
}

/// By id, username or email address.
fn find<'a>(users: &'a Rows<User>, name: &str) -> Result<&'a User> {
    let is_it = |user: &&User| {
        [&*user.id, &user.username, &user.email]
            .iter()
            .any(|known| known.eq_ignore_ascii_case(name))
    };
    let missing =
        || Failure::NotFound.because(format!("No user has the id, username or email {name}."));
    users.readable.iter().find(is_it).ok_or_else(|| users.mention_unreadable(missing()))
}

#[derive(Deserialize, JsonSchema)]
pub struct ListInput {
    /// Only its members
    group: Option<Name>,
    #[serde(flatten)]
    paging: Paging,
}

pub async fn list(client: Arc<Client>, _: Call, input: ListInput) -> Result<Page<Summary>> {
    let mut users = client.users().await?;
    if let Some(name) = &input.group {
        let groups = client.groups().await?;
        let members = groups::find(&groups, name)?.members();
        users.readable.retain(|user| members.contains(&user.id));
    }
    Ok(input.paging.page(users.map(Summary::from)))
}

impl From<User> for Summary {
    fn from(user: User) -> Self {
        let state = match (user.active, user.invite_accepted) {
            (Some(false), _) => "disabled",
            (_, Some(false)) => "invited",
            _ => "active",
        };
        let User { id, username, email, display_name: name, role, .. } = user;
        Self { id: id.as_str().into(), username, email, name, role, state }
    }
}

impl Row for Summary {
    const NOUN: &'static str = "user";

    fn table(users: &[Self]) -> View {
        let row = |user: &Self| {
            let Self { id, username, email, name, role, state } = user;
            [username.line(), email.line(), name.line(), role.line(), (*state).into(), id.line()]
        };
        View::new()
            .table(["Username", "Email", "Name", "Role", "State", "Id"], users.iter().map(row))
    }
}
