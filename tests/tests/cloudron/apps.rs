//! Listing, installing and restarting apps, and queueing behind their tasks.

use roomd_tests::cloudron::Cloudron;
use roomd_tests::eventually;
use roomd_tests::json::merged;
use serde_json::json;

use crate::{GIT, WAIT_MS, WIKI, blog, column, every_page, refused, says, setting, start};

#[test]
fn a_list_gives_each_app_one_state_and_can_be_filtered() {
    let (cloudron, _world, mut agent) = start();
    cloudron.with(|server| {
        server.add_app("chat", "example.com", "io.example.chat")["health"] = json!("unhealthy");
        server.add_app("old", "example.com", "io.example.old")["runState"] = json!("stopped");
        server.add_app("odd", "example.com", "")["manifest"] = json!(null);
    });

    let reply = agent.call("cloudron_list_apps", json!({}));
    let apps = &reply.ok()["apps"];
    assert_eq!(column(apps, "state"), ["unhealthy", "running", "running", "stopped", "running"]);
    let id = cloudron.app_id(WIKI);
    let row = format!("| `{WIKI}` | `Example wiki` | `2.4.1` | `running` | `{id}` |");
    assert!(reply.text().contains(&row), "{}", reply.text());

    let ailing = agent.call("cloudron_list_apps", json!({"filter": "UNHEALTHY"})).ok();
    assert_eq!(column(&ailing["apps"], "host"), ["chat.example.com"]);
    let page = agent.call("cloudron_list_apps", json!({"offset": 1, "limit": "1"})).ok();
    assert_eq!(column(&page["apps"], "host"), [GIT]);
    assert_eq!((&page["total"], &page["next_offset"]), (&json!(5), &json!(2)));
}

#[test]
fn a_thousand_apps_come_in_pages_that_no_client_cuts() {
    let (cloudron, _world, mut agent) = start();
    cloudron.with(|server| {
        for number in 2..1000 {
            let app = server.add_app(&format!("app{number}"), "example.com", "io.example.app");
            if number < 30 {
                app["label"] = json!("`|".repeat(2000));
            }
        }
    });
    let pages = every_page(&mut agent, "cloudron_list_apps", json!({}));
    let mut hosts: Vec<_> = pages.iter().flat_map(|page| column(&page["apps"], "host")).collect();
    hosts.dedup();
    assert_eq!(hosts.len(), 1000);
}

#[test]
fn one_app_is_shown_by_id_or_host_with_the_names_of_its_variables() {
    let (cloudron, _world, mut agent) = start();
    let by_host = agent.call("cloudron_list_apps", json!({"app": "Wiki.Example.com"})).ok();
    let by_id = agent.call("cloudron_list_apps", json!({"app": cloudron.app_id(WIKI)})).ok();
    assert_eq!(by_host, by_id);
    assert_eq!(by_id["env_names"], json!(["SMTP_PASSWORD", "THEME"]));
    assert_eq!(by_id["access"], "everyone");
}

#[test]
fn an_app_with_settings_of_unexpected_types_can_still_be_shown_and_restarted() {
    let (cloudron, _world, mut agent) = start();
    let odd = json!({
        "memoryLimit": -1, "enableBackup": 1, "label": null, "tags": null,
        "accessRestriction": {"users": null}, "ports": {"SSH_PORT": 2222},
        "portBindings": {"SSH_PORT": {"hostPort": 2222, "type": "tcp"}},
    });
    cloudron.with(|server| server.apps[0] = merged(server.apps[0].take(), odd));
    let app = agent.call("cloudron_list_apps", json!({"app": WIKI})).ok();
    assert_eq!((&app["access"], &app["ports"]), (&json!("restricted"), &json!(["SSH_PORT=2222"])));
    agent.call("cloudron_restart_app", json!({"app": WIKI})).ok();
}

#[test]
fn an_install_sends_cloudrons_own_fields_and_waits_for_its_task() {
    let (cloudron, _world, mut agent) = start();
    let arguments = json!({
        "manifest": "io.example.blog@1.2.0", "location": "blog", "portBindings": {"SSH_PORT": "2222"},
        "access": "restricted", "users": ["owner@example.com"], "groups": ["Staff"],
        "env": {"WORKERS": 4}, "label": "Blog", "memory_mb": 512, "wait_ms": WAIT_MS,
    });
    let result = agent.call("cloudron_install_app", arguments).ok();

    assert_eq!((&result["state"], &result["task_id"]), (&json!("done"), &json!("801")));
    assert_eq!(result["app_id"], cloudron.app_id("blog.example.com"));
    let (user, group) = cloudron.with(|server| (server.users[0].clone(), server.groups[0].clone()));
    let expected = json!({
        "appStoreId": "io.example.blog@1.2.0", "subdomain": "blog", "domain": "example.com",
        "accessRestriction": {"users": [user["id"]], "groups": [group["id"]]},
        "ports": {"SSH_PORT": 2222}, "env": {"WORKERS": "4"}, "label": "Blog",
        "memoryLimit": 536_870_912,
    });
    assert_eq!(cloudron.received("POST /apps")[0].body, expected);
}

