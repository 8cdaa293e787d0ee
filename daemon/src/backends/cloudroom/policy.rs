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

#[cfg(test)]
mod tests {
    use roomd_proto::environment::Environment;

    use super::*;
    use crate::core::settings::Settings;

    #[test]
    fn stored_policy_keeps_its_rules_and_holds_no_environment() {
        let mut environment = Environment::default();
        environment.set("CLOUDROOM_ALLOWED_GITHUB_REPOS", "acme/widgets");
        environment.set("ROOMD_CONFIRM_SPAWN", "acme/widgets");
        environment.set("ROOMD_MAX_RUNNING", "3");
        environment.set("GH_TOKEN", "zebra");
        let settings = CloudroomSettings::read(Settings(&environment)).unwrap();
        let policy = CloudroomPolicy { settings, is_bound_by_allowlist: true };

        let stored = serde_json::to_string(&policy).unwrap();
        assert!(!stored.contains("zebra"));
        let CloudroomPolicy { settings, is_bound_by_allowlist } =
            serde_json::from_str(&stored).unwrap();
        assert!(is_bound_by_allowlist);
        assert_eq!(settings.allowed_repos, ["acme/widgets".parse().unwrap()]);
        assert_eq!(settings.max_running, 3);
        assert!(settings.spawn_needs_consent(settings.allowed_repos.first()));
        assert!(!settings.spawn_needs_consent(None));
    }
}
