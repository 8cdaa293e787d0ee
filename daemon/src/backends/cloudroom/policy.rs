//! What one caller may do in Cloudroom, resolved from its settings.

use serde::{Deserialize, Serialize};

use super::settings::CloudroomSettings;
use crate::core::Caller;
use crate::core::settings::BadSetting;

/// It holds no environment and no secret, so it can be stored beside a
/// [`CallerIdentity`](crate::core::caller::CallerIdentity), and give a session after the caller
/// has gone.
#[derive(Serialize, Deserialize)]
pub struct CloudroomPolicy {
    pub settings: CloudroomSettings,
    /// False for the person's own commands.
    pub is_bound_by_allowlist: bool,
}

impl CloudroomPolicy {
    pub fn of(caller: &Caller) -> Result<Self, BadSetting> {
        let settings = CloudroomSettings::read(caller.settings())?;
        Ok(Self { settings, is_bound_by_allowlist: !caller.is_person() })
    }
}