#[test]
fn an_install_that_leaves_doubt_sends_nothing() {
    let (cloudron, _world, mut agent) = start();
    for (change, field) in [
        (json!({"access": null}), "access"),
        (json!({"access": "restricted"}), "access"),
        (json!({"users": ["owner"]}), "access"),
        (json!({"location": "../users"}), "location"),
        (json!({"portBindings": {"SSH_PORT": 70000}}), "portBindings.SSH_PORT"),
        (json!({"env": {"A=b": "c"}}), "env"),
        (json!({"env": {"app.profile": "c"}}), "env"),
        (json!({"env": {"2FA": "c"}}), "env"),
    ] {
        let reply = agent.call("cloudron_install_app", merged(blog(), change));
        assert_eq!(refused(reply, "invalid_input")["field"], field);
    }
    let stranger = merged(blog(), json!({"access": "restricted", "users": ["nobody"]}));
    refused(agent.call("cloudron_install_app", stranger), "cloudron_not_found");
    let taken = merged(blog(), json!({"location": WIKI}));
    refused(agent.call("cloudron_install_app", taken), "cloudron_conflict");

    cloudron.with(|server| server.add_domain("example.org").clone());
    let error = refused(agent.call("cloudron_install_app", blog()), "invalid_input");
    says(&error["message"], "example.com, example.org");
    assert!(cloudron.writes().is_empty());
}

#[test]
fn a_restart_answers_with_its_task_which_can_then_be_followed() {
    let (cloudron, _world, mut agent) = start();
    cloudron.with(|server| server.hold_tasks = true);
    let reply = agent.call("cloudron_restart_app", json!({"app": WIKI}));
    let task_id = reply.ok()["task_id"].clone();
    assert_eq!((&reply.ok()["state"], &reply.ok()["percent"]), (&json!("running"), &json!(40)));
    assert!(reply.text().contains("cloudron_backup_status"));
    says(&reply.ok()["next"], "cloudron_backup_status");

    let brief = json!({"task_id": task_id, "wait_ms": 100});
    assert_eq!(agent.call("cloudron_backup_status", brief).ok()["state"], "running");
    let call =
        agent.start("cloudron_backup_status", json!({"task_id": task_id, "wait_ms": WAIT_MS}));
    says(&agent.progress(call)["message"], "40%");
    cloudron.with(|server| server.hold_tasks = false);
    assert_eq!(agent.finish(call).ok()["state"], "done");
}

#[test]
fn a_task_that_fails_says_why() {
    let (cloudron, _world, mut agent) = start();
    cloudron.with(|server| server.next_task_error = Some("No space left".into()));
    let result = agent.call("cloudron_restart_app", json!({"app": WIKI, "wait_ms": WAIT_MS})).ok();
    assert_eq!((&result["state"], &result["message"]), (&json!("failed"), &json!("No space left")));
    assert_eq!(
        agent.call("cloudron_list_apps", json!({"app": WIKI})).ok()["error"],
        "No space left"
    );
}

#[test]
fn writes_to_one_app_queue_behind_its_task_and_other_apps_do_not() {
    let (cloudron, world) = setting(Cloudron::start());
    let id = cloudron.app_id(WIKI);
    cloudron.with(|server| {
        server.hold_tasks = true;
        server.occupy(&id)
    });
    let mut agents: Vec<_> = (0..4).map(|_| world.agent()).collect();
    let names = [WIKI, &id].into_iter().cycle();
    let restart = |(agent, app): (&mut roomd_tests::Agent, _)| {
        agent.start("cloudron_restart_app", json!({"app": app}))
    };
    let calls: Vec<_> = agents.iter_mut().zip(names).map(restart).collect();

    eventually("the app is watched", || cloudron.received(&format!("GET /apps/{id}")).len() > 2);
    world.agent().call("cloudron_restart_app", json!({"app": GIT})).ok();
    assert_eq!(cloudron.writes().len(), 1);

    cloudron.with(|server| server.hold_tasks = false);
    for (agent, call) in agents.iter_mut().zip(calls) {
        assert_eq!(agent.finish(call).ok()["replayed"], false);
    }
    assert_eq!(cloudron.received(&format!("POST /apps/{id}/restart")).len(), 4);
}
