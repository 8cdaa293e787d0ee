//! Users, roles and groups.

use roomd_tests::Era;
use roomd_tests::cloudron::{Cloudron, Fault};
use serde_json::json;

use crate::{agreeing, column, every_page, refused, says, setting, start};

#[test]
fn a_list_reads_every_page_of_the_server() {
    let (cloudron, _world, mut agent) = start();
    cloudron.with(|server| {
        for number in 2..200 {
            server.add_user(&format!("user{number}"));
        }
    });
    let pages = every_page(&mut agent, "cloudron_list_users", json!({}));
    assert_eq!(pages.iter().flat_map(|page| column(&page["users"], "id")).count(), 200);
    let last = agent.call("cloudron_list_users", json!({"filter": "user199@"})).ok();
    assert_eq!(column(&last["users"], "username"), ["user199"]);
    assert!(!last.to_string().contains("example.net"), "a fallback address is private");
}

#[test]
fn a_new_user_is_invited_and_has_no_password() {
    let (cloudron, _world, mut agent) = start();
    let arguments = json!({"email": "New@example.com", "username": "new", "name": "New User"});
    let result = agent.call("cloudron_create_user", arguments.clone()).ok();
    assert_eq!((&result["invitation"], &result["role"]), (&json!("sent"), &json!("user")));
    let sent = json!({"email": "new@example.com", "role": "user", "username": "new", "displayName": "New User"});
    assert_eq!(cloudron.received("POST /users")[0].body, sent);
    let listed = agent.call("cloudron_list_users", json!({"filter": "invited"})).ok();
    assert_eq!(listed["users"][0]["id"], result["user_id"]);

    refused(agent.call("cloudron_create_user", arguments), "cloudron_conflict");
    let with_password = json!({"email": "other@example.com", "password": "12345678"});
    refused(agent.call("cloudron_create_user", with_password), "invalid_input");
    assert_eq!(cloudron.with(|server| server.invitations.clone()), ["new@example.com"]);
}

#[test]
fn a_user_whose_invitation_fails_is_still_reported() {
    let (cloudron, _world, mut agent) = start();
    cloudron.fail("POST /users/*/send_invite_email", 1, Fault::Refuse(424, "Mail is down".into()));
    let result = agent.call("cloudron_create_user", json!({"email": "new@example.com"})).ok();
    assert_eq!(result["invitation"], "failed");
    says(&result["stopped"], "Mail is down");
}

#[test]
fn admin_and_owner_are_never_granted_without_consent() {
    let (cloudron, _world, mut agent) = start();
    cloudron.with(|server| server.add_user("member").clone());
    for role in ["admin", "owner"] {
        for (tool, arguments) in [
            ("cloudron_set_user_role", json!({"user": "member", "role": role})),
            ("cloudron_create_user", json!({"email": "new@example.com", "role": role})),
        ] {
            let error = refused(agent.call(tool, arguments), "needs_confirmation");
            says(&error["guidance"], "roomd approve");
        }
    }
    assert!(cloudron.writes().is_empty());

    let lesser = json!({"user": "member@example.com", "role": "usermanager"});
    agent.call("cloudron_set_user_role", lesser).ok();
    assert_eq!(cloudron.with(|server| server.users[2]["role"].clone()), "usermanager");
}

#[test]
fn a_form_names_who_becomes_admin_and_a_no_stands() {
    for era in Era::BOTH {
        let (cloudron, world) = setting(Cloudron::start());
        let mut agent = world.launch().era(era).forms().start();
        cloudron.with(|server| server.add_user("member").clone());
        let arguments = json!({"user": "member", "role": "admin"});

        let call = agent.start("cloudron_set_user_role", arguments.clone());
        let form = agent.form(call);
        agent.answer(&form, json!({"action": "decline"}));
        refused(agent.finish(call), "consent_declined");
        assert!(cloudron.writes().is_empty());

        let (question, reply) = agreeing(&mut agent, "cloudron_set_user_role", arguments);
        assert!(question.contains("member@example.com") && question.contains(cloudron.url()));
        assert_eq!(reply.ok()["role"], "admin");
        assert_eq!(cloudron.with(|server| server.users[2]["role"].clone()), "admin");

        let new_admin = json!({"email": "new@example.com", "role": "admin"});
        assert_eq!(
            agreeing(&mut agent, "cloudron_create_user", new_admin).1.ok()["invitation"],
            "sent"
        );
    }
}

#[test]
fn a_group_is_made_with_its_members() {
    let (_cloudron, _world, mut agent) = start();
    let arguments = json!({"name": "editors", "users": ["owner", "owner@example.com"]});
    assert_eq!(agent.call("cloudron_create_group", arguments.clone()).ok()["members"], 1);
    refused(agent.call("cloudron_create_group", arguments), "cloudron_conflict");

    let groups = agent.call("cloudron_list_groups", json!({})).ok();
    assert_eq!(column(&groups["groups"], "name"), ["staff", "editors"]);
    let members = agent.call("cloudron_list_users", json!({"group": "editors"})).ok();
    assert_eq!(column(&members["users"], "username"), ["owner"]);
}
