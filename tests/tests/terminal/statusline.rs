use roomd_tests::{Cloud, eventually, new_request_id};
use serde_json::json;

use crate::{json, running};

fn ask_for_consent(cloud: &Cloud) -> String {
    let (mut agent, id) =
        (cloud.world.launch().env("ROOMD_CONFIRM_SPAWN", "*").start(), new_request_id());
    agent.call("thread_spawn", json!({"prompt": "Go", "request_id": id})).error();
    id
}

#[test]
fn a_pending_consent_comes_first_and_counts_have_no_titles() {
    let cloud = Cloud::new();
    let id = ask_for_consent(&cloud);
    assert_eq!(
        cloud.world.roomd(&["statusline"]).ok(),
        "thread_spawn needs consent: roomd approve\n"
    );
    assert_eq!(json(&cloud.world, &["statusline"])["consents"][0]["request_id"], id);

    let jobs = ["A", "B", "C"].map(|prompt| running(&cloud, prompt));
    jobs[0].0.ask("approval");
    let counts = "1 to approve · 1 waiting for you · 2 running\n";
    eventually("all are counted", || cloud.world.roomd(&["statusline", "--counts"]).ok() == counts);
}

#[test]
fn a_consent_is_shown_while_cloudroom_is_down() {
    let cloud = Cloud::new();
    ask_for_consent(&cloud);
    cloud.cloudroom.down();
    assert_eq!(cloud.world.roomd(&["statusline", "--counts"]).ok(), "1 to approve\n");
}
