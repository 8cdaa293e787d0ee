//! The real Pi starts a chain through MCP, and reads its results with one wait.

use roomd_tests::model::{Conversation, Reply};
use roomd_tests::{Cloud, Run};
use serde_json::json;

use crate::agents::{self, PI};

const PROMPT: &str = "Have the cloud write, review and fix it.";

/// The wait uses the group's id as Pi passed it on to the model.
fn script(seen: &Conversation) -> Reply {
    match &seen.tool_results[..] {
        [] => {
            let jobs = json!([
                {"name": "write", "prompt": "Write the parser."},
                {"name": "review", "fork": "write", "prompt": "Review it."},
                {"name": "fix", "tell": "write", "after": ["review"], "prompt": "Fix it."},
            ]);
            Reply::call(&PI.tool("thread_batch"), json!({"label": "parser", "jobs": jobs}))
        }
        [started] => {
            let mut words = started.split(|it: char| !it.is_alphanumeric() && !"_-".contains(it));
            let group = words.find(|word| word.starts_with("grp_parser-"));
            Reply::call(&PI.tool("thread_wait"), json!({"ids": [group]}))
        }
        _ => Reply::say("The chain has finished."),
    }
}

#[test]
#[ignore = "needs Pi"]
fn pi_runs_a_batch() {
    let Cloud { world, cloudroom, .. } = &Cloud::new();
    let model = agents::prepare(world, &PI);
    world.roomd(&["setup", PI.name]).ok();
    model.respond(PROMPT, script);

    let said = Run::of(&mut PI.command(world, PROMPT)).ok();

    assert!(said.contains("The chain has finished."), "{said}");
    let told = model.requests().pop().unwrap().conversation.tool_results;
    let [write, review, fix] = &cloudroom.instructions()[..] else { panic!("{told:#?}") };
    assert_eq!(cloudroom.thread(&review.thread_id).json()["sourceThreadId"], write.thread_id);
    assert_eq!(fix.thread_id, write.thread_id);
    assert!(fix.text.contains("Done: Review it."), "{}", fix.text);
    for part in ["3 completed", "Done: Write the parser.", "Done: Fix it."] {
        assert!(told[1].contains(part), "no {part:?} in:\n{}", told[1]);
    }
}
