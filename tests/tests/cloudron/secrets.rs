//! The server's replies are full of secrets. None of them gets out, or onto the disk.

use std::fs;
use std::path::Path;

use roomd_tests::cloudron::{Cloudron, DNS_TOKEN, ENV_VALUE, Fault, PRIVATE_KEY, SECRETS, TOKEN};
use roomd_tests::eventually;
use roomd_tests::json::merged;
use serde_json::json;

use crate::{GIT, WAIT_MS, WIKI, agreeing, blog, setting};

const NEW_VALUE: &str = "planted-new-value-5d1e8c";
const WRONG_DNS_TOKEN: &str = "planted-wrong-dns-token-0a7f";

fn files_under(folder: &Path, found: &mut Vec<(String, String)>) {
    for entry in fs::read_dir(folder).unwrap().flatten() {
        if entry.path().is_dir() {
            files_under(&entry.path(), found);
        } else if let Ok(bytes) = fs::read(entry.path()) {
            found
                .push((entry.path().display().to_string(), String::from_utf8_lossy(&bytes).into()));
        }
    }
}

#[test]
fn planted_secrets_appear_in_no_result_route_or_file() {
    let (cloudron, world) = setting(Cloudron::start());
    world.set("ROOMD_CLOUDRON_DNS_MAIN", DNS_TOKEN).set("ROOMD_CLOUDRON_DNS_OLD", WRONG_DNS_TOKEN);
    let (wiki, git) = (cloudron.app_id(WIKI), cloudron.app_id(GIT));
    let leak = format!(
        "token {TOKEN}, env {ENV_VALUE}, dns {DNS_TOKEN}\n-----BEGIN PRIVATE KEY-----\n\
         {PRIVATE_KEY}\n-----END PRIVATE KEY-----"
    );
    let (backup, failed_task) = cloudron.with(|server| {
        for source in [&wiki, "box"] {
            leak.lines().for_each(|line| server.log(source, line));
        }
        server.next_task_error = Some(leak.clone());
        (server.add_backup(&wiki)["id"].clone(), server.occupy(&git))
    });
    cloudron.fail("POST /apps", 1, Fault::Refuse(400, format!("Bad value {NEW_VALUE} {TOKEN}")));

    let secret_env = json!({"env": {"NEW": NEW_VALUE}});
    let domain = json!({"domain": "example.org", "provider": "hetzner"});
    let calls = [
        ("backup_status", json!({"task_id": failed_task, "wait_ms": WAIT_MS}), true),
        ("list_apps", json!({"app": GIT}), true),
        ("app_logs", json!({"app": WIKI}), true),
        ("service_logs", json!({"service": "box"}), true),
        ("install_app", merged(blog(), secret_env.clone()), true),
        ("add_domain", merged(domain.clone(), json!({"credential": "OLD"})), true),
        ("install_app", merged(blog(), secret_env.clone()), false),
        ("add_domain", merged(domain, json!({"credential": "MAIN"})), false),
        ("configure_app", merged(secret_env, json!({"app": WIKI, "wait_ms": WAIT_MS})), false),
        ("configure_domain", json!({"domain": "example.com", "credential": "MAIN"}), false),
        ("list_domains", json!({"domain": "example.com"}), false),
        ("sync_dns", json!({"domain": "example.com"}), false),
        ("restart_app", json!({"app": WIKI}), false),
        ("backup_app", json!({"app": WIKI}), false),
        ("create_user", json!({"email": "new@example.com"}), false),
        ("set_user_role", json!({"user": "new@example.com", "role": "mailmanager"}), false),
        ("create_group", json!({"name": "new"}), false),
    ];
    let plain =
        ["create_backup", "list_apps", "list_domains", "list_users", "list_groups", "status"];
    let plain = plain.into_iter().chain(["disk_usage", "list_services", "list_backups"]);

    let mut seen = Vec::new();
    for (tool, arguments, meets_one) in
        calls.into_iter().chain(plain.map(|t| (t, json!({}), false)))
    {
        // A new agent each time, which has learned no secret from an earlier call.
        let mut agent = world.agent();
        let reply = agent.call(&format!("cloudron_{tool}"), arguments);
        assert_eq!(reply.text().contains("[redacted]"), meets_one, "{tool}: {}", reply.text());
        assert!(meets_one || !reply.is_error(), "{tool}: {}", reply.text());
        seen.push((tool.to_owned(), format!("{reply:?} {}", agent.stderr())));
    }
    let restore = json!({"app": WIKI, "backup_id": backup});
    let restored =
        agreeing(&mut world.launch().forms().start(), "cloudron_restore_backup", restore);
    seen.push(("restore_backup".into(), format!("{restored:?}")));

    for route in ["/v1/status", "/v1/requests"] {
        let response = world.get(route);
        assert_eq!(response.status, 200);
        seen.push((route.into(), response.body));
    }
    files_under(world.home(), &mut seen);
    let is_journal =
        |(source, text): &(String, String)| source.contains("journal") && text.contains("NEW");
    assert!(seen.iter().any(is_journal), "the journal was among the files");
    for (source, text) in seen {
        for secret in SECRETS.into_iter().chain([NEW_VALUE, WRONG_DNS_TOKEN]) {
            assert!(!text.contains(secret), "{secret} is in {source}");
        }
    }
}

