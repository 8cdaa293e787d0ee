//! A row that is cut inside an emoji, or cannot be read at all, does not affect the other rows.

use roomd_tests::cloudron::{ENV_VALUE, Fault};
use roomd_tests::json::merged;
use serde_json::json;

use crate::{GIT, WIKI, blog, column, refused, says, start};

#[test]
fn every_list_steps_over_a_row_that_cannot_be_read_and_says_so() {
    let (cloudron, _world, mut agent) = start();
    for (tool, route, body) in [
        ("list_apps", "apps", r#"{"apps": [{"id": "a", "manifest": 7}, {"id": "b"}]}"#),
        ("list_users", "users", r#"{"users": [{"id": "a", "active": "yes"}, {"id": "b"}]}"#),
        ("list_groups", "groups", r#"{"groups": [{"id": "a", "userIds": 1e999}, {"id": "b"}]}"#),
        ("list_domains", "domains", r#"{"domains": [{}, {"domain": "example.com"}]}"#),
        ("list_backups", "backups", r#"{"backups": [null, {"id": "b"}]}"#),
        ("list_services", "services", r#"{"services": [{"id": null}, {"id": "mail"}]}"#),
        ("disk_usage", "system/filesystems", r#"{"filesystems": {"a": {"size": -1}, "b": {}}}"#),
    ] {
        cloudron.fail(&format!("GET /{route}"), 1, Fault::Answer(body.into()));
        let reply = agent.call(&format!("cloudron_{tool}"), json!({}));
        let page = reply.ok();
        assert_eq!((&page["total"], &page["unreadable"]), (&json!(1), &json!(1)), "{tool}");
        assert!(reply.text().contains("1 row that roomd cannot read"), "{}", reply.text());
    }
    assert_eq!(agent.call("cloudron_list_apps", json!({})).ok().get("unreadable"), None);
}

#[test]
fn a_full_page_with_a_bad_row_is_not_taken_for_the_last() {
    let (cloudron, _world, mut agent) = start();
    cloudron.with(|server| {
        server.users.push(json!({"id": 7}));
        server.users.extend((0..150).map(|number| json!({"id": format!("uid-{number}")})));
    });
    let page = agent.call("cloudron_list_users", json!({})).ok();
    assert_eq!((&page["total"], &page["unreadable"]), (&json!(152), &json!(1)));
}

#[test]
fn the_other_apps_can_be_used_and_the_bad_one_is_not_said_to_be_absent() {
    let (cloudron, _world, mut agent) = start();
    cloudron.with(|server| {
        let git = server.apps.iter_mut().find(|app| app["fqdn"] == GIT).unwrap();
        git["manifest"] = json!(7);
    });
    assert_eq!(column(&agent.call("cloudron_list_apps", json!({})).ok()["apps"], "host"), [WIKI]);
    let status = agent.call("cloudron_status", json!({})).ok();
    assert_eq!((&status["apps"], &status["unreadable"]), (&json!(1), &json!(1)));
    agent.call("cloudron_restart_app", json!({"app": WIKI})).ok();
    agent.call("cloudron_service_logs", json!({"service": "box"})).ok();

    let missing = agent.call("cloudron_restart_app", json!({"app": GIT}));
    says(&refused(missing, "cloudron_not_found")["message"], "cannot be read");
}

#[test]
fn the_one_readable_domain_or_site_is_not_taken_for_the_only_one() {
    let (cloudron, _world, mut agent) = start();
    cloudron.with(|server| {
        server.domains.push(json!({"domain": 7}));
        server.sites.push(json!({"id": 7}));
    });
    for (tool, arguments) in
        [("cloudron_install_app", blog()), ("cloudron_create_backup", json!({}))]
    {
        says(&refused(agent.call(tool, arguments), "invalid_input")["message"], "cannot be read");
    }
    assert!(cloudron.writes().is_empty());
    agent.call("cloudron_install_app", merged(blog(), json!({"domain": "example.com"}))).ok();
}

#[test]
fn a_message_is_withheld_if_an_app_that_it_may_quote_cannot_be_found() {
    let (cloudron, _world, mut agent) = start();
    cloudron.with(|server| server.chatter = Some(format!("Trying {ENV_VALUE}")));
    cloudron.fail("GET /apps", 2, Fault::Answer(r#"{"apps": [{"id": null}]}"#.into()));
    says(&agent.call("cloudron_status", json!({})).ok()["platform"], "Withheld");
}

#[test]
fn half_an_emoji_in_a_list_a_task_or_a_log_becomes_a_replacement_character() {
    let (cloudron, _world, mut agent) = start();
    let answer = |route, body: &str| cloudron.fail(route, 1, Fault::Answer(body.into()));

    answer("GET /apps", r#"{"apps": [{"id": "a", "label": "Party \ud83c"}]}"#);
    let apps = agent.call("cloudron_list_apps", json!({})).ok();
    assert_eq!(column(&apps["apps"], "title"), ["Party \u{fffd}"]);

    answer("GET /tasks/7", r#"{"success": true, "message": "Done \ud83c"}"#);
    let task = agent.call("cloudron_backup_status", json!({"task_id": "7"})).ok();
    assert_eq!((&task["state"], &task["message"]), (&json!("done"), &json!("Done \u{fffd}")));

    answer("GET /apps/*/logs", r#"{"message": "Started \ud83c"}"#);
    let log = agent.call("cloudron_app_logs", json!({"app": WIKI})).ok();
    assert_eq!(log["untrusted_text"], "Started \u{fffd}");
}

#[test]
fn half_an_emoji_in_a_refusal_does_not_hide_its_reason() {
    let (cloudron, _world, mut agent) = start();
    let body = r#"{"message": "No app is called \ud83c"}"#;
    cloudron.fail("GET /apps", 1, Fault::AnswerWith(404, body.into()));
    let error = refused(agent.call("cloudron_list_apps", json!({})), "cloudron_not_found");
    says(&error["message"], "No app is called \u{fffd}");
}
