//! Operating a Cloudron server, the self-hosting platform, through its REST API.
//!
//! `client` speaks HTTP. Each area has the types that are read from its routes, which hold only
//! fields that may be shown, and a file for each of its writes.

mod apps;
mod backups;
mod doctor;
mod domains;
mod format;
mod logs;
mod names;
mod page;
mod system;
mod task;
mod users;
mod write;

use std::path::Path;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;

use crate::backends::cloudron::client::Client;
use crate::backends::cloudron::error;
use crate::backends::cloudron::settings;
use crate::backends::cloudron::settings::Config;
use crate::core::Effect::{Destructive, Read, Wait, Write};
use crate::core::error::{CodeRow, codes};
use crate::core::settings::{BadSetting, Settings, Variable};
use crate::core::task::spawn_task;
use crate::core::toolset::{BoundToolset, Check, Skill};
use crate::core::{Caller, Tool, Toolset};

const INSTRUCTIONS: &str = "The cloudron_* tools operate a Cloudron server. Name an app by id or \
    host name. After an error with outcome_unknown, repeat the call unchanged with its request_id.";

#[rustfmt::skip]
static TOOLS: LazyLock<[Tool<Client>; 23]> = LazyLock::new(|| [
    Tool::new("cloudron_list_apps", Read, "List installed apps, or show one app's settings.", apps::list::run),
    Tool::new("cloudron_install_app", Write, "Install an App Store app. Ask the person who gets access.", apps::install::run)
        .recovered_as::<write::On<apps::install::Input>>(),
    Tool::new("cloudron_restart_app", Write, "Restart an app.", apps::restart::run),
    Tool::new("cloudron_configure_app", Destructive, "Change an app's settings. Memory, CPU and env each restart it.", apps::configure::run),
    Tool::new("cloudron_backup_app", Write, "Back up one app.", backups::create::of_app),
    Tool::new("cloudron_app_logs", Read, "Read an app's newest log lines.", logs::of_app),

    Tool::new("cloudron_list_domains", Read, "List domains, or show one domain's settings.", domains::list),
    Tool::new("cloudron_add_domain", Write, "Add a domain.", domains::add::run)
        .recovered_as::<write::On<domains::add::Input>>(),
    Tool::new("cloudron_sync_dns", Destructive, "Rewrite a domain's records at its DNS provider.", domains::sync::run),
    Tool::new("cloudron_configure_domain", Destructive, "Change a domain's DNS or TLS settings. Omitted ones stay.", domains::configure::run),

    Tool::new("cloudron_list_users", Read, "List users.", users::list),
    Tool::new("cloudron_create_user", Write, "Create a user and email an invitation.", users::create::run),
    Tool::new("cloudron_set_user_role", Destructive, "Set a user's role. admin and owner need the person's consent.", users::set_role::run)
        .recovered_as::<write::On<users::set_role::Input>>(),
    Tool::new("cloudron_list_groups", Read, "List groups.", users::groups::list),
    Tool::new("cloudron_create_group", Write, "Create a group.", users::groups::create),

    Tool::new("cloudron_status", Read, "Show the server's version and health.", system::status),
    Tool::new("cloudron_disk_usage", Read, "Show each filesystem's used and free space.", system::disk_usage),
    Tool::new("cloudron_list_services", Read, "List the platform's services and their state.", system::services),
    Tool::new("cloudron_service_logs", Read, "Read a service's newest log lines.", logs::of_service),

    Tool::new("cloudron_list_backups", Read, "List the server's backups, or one app's, newest first.", backups::list),
    Tool::new("cloudron_create_backup", Write, "Back up the whole server.", backups::create::of_server),
    Tool::new("cloudron_restore_backup", Destructive, "Replace an app's data with its backup. Needs the person's consent.", backups::restore::run),
    Tool::new("cloudron_backup_status", Wait, "Follow any task by id. With no id, show the newest backup.", backups::status),
]);

pub struct Cloudron;

#[async_trait]
impl Toolset for Cloudron {
    fn name(&self) -> &'static str {
        "cloudron"
    }

    fn variables(&self) -> &'static [Variable] {
        settings::VARIABLES
    }

    fn codes(&self) -> Vec<CodeRow> {
        codes::<error::Failure>()
    }

    fn check_settings(&self, settings: Settings, directory: &Path) -> Result<(), BadSetting> {
        Config::read(settings, directory).map(drop)
    }

    fn connect(&self, caller: &Arc<Caller>) -> Result<BoundToolset, BadSetting> {
        let config = Config::read(caller.settings(), &caller.directory)?;
        let read_only = config.read_only;
        let client = Arc::new(Client::new(caller.core, config));
        if !caller.is_person() {
            spawn_task(check_token_and_reconcile(client.clone()));
        }
        let tools = TOOLS.iter().filter(|tool| !read_only || tool.spec.effect.is_read_only());
        Ok(BoundToolset::new(client, tools, INSTRUCTIONS))
    }

    fn skill(&self) -> Option<Skill> {
        Some(Skill { name: "cloudron", text: include_str!("SKILL.md") })
    }

    async fn checks(&self, caller: &Arc<Caller>) -> Vec<Check> {
        doctor::checks(caller).await
    }
}

/// Tests the token, then uses it to look for writes whose answer never came.
async fn check_token_and_reconcile(client: Arc<Client>) {
    let check = async {
        client.profile().await?;
        write::recover(&*TOOLS, &client).await
    };
    if let Err(error) = check.await {
        let (server, code) = (&client.config.server, error.code());
        tracing::warn!(server, code, "Cloudron did not pass its check; `roomd doctor` says more");
    }
}
