//! Making, listing and restoring backups.

use roomd_tests::cloudron::Cloudron;
use roomd_tests::json::merged;
use serde_json::{Value, json};

use crate::{GIT, WAIT_MS, WIKI, agreeing, column, every_page, refused, says, setting, start};

const RESTORE: &str = "cloudron_restore_backup";

fn add_backup(cloudron: &Cloudron, of: &str, state: &str) -> Value {
    cloudron.with(|server| {
        let backup = server.add_backup(of);
        backup["state"] = json!(state);
        backup["id"].clone()
    })
}

#[test]
fn a_backup_goes_to_the_only_site_and_is_then_listed() {
    let (_cloudron, _world, mut agent) = start();
    assert_eq!(
        agent.call("cloudron_backup_status", json!({})).ok(),
        json!({"newest_backup": null})
    );
    for (tool, app, bytes) in [
        ("cloudron_backup_app", json!({"app": WIKI}), 48_u64 << 20),
        ("cloudron_create_backup", json!({}), 5 << 30),
    ] {
        let made = agent.call(tool, merged(app.clone(), json!({"wait_ms": WAIT_MS}))).ok();
        assert_eq!((&made["state"], &made["site"]), (&json!("done"), &json!("Primary")));
        let list = agent.call("cloudron_list_backups", app.clone()).ok();
        assert_eq!((&list["total"], &list["backups"][0]["bytes"]), (&json!(1), &json!(bytes)));
        assert_eq!(
            agent.call("cloudron_backup_status", app).ok()["newest_backup"],
            list["backups"][0]
        );
    }
}

#[test]
fn one_of_several_sites_has_to_be_named() {
    let (cloudron, _world, mut agent) = start();
    cloudron.with(|server| server.add_site("Offsite").clone());
    let error = refused(agent.call("cloudron_create_backup", json!({})), "invalid_input");
    says(&error["message"], "Primary (site-1), Offsite (site-2)");
    agent.call("cloudron_backup_app", json!({"app": WIKI, "site": "offsite"})).ok();
    assert_eq!(cloudron.writes()[0].body, json!({"backupSiteId": "site-2"}));

    cloudron.with(|server| server.sites.clear());
    refused(agent.call("cloudron_create_backup", json!({})), "cloudron_not_found");
}

#[test]
fn backups_come_newest_first_from_every_page() {
    let (cloudron, _world, mut agent) = start();
    let made: Vec<Value> = (0..130).map(|_| add_backup(&cloudron, "box", "normal")).collect();
    let pages = every_page(&mut agent, "cloudron_list_backups", json!({}));
    let listed = pages.iter().flat_map(|page| column(&page["backups"], "id")).map(Value::from);
    assert!(listed.eq(made.into_iter().rev()));
}

#[test]
fn a_restore_shows_the_backup_and_needs_a_yes() {
    let (cloudron, world) = setting(Cloudron::start());
    let wiki = cloudron.app_id(WIKI);
    let oldest = add_backup(&cloudron, &wiki, "normal");
    for _ in 0..110 {
        add_backup(&cloudron, &wiki, "normal");
    }
    let arguments = json!({"app": WIKI, "backup_id": oldest, "wait_ms": WAIT_MS});
    refused(world.agent().call(RESTORE, arguments.clone()), "needs_confirmation");
    assert!(cloudron.writes().is_empty());

    let (question, reply) = agreeing(&mut world.launch().forms().start(), RESTORE, arguments);
    for part in [WIKI, oldest.as_str().unwrap(), "2026-03-01T00:00", "is lost"] {
        assert!(question.contains(part), "{question}");
    }
    assert_eq!(reply.ok()["state"], "done");
    assert_eq!(
        cloudron.received(&format!("POST /apps/{wiki}/restore"))[0].body,
        json!({"backupId": oldest})
    );
}

#[test]
fn a_backup_that_is_broken_or_another_apps_is_refused_before_anyone_is_asked() {
    let (cloudron, _world, mut agent) = start();
    let wiki = cloudron.app_id(WIKI);
    for backup in [
        add_backup(&cloudron, &wiki, "error"),
        add_backup(&cloudron, &wiki, "creating"),
        add_backup(&cloudron, &cloudron.app_id(GIT), "normal"),
    ] {
        let reply = agent.call(RESTORE, json!({"app": WIKI, "backup_id": backup}));
        refused(reply, "cloudron_backup_unusable");
    }
    for arguments in [json!({"app": WIKI, "backup_id": ""}), json!({"backup_id": "app_1"})] {
        refused(agent.call(RESTORE, arguments), "invalid_input");
    }
    assert!(cloudron.writes().is_empty());
}

#[test]
fn a_whole_server_restore_is_refused_with_the_real_procedure() {
    let (cloudron, _world, mut agent) = start();
    let usual = add_backup(&cloudron, "box", "normal");
    cloudron.with(|server| server.add_backup("box")["id"] = json!("nightly-7"));
    for arguments in [json!({"backup_id": usual}), json!({"backup_id": "nightly-7", "app": WIKI})] {
        let error = refused(agent.call(RESTORE, arguments), "cloudron_server_restore_unsupported");
        says(&error["guidance"], "fresh server");
    }
    assert!(cloudron.writes().is_empty());
}
