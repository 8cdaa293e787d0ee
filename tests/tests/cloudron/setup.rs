//! What `roomd setup`, `roomd doctor` and the log say of Cloudron.

use std::fs;

use roomd_tests::cloudron::{Cloudron, DNS_TOKEN, TOKEN};
use roomd_tests::eventually;

use crate::setting;

#[test]
fn setup_adds_the_skill_only_when_the_toolset_is_on() {
    let (_cloudron, world) = setting(Cloudron::start());
    world.unset("ROOMD_TOOLSETS");
    let skill = world.home().join(".agents/skills/cloudron/SKILL.md");
    world.roomd(&["setup", "pi"]).ok();
    assert!(!skill.exists());
    world.roomd(&["setup", "pi", "--toolsets", "cloudron"]).ok();
    assert!(fs::read_to_string(&skill).unwrap().contains("## Back up and restore"));
}

#[test]
fn setup_keeps_a_dns_credential_out_of_a_clients_file() {
    let (_cloudron, world) = setting(Cloudron::start());
    let assignment = format!("ROOMD_CLOUDRON_DNS_MAIN={DNS_TOKEN}");
    let said = world.roomd(&["setup", "pi", "--env", &assignment]).failed();
    assert!(said.contains("looks like a secret") && !said.contains(DNS_TOKEN), "{said}");
}

#[test]
fn doctor_tests_the_token_and_shows_no_secret() {
    let (cloudron, world) = setting(Cloudron::start());
    world.set("ROOMD_CLOUDRON_DNS_MAIN", DNS_TOKEN);
    let said = world.roomd(&["doctor"]).stdout;
    for part in [&format!("9.0.15 at {}", cloudron.url()), "operator, admin", "MAIN"] {
        assert!(said.contains(part), "{said}");
    }
    assert!(!said.contains(TOKEN) && !said.contains(DNS_TOKEN), "{said}");

    let run = world.set("CLOUDRON_API_TOKEN", "wrong").roomd(&["doctor"]);
    assert!(!run.status.success() && run.stdout.contains("Check CLOUDRON_API_TOKEN"), "{run:?}");
}

#[test]
fn a_token_that_fails_its_test_at_connection_is_logged() {
    let (_cloudron, world) = setting(Cloudron::start());
    let _agent = world.launch().env("CLOUDRON_API_TOKEN", "wrong").start();
    let log = || fs::read_to_string(world.paths().log()).unwrap_or_default();
    eventually("the failure is logged", || log().contains("cloudron_auth_failed"));
}
