//! The server's health, disks and services.

use roomd_tests::cloudron::Fault;
use serde_json::json;

use crate::{WIKI, column, start};

#[test]
fn a_status_is_composed_from_the_parts_that_answer() {
    let (cloudron, _world, mut agent) = start();
    cloudron.with(|server| server.apps[0]["health"] = json!("dead"));
    cloudron.fail("GET /system/memory", 1, Fault::Refuse(403, "Not allowed".into()));
    let reply = agent.call("cloudron_status", json!({}));
    let expected = json!({
        "version": "9.0.15", "platform": "Ready", "apps": 2, "apps_running": 1,
        "apps_needing_attention": [format!("{WIKI} (dead)")], "reboot_required": false,
        "uptime_seconds": 273_600, "memory_bytes": null, "swap_bytes": null, "unavailable": ["memory"],
    });
    assert_eq!(reply.ok(), expected);
    assert!(reply.text().contains("1 of 2 running"), "{}", reply.text());
    assert_eq!(agent.call("cloudron_status", json!({})).ok()["memory_bytes"], 8_u64 << 30);
}

#[test]
fn disk_usage_counts_as_df_does() {
    let (_cloudron, _world, mut agent) = start();
    let reply = agent.call("cloudron_disk_usage", json!({}));
    let disks = &reply.ok()["filesystems"];
    assert_eq!((&disks[0]["used_percent"], &disks[1]["used_percent"]), (&json!(75), &json!(10)));
    assert_eq!(disks[0]["free_bytes"], 19_u64 << 30);
    assert!(reply.text().contains("19.0 GiB"), "{}", reply.text());
}

#[test]
fn one_service_that_cannot_be_read_does_not_fail_the_list() {
    let (cloudron, _world, mut agent) = start();
    cloudron.fail("GET /services/mail", 4, Fault::BadGateway);
    let services = agent.call("cloudron_list_services", json!({})).ok()["services"].clone();
    assert_eq!(
        column(&services, "state"),
        ["active", "unknown", "active", "active", "active", "idle"]
    );
    crate::says(&services[1]["error"], "502");
}

#[test]
fn many_failing_services_cost_one_reading_of_the_apps() {
    let (cloudron, _world, mut agent) = start();
    cloudron.fail("GET /services/*", 6, Fault::Refuse(400, "Not now".into()));
    let services = agent.call("cloudron_list_services", json!({})).ok()["services"].clone();
    assert_eq!(column(&services, "state"), ["unknown"; 6]);
    assert_eq!(cloudron.received("GET /apps").len(), 1);
}
