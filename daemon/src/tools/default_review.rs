//! `default_review`: lets `roomd setup` ask whether the default provider suits the account.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::backends::cloudroom::CloudroomSession;
use crate::backends::cloudroom::default_agent::{self, Advice};
use crate::core::view::{self, Render, View};
use crate::core::{Call, Result};

pub const NAME: &str = "default_review";
pub const ABOUT: &str =
    "Say whether the account can use the default provider, and suggest another.";

#[derive(Deserialize, JsonSchema)]
pub struct Input {}

#[derive(Serialize, Deserialize)]
pub struct Review {
    pub advice: Option<Advice>,
}

pub async fn review(session: Arc<CloudroomSession>, _: Call, _: Input) -> Result<Review> {
    let catalog = session.transport.catalog().await?;
    Ok(Review { advice: default_agent::review(&session, &catalog).await? })
}

impl Render for Review {
    fn view(&self) -> View {
        match &self.advice {
            Some(advice) => View::new()
                .field("Problem", view::prose(&advice.problem))
                .field("Fix", view::prose(&advice.fix())),
            None => View::new().line("Nothing speaks against the default provider."),
        }
    }
}