#[test]
fn a_log_filter_cannot_test_for_a_secret() {
    let (cloudron, _world, mut agent) = crate::start();
    let wiki = cloudron.app_id(WIKI);
    cloudron.with(|server| server.log(&wiki, ENV_VALUE));
    let arguments = json!({"app": WIKI, "filter": ENV_VALUE[..10]});
    assert_eq!(agent.call("cloudron_app_logs", arguments).ok()["lines"], 0);
}

#[test]
fn progress_and_status_texts_hide_every_apps_environment_or_are_withheld() {
    let (cloudron, world) = setting(Cloudron::start());
    let git = cloudron.app_id(GIT);
    let task = cloudron.with(|server| {
        server.chatter = Some(format!("Trying {ENV_VALUE}"));
        server.occupy(&git)
    });
    cloudron.fail("GET /services/mail", 1, Fault::Refuse(400, format!("Trying {ENV_VALUE}")));
    let progress = ("backup_status", json!({"task_id": task}));
    for (tool, arguments) in [progress.clone(), ("status", json!({})), ("list_services", json!({}))]
    {
        let said = world.agent().call(&format!("cloudron_{tool}"), arguments).ok().to_string();
        assert!(said.contains("Trying [redacted]"), "{said}");
    }

    cloudron.fail("GET /apps", 1, Fault::Refuse(403, "No".into()));
    let said = world.agent().call("cloudron_backup_status", progress.1).ok().to_string();
    assert!(said.contains("Withheld") && !said.contains(ENV_VALUE), "{said}");
}

#[test]
fn a_value_that_another_agent_has_just_set_is_hidden_too() {
    let (cloudron, world) = setting(Cloudron::start());
    let mut agent = world.agent();
    agent.call("cloudron_status", json!({})).ok();
    let change = json!({"app": WIKI, "env": {"NEW": NEW_VALUE}, "wait_ms": WAIT_MS});
    world.agent().call("cloudron_configure_app", change).ok();

    cloudron.with(|server| server.chatter = Some(format!("Trying {NEW_VALUE}")));
    assert_eq!(agent.call("cloudron_status", json!({})).ok()["platform"], "Trying [redacted]");
}

#[test]
fn a_services_error_hides_a_value_that_was_just_set_elsewhere() {
    let (cloudron, world) = setting(Cloudron::start());
    let mut agent = world.agent();
    agent.call("cloudron_status", json!({})).ok();
    cloudron.with(|server| server.apps[0]["env"]["NEW"] = json!(NEW_VALUE));

    cloudron.fail("GET /services/mail", 1, Fault::Refuse(400, format!("Trying {NEW_VALUE}")));
    let said = agent.call("cloudron_list_services", json!({})).ok().to_string();
    assert!(said.contains("Trying [redacted]"), "{said}");
}

#[test]
fn progress_and_status_texts_hide_a_value_that_was_just_set_elsewhere() {
    let (cloudron, _world, mut agent) = crate::start();
    let git = cloudron.app_id(GIT);
    let task = cloudron.with(|server| {
        server.hold_tasks = true;
        server.occupy(&git)
    });
    agent.call("cloudron_service_logs", json!({"service": "box"})).ok();

    for (round, (tool, arguments, field)) in [
        ("cloudron_status", json!({}), "platform"),
        ("cloudron_backup_status", json!({"task_id": task}), "message"),
        ("cloudron_backup_status", json!({"task_id": task, "wait_ms": 100}), "message"),
        ("cloudron_restart_app", json!({"app": WIKI}), "message"),
    ]
    .into_iter()
    .enumerate()
    {
        let value = format!("{round}-{NEW_VALUE}");
        cloudron.with(|server| {
            server.apps[0]["env"]["NEW"] = json!(value);
            server.chatter = Some(format!("Trying {value}"));
        });
        assert_eq!(agent.call(tool, arguments).ok()[field], "Trying [redacted]", "{tool}");
    }
}

#[test]
fn a_wait_reads_the_apps_once_and_after_the_message_that_it_shows() {
    let (cloudron, _world, mut agent) = crate::start();
    let git = cloudron.app_id(GIT);
    let task = cloudron.with(|server| {
        server.hold_tasks = true;
        server.occupy(&git)
    });
    let call = agent.start("cloudron_backup_status", json!({"task_id": task, "wait_ms": WAIT_MS}));
    eventually("the task is polled", || cloudron.received("GET /tasks/*").len() >= 3);
    cloudron.with(|server| {
        server.apps[0]["env"]["NEW"] = json!(NEW_VALUE);
        server.chatter = Some(format!("Trying {NEW_VALUE}"));
        server.hold_tasks = false;
    });
    assert_eq!(agent.finish(call).ok()["message"], "Trying [redacted]");
    assert_eq!(cloudron.received("GET /apps").len(), 1);
}
