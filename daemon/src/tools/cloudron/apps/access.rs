//! Who may use an app.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::backends::cloudron::client::Client;
use crate::backends::cloudron::text::lenient;
use crate::core::{Error, Result};
use crate::tools::cloudron::names::Name;

/// everyone: all of this server's users. restricted: only users and groups
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    Everyone,
    Restricted,
}

/// Cloudron's `accessRestriction`, which holds ids. Where there is none, every user gets in.
#[derive(Serialize, Deserialize)]
pub struct Restriction {
    #[serde(default, deserialize_with = "lenient")]
    pub users: Vec<String>,
    #[serde(default, deserialize_with = "lenient")]
    pub groups: Vec<String>,
}

/// What a caller asked for, by name.
pub enum Choice<'a> {
    Everyone,
    Only { users: &'a [Name], groups: &'a [Name] },
}

impl<'a> Choice<'a> {
    pub fn new(
        access: Access,
        users: &'a Option<Vec<Name>>,
        groups: &'a Option<Vec<Name>>,
    ) -> Result<Self> {
        let (users, groups) = (users.as_deref().unwrap_or(&[]), groups.as_deref().unwrap_or(&[]));
        match (access, users.is_empty() && groups.is_empty()) {
            (Access::Everyone, true) => Ok(Self::Everyone),
            (Access::Restricted, false) => Ok(Self::Only { users, groups }),
            (Access::Everyone, false) => {
                Err(Error::invalid("access", "must be restricted when users or groups are named"))
            }
            (Access::Restricted, true) => {
                Err(Error::invalid("access", "restricted needs at least one of users or groups"))
            }
        }
    }

    pub async fn resolve(self, client: &Client) -> Result<Option<Restriction>> {
        let Self::Only { users, groups } = self else { return Ok(None) };
        let (users, groups) = tokio::try_join!(client.user_ids(users), client.group_ids(groups))?;
        Ok(Some(Restriction { users, groups }))
    }
}
