//! One row of the journal.

use rusqlite::Row;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSql, ToSqlOutput, ValueRef};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use strum::{EnumString, IntoStaticStr};
use uuid::{Uuid, Variant};

use crate::checked_text;
use crate::core::clock::Millis;
use crate::core::input::keep_if;

checked_text!(
    /// A hyphenated UUID, as the caller spelled it. The journal ignores its case.
    RequestId,
    |text| {
        let is_versioned = |id: Uuid| (1..=8).contains(&id.get_version_num()) && id.get_variant() == Variant::RFC4122;
        let is_uuid = Uuid::try_parse(&text).is_ok_and(|id| is_versioned(id) || id.is_nil() || id.is_max());
        keep_if(is_uuid && text.len() == 36, text, "must be a hyphenated UUID, such as a new version 4 one")
    }
);

impl RequestId {
    pub fn lowercase(&self) -> Self {
        Self(self.0.to_ascii_lowercase())
    }
}

impl From<Uuid> for RequestId {
    fn from(id: Uuid) -> Self {
        Self(id.to_string())
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    EnumString,
    IntoStaticStr,
    schemars::JsonSchema,
    clap::ValueEnum,
)]
#[value(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    /// It waits for the person's consent.
    Waiting,
    /// Only a step that is safe to repeat was sent, such as a change of settings.
    Preparing,
    /// It was sent, or is about to be.
    Sending,
    /// It was sent, and nothing shows what came of it.
    Unknown,
    /// It certainly had no effect.
    Failed,
    Done,
}

impl Stage {
    pub fn is_in_doubt(self) -> bool {
        matches!(self, Self::Sending | Self::Unknown)
    }

    /// If so, its id can never be used with other arguments.
    pub fn may_have_been_sent(self) -> bool {
        self.is_in_doubt() || self == Self::Done
    }
}

/// A request as it is stored. It serialises as a [`PublicEntry`].
#[derive(Clone, Debug)]
pub struct Entry {
    pub seq: i64,
    pub id: RequestId,
    pub tool: String,
    pub stage: Stage,
    pub server: String,
    pub target: Option<String>,
    pub client: String,
    pub reason: Option<String>,
    pub created_at: Millis,
    pub updated_at: Millis,
    pub note: Value,
    pub ending: Option<Value>,
    pub(in crate::core) fingerprint: String,
    pub(in crate::core) answered: bool,
    pub(in crate::core) directory: String,
}

/// What anyone on the socket may see of an [`Entry`]: no prompt, result or answer.
#[derive(Serialize)]
struct PublicEntry<'a> {
    request_id: &'a RequestId,
    tool: &'a str,
    stage: Stage,
    server: &'a str,
    target: Option<&'a str>,
    client: &'a str,
    reason: Option<&'a str>,
    created_at: Millis,
    updated_at: Millis,
    /// Only the state, since the rest of an ending may quote the remote agent.
    ending: Option<&'a Value>,
}

impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let public = PublicEntry {
            request_id: &self.id,
            tool: &self.tool,
            stage: self.stage,
            server: &self.server,
            target: self.target.as_deref(),
            client: &self.client,
            reason: self.reason.as_deref(),
            created_at: self.created_at,
            updated_at: self.updated_at,
            ending: self.ending.as_ref().map(|ending| &ending["state"]),
        };
        public.serialize(out)
    }
}

impl Entry {
    /// Whether it is done and its caller has the result.
    pub fn is_acknowledged(&self) -> bool {
        self.stage == Stage::Done && self.answered
    }

    pub(super) const SELECT: &str = "SELECT seq, id, tool, stage, server, target, client, reason, \
        created_at, updated_at, note, ending, fingerprint, answered, directory FROM requests";

    pub(super) fn from_row(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            seq: row.get(0)?,
            id: row.get(1)?,
            tool: row.get(2)?,
            stage: row.get(3)?,
            server: row.get(4)?,
            target: row.get(5)?,
            client: row.get(6)?,
            reason: row.get(7)?,
            created_at: row.get(8)?,
            updated_at: row.get(9)?,
            note: row.get(10)?,
            ending: row.get(11)?,
            fingerprint: row.get(12)?,
            answered: row.get(13)?,
            directory: row.get(14)?,
        })
    }
}

impl ToSql for RequestId {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(self.lowercase().0.into())
    }
}

impl FromSql for RequestId {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        String::column_result(value).map(Self)
    }
}

impl ToSql for Stage {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(<&str>::from(self).into())
    }
}

impl FromSql for Stage {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        value.as_str()?.parse().map_err(FromSqlError::other)
    }
}
