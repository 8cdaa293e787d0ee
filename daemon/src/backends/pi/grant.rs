//! Which of Pi's tools a task gets.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

use super::error::Code;
use crate::core::{Error, Result};

// Only these exact names reach Pi, which reads `*` and `+grep` as grants of `bash`.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum PiTool {
    Read,
    Grep,
    Find,
    Ls,
    Edit,
    Write,
    Bash,
    Powershell,
}

impl PiTool {
    pub const READ_ONLY: [Self; 4] = [Self::Read, Self::Grep, Self::Find, Self::Ls];

    pub fn allowed(widened: &[Self], everything: bool) -> Vec<Self> {
        Self::matching(|tool| {
            everything || Self::READ_ONLY.contains(tool) || widened.contains(tool)
        })
    }

    /// The tools of a task that asks for these, in a fixed order and without repeats.
    pub fn grant(asked: Option<&[Self]>, allowed: &[Self]) -> Result<Vec<Self>> {
        let asked = asked.unwrap_or(&Self::READ_ONLY);
        let refused = Self::matching(|tool| asked.contains(tool) && !allowed.contains(tool));
        if !refused.is_empty() {
            let (refused, allowed) = (Self::join(&refused, ", "), Self::join(allowed, ", "));
            let message = format!("Tasks may not use {refused}. They may use {allowed}.");
            return Err(Error::new(Code::ToolNotAllowed, message));
        }
        Ok(Self::matching(|tool| asked.contains(tool)))
    }

    pub fn is_shell(&self) -> bool {
        matches!(self, Self::Bash | Self::Powershell)
    }

    pub fn join(tools: &[Self], separator: &str) -> String {
        tools.iter().map(<&str>::from).collect::<Vec<_>>().join(separator)
    }

    fn matching(holds: impl Fn(&Self) -> bool) -> Vec<Self> {
        Self::VARIANTS.iter().copied().filter(holds).collect()
    }
}

impl FromStr for PiTool {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::VARIANTS.iter().find(|tool| <&str>::from(*tool) == name);
        known.copied().ok_or_else(|| format!("may list only: {}", Self::join(Self::VARIANTS, ", ")))
    }
}
