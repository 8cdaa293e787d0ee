//! Settings, the list of tools, TLS and proxies.

use roomd_tests::cloudron::{Cloudron, Fault, TOKEN};
use roomd_tests::eventually;
use roomd_tests::json::merged;
use serde_json::json;

use crate::{WAIT_MS, WIKI, blog, refused, says, setting, start};

#[test]
fn all_23_tools_fit_in_14_kb() {
    let (_cloudron, _world, mut agent) = start();
    let reply = agent.request("tools/list", json!({}));
    let size = reply.message.to_string().len();
    assert!(size < 14_000, "{size} bytes: {}", reply.message);
    let expected = "list_apps install_app restart_app configure_app backup_app app_logs \
        list_domains add_domain sync_dns configure_domain \
        list_users create_user set_user_role list_groups create_group \
        status disk_usage list_services service_logs \
        list_backups create_backup restore_backup backup_status";
    let expected: Vec<_> = expected.split(' ').map(|name| format!("cloudron_{name}")).collect();
    assert_eq!(agent.tool_names(), expected);
}

#[test]
fn while_the_toolset_is_off_its_settings_are_not_read_and_its_server_not_called() {
    let (cloudron, world) = setting(Cloudron::start());
    let mut off =
        world.launch().env_remove("ROOMD_TOOLSETS").env("CLOUDRON_TIMEOUT", "soon").start();
    assert!(off.tool_names().iter().all(|name| !name.starts_with("cloudron")));
    let _on = world.agent();
    eventually("the token is tested", || !cloudron.received("GET /profile").is_empty());
    assert_eq!(cloudron.received("GET /cloudron/status").len(), 1);
}

#[test]
fn read_only_offers_only_the_tools_that_read() {
    let (cloudron, world) = setting(Cloudron::start());
    let mut agent = world.launch().env("ROOMD_CLOUDRON_READ_ONLY", "1").start();
    let tools = agent.tools();
    assert_eq!(tools.len(), 11);
    assert!(tools.iter().all(|tool| tool["annotations"]["readOnlyHint"] == true));
    assert!(agent.call("cloudron_restart_app", json!({"app": WIKI})).is_error());
    assert!(cloudron.writes().is_empty());
}

#[test]
fn a_bad_setting_stops_the_shim_with_one_line_that_names_it() {
    let (cloudron, world) = setting(Cloudron::start());
    for (name, value) in [
        ("CLOUDRON_BASE_URL", String::new()),
        ("CLOUDRON_BASE_URL", cloudron.url().replace("://", &format!("://me:{TOKEN}@"))),
        ("CLOUDRON_API_TOKEN", " ".into()),
        ("CLOUDRON_API_TOKEN", format!("Bearer {TOKEN}")),
        ("CLOUDRON_TIMEOUT", "30s".into()),
        ("CLOUDRON_RETRY_ATTEMPTS", "-1".into()),
        ("ROOMD_CLOUDRON_READ_ONLY", "maybe".into()),
        ("ROOMD_CLOUDRON_READONLY", "1".into()),
        ("ROOMD_CLOUDRON_DNS_MAIN", format!("{{token: {TOKEN}}}")),
    ] {
        let agent = world.launch().env(name, value).spawn();
        assert_eq!(agent.exit_status().code(), Some(1), "{name}");
        let said = agent.stderr();
        assert!(
            said.contains(name) && said.lines().count() == 1 && !said.contains(TOKEN),
            "{said}"
        );
    }
}

#[test]
fn a_test_of_the_token_that_hangs_delays_nothing() {
    let (cloudron, world) = setting(Cloudron::start());
    cloudron.fail("GET /profile", 1, Fault::Stall);
    let mut agent = world.launch().env("CLOUDRON_TIMEOUT", "600000").start();
    eventually("the token is being tested", || !cloudron.received("GET /profile").is_empty());
    agent.call("cloudron_list_apps", json!({})).ok();
}

#[test]
fn two_agents_each_reach_their_own_server() {
    let (first, world, mut one) = start();
    let second = Cloudron::start();
    let mut other = world.launch().env("CLOUDRON_BASE_URL", second.url()).start();
    let arguments = merged(blog(), json!({"request_id": crate::new_id()}));
    for agent in [&mut one, &mut other] {
        assert_eq!(agent.call("cloudron_install_app", arguments.clone()).ok()["replayed"], false);
    }
    assert_eq!((first.writes().len(), second.writes().len()), (1, 1));
}

#[test]
fn tls_trusts_only_the_roots_of_the_system_and_of_this_agent() {
    let (cloudron, world) = setting(Cloudron::start_tls());
    world.write("root.pem", cloudron.certificate());
    for variable in ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"] {
        let mut trusting = world.launch().env(variable, "root.pem").start();
        let arguments = json!({"app": WIKI, "wait_ms": WAIT_MS});
        assert_eq!(trusting.call("cloudron_restart_app", arguments).ok()["state"], "done");
    }
    let error = refused(world.agent().call("cloudron_install_app", blog()), "cloudron_tls_failed");
    says(&error["guidance"], "SSL_CERT_FILE");

    let mut mistaken = world.launch().env("SSL_CERT_FILE", "missing.pem").start();
    let error = refused(mistaken.call("cloudron_status", json!({})), "invalid_settings");
    says(&error["message"], "SSL_CERT_FILE");
}

#[test]
fn a_proxy_serves_only_the_agent_that_names_it_and_never_plain_http() {
    let (cloudron, world) = setting(Cloudron::start_tls());
    world.set("SSL_CERT_FILE", world.write("root.pem", cloudron.certificate()));
    let (used, unused, plain) = (cloudron.proxy(), cloudron.proxy(), Cloudron::start());
    for launch in [
        world.launch().env("HTTPS_PROXY", &unused.url).env("NO_PROXY", "127.0.0.1"),
        world.launch().env("ALL_PROXY", &unused.url).env("CLOUDRON_BASE_URL", plain.url()),
        world.launch(),
        world.launch().env("HTTPS_PROXY", &used.url),
    ] {
        launch.start().call("cloudron_list_apps", json!({})).ok();
    }
    assert!(used.connections() > 0);
    assert_eq!(unused.connections(), 0);
}
