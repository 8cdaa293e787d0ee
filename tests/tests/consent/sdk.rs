//! Forms as the official TypeScript SDK shows and answers them.

use roomd_tests::{Cloud, Run, programs, tools};
use serde_json::{Value, json};

use crate::{assert_nothing_started, guarded, spawn, yes};

/// Calls `thread_spawn`, and gives `answer` to any form.
fn call_with_sdk(cloud: &Cloud, era: &str, answer: Value) -> Value {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tools/form-client.mjs");
    let plan = json!({
        "command": programs::room_mcp(),
        "era": era,
        "call": {"name": "thread_spawn", "arguments": spawn("Fix the build")},
        "answer": answer,
    });
    let seen =
        Run::of(cloud.world.command(tools::program("node")).arg(script).arg(plan.to_string()));
    let seen = seen.json();
    assert_eq!(seen["era"], era);
    assert_eq!(seen["forms"].as_array().unwrap().len(), 1, "{seen:#}");
    assert!(seen["forms"][0]["message"].as_str().unwrap().contains("Fix the build"));
    seen["result"]["structuredContent"].clone()
}

#[test]
#[ignore = "needs Node and the MCP SDK"]
fn the_sdk_starts_a_thread_only_on_a_yes_in_both_eras() {
    for era in ["legacy", "modern"] {
        let cloud = guarded();
        for (answer, code) in [
            (json!({"action": "decline"}), "consent_declined"),
            (json!({"action": "accept", "content": {"confirm": false}}), "consent_declined"),
            (json!({"action": "cancel"}), "needs_confirmation"),
        ] {
            assert_eq!(call_with_sdk(&cloud, era, answer)["error"]["code"], code, "{era}");
        }
        assert_nothing_started(&cloud);

        let started = call_with_sdk(&cloud, era, json!({"action": "accept", "content": yes()}));
        assert_eq!(started["thread_id"], cloud.cloudroom.threads()[0].id);
        assert_eq!(cloud.cloudroom.times_ran("Fix the build"), 1);
    }
}
