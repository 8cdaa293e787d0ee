//! `cloudron_list_groups` and `cloudron_create_group`, for which the name is the request's key.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::backends::cloudron::client::{Client, Route};
use crate::backends::cloudron::error::Failure;
use crate::backends::cloudron::rows::Rows;
use crate::backends::cloudron::text::Text;
use crate::core::journal::{Entry, RequestId};
use crate::core::view::{self, Render, View};
use crate::core::write::{Attempt, Reconciled, Request, WriteResult};
use crate::core::{Call, Result, Write};
use crate::tools::cloudron::format::TextView;
use crate::tools::cloudron::names::Name;
use crate::tools::cloudron::page::{Page, Paging, Row};
use crate::tools::cloudron::write::{Created, On, resumes, shortfall};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    id: String,
    name: Text,
    user_ids: Option<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
pub struct Summary {
    id: Text,
    name: Text,
    members: usize,
    /// Why a new group did not get its members.
    #[serde(skip_serializing_if = "Option::is_none")]
    stopped: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Input {
    name: Name,
    /// Members
    users: Option<Vec<Name>>,
    /// A UUID, to make a repeat safe
    request_id: Option<RequestId>,
}

impl Group {
    pub fn members(&self) -> &[String] {
        self.user_ids.as_deref().unwrap_or_default()
    }

    fn summary(&self) -> Summary {
        let (id, name) = (self.id.as_str().into(), self.name.clone());
        Summary { id, name, members: self.members().len(), stopped: None }
    }
}

impl Client {
    pub(super) async fn groups(&self) -> Result<Rows<Group>> {
        self.list(&["groups"]).await
    }

    pub async fn group_ids(&self, names: &[Name]) -> Result<Vec<String>> {
        let groups = if names.is_empty() { Vec::new().into() } else { self.groups().await? };
        names.iter().map(|name| Ok(find(&groups, name)?.id.clone())).collect()
    }
}

/// By id or name.
pub fn find<'a>(groups: &'a Rows<Group>, name: &str) -> Result<&'a Group> {
    let is_it = |group: &&Group| group.id == name || group.name.eq_ignore_ascii_case(name);
    let missing = || Failure::NotFound.because(format!("No group has the id or name {name}."));
    groups.readable.iter().find(is_it).ok_or_else(|| groups.mention_unreadable(missing()))
}

pub async fn list(client: Arc<Client>, _: Call, paging: Paging) -> Result<Page<Summary>> {
    Ok(paging.page(client.groups().await?.map(|group| group.summary())))
}

pub async fn create(client: Arc<Client>, call: Call, input: Input) -> WriteResult<Summary> {
    call.write(On { client, input }).await
}

impl Write for On<Input> {
    const TOOL: &'static str = "cloudron_create_group";
    type Output = Summary;

    fn request(&self) -> Request {
        self.describe(&self.input.request_id, &self.input.name)
    }

    async fn perform(&self, attempt: &Attempt) -> Result<Summary> {
        let Self { client, input: Input { name, users, .. } } = self;
        let mut members = client.user_ids(users.as_deref().unwrap_or_default()).await?;
        let _lock = attempt.lock("group", &name.to_lowercase()).await?;
        let mut group = match find(&client.groups().await?, name) {
            Ok(group) if resumes(attempt) => {
                members.extend_from_slice(group.members());
                group.summary()
            }
            Ok(group) => {
                let exists = Failure::Conflict.because(format!("The group {name} exists already."));
                return Err(exists.with("group_id", &group.id));
            }
            Err(_) => {
                let route = Route::post(&["groups"], json!({ "name": name }));
                let Created { id } = client.send(attempt, (), route).await?;
                Group { id, name: (**name).into(), user_ids: None }.summary()
            }
        };

        members.sort();
        members.dedup();
        if members.len() > group.members {
            let route =
                Route::put(&["groups", &group.id, "members"], json!({ "userIds": members }));
            match client.send::<IgnoredAny>(attempt, (), route).await {
                Ok(_) => group.members = members.len(),
                Err(error) => group.stopped = Some(shortfall(error)?),
            }
        }
        Ok(group)
    }

    /// A repeat takes the group that it finds, and adds the members that are missing.
    async fn reconcile(&self, _: &Entry) -> Result<Reconciled<Summary>> {
        Ok(Reconciled::SafeToRepeat)
    }
}

impl Row for Summary {
    const NOUN: &'static str = "group";

    fn table(groups: &[Self]) -> View {
        let row =
            |group: &Self| [group.name.line(), view::number(group.members).into(), group.id.line()];
        View::new().table(["Name", "Members", "Id"], groups.iter().map(row))
    }
}

impl Render for Summary {
    fn view(&self) -> View {
        View::new()
            .field("Created group", self.name.span())
            .field("Id", self.id.span())
            .field("Members", view::number(self.members))
            .field_if("Members were not added", self.stopped.as_deref().map(view::prose))
    }
}
