use roomd_tests::Cloud;
use roomd_tests::cloudroom::{PERSONAL, seeded_answer, seeded_prompt};
use serde_json::{Value, json};

use crate::{Background, assert_in_order, running, text};

#[test]
fn a_transcript_tells_what_was_said_and_done_once_each() {
    let cloud = Cloud::new();
    let (thread, _) = running(&cloud, "Run the tests");
    thread.stream("Look");
    thread.say("Looking.");
    thread.call_tool(
        "bash",
        json!({"command": "cargo test"}),
        &format!("{}THE END", "ok\n".repeat(99)),
    );
    thread.emit("brand/new", json!({}));
    thread.complete("All green.");

    let shown = cloud.world.roomd(&["logs", &thread.id]).ok();
    let story = [
        "Prompt",
        "│ Run the tests",
        "│ Looking.",
        "bash: cargo test",
        "bash done",
        "│ ok",
        "bytes cut",
        "│ THE END",
        "│ All green.",
        "Turn completed",
    ];
    assert_in_order(&shown, &story);
    assert_eq!(shown.matches("Look").count(), 1, "{shown}");
    assert!(shown.matches("│ ok").count() < 99 && !shown.contains("brand/new"), "{shown}");

    assert_in_order(
        &cloud.world.roomd(&["logs", "-v", &thread.id]).ok(),
        &["│ THE END", "brand/new"],
    );
    let entries = crate::json(&cloud.world, &["logs", &thread.id])["entries"].take();
    let kinds: Vec<String> =
        entries.as_array().unwrap().iter().map(|one| text(&one["kind"])).collect();
    assert_eq!(kinds, ["prompt", "message", "tool_call", "tool_result", "message", "turn_end"]);
}

#[test]
fn a_tool_result_is_printed_without_its_content_blocks() {
    let block = |text: &str| json!({"type": "text", "text": text});
    let cases = [
        // ACP
        (json!([{"type": "content", "content": block("42 passing")}]), "42 passing"),
        // Pi
        (json!({"content": [block("Replaced 1 block.")]}), "Replaced 1 block."),
        (json!({"content": [block("one"), block("two")], "details": {"lines": 2}}), "one\ntwo"),
        (json!({"content": [{"type": "image", "data": "QUJD"}]}), "[image]"),
        // Other results keep all of their fields.
        (json!({"content": "hello", "path": "a.txt"}), "content: hello\npath: a.txt"),
        (json!("3 failing"), "3 failing"),
    ];
    let cloud = Cloud::new();
    let (thread, _) = running(&cloud, "Run the tests");
    for (index, (result, _)) in cases.iter().enumerate() {
        let id = format!("call_{index}");
        let item = json!({"type": "toolCall", "id": id, "tool": "bash", "result": result});
        thread.emit("item/completed", json!({ "item": item }));
    }
    thread.complete("Done.");

    let entries = crate::json(&cloud.world, &["logs", &thread.id])["entries"].take();
    let results = entries.as_array().unwrap().iter().filter(|entry| entry["kind"] == "tool_result");
    let texts: Vec<String> = results.map(|entry| text(&entry["text"])).collect();
    assert_eq!(texts, cases.map(|(_, expected)| expected));

    let shown = cloud.world.roomd(&["logs", "-v", &thread.id]).ok();
    assert_in_order(&shown, &["│ 42 passing", "│ Replaced 1 block."]);
    assert!(!shown.contains("type:"), "{shown}");
}

#[test]
fn a_long_history_is_printed_whole_or_from_its_last_prompts() {
    Cloud::each(|cloud| {
        let id = cloud.cloudroom.seed_threads(PERSONAL, 1, 60).remove(0);
        let said = |arguments: &[&str]| -> Vec<String> {
            let entries =
                crate::json(&cloud.world, &[&["logs", &id], arguments].concat())["entries"].take();
            let is_said = |entry: &&Value| entry["kind"] == "prompt" || entry["kind"] == "message";
            entries
                .as_array()
                .unwrap()
                .iter()
                .filter(is_said)
                .map(|entry| text(&entry["text"]))
                .collect()
        };
        let since = |first| -> Vec<String> {
            (first..60)
                .flat_map(|turn| [seeded_prompt(&id, turn), seeded_answer(&id, turn)])
                .collect()
        };
        assert_eq!(said(&["-n", "40"]), since(20));
        assert_eq!(said(&[]), since(0));
    });
}

#[test]
fn following_prints_news_once_through_a_restart_and_tells_of_a_rewind() {
    let cloud = Cloud::new();
    let (thread, _) = running(&cloud, "Go");
    let following = Background::start(&cloud.world, &["logs", "-f", &thread.id]);
    following.expect("│ Go");
    thread.say("Before the crash");
    following.expect("Before the crash");

    cloud.world.kill_daemon();
    thread.complete("After the crash");
    let message = thread.send("A typo");
    thread.complete("Puzzled");
    following.expect("Puzzled");

    thread.rewind(&message, "Corrected").unwrap();
    following.expect("Corrected");
    let shown = following.printed();
    assert_in_order(&shown, &["After the crash", "Puzzled", "rewound", "Corrected"]);
    assert_eq!(shown.matches("the crash").count(), 2, "{shown}");

    thread.delete();
    assert_eq!(following.program.exit_status().code(), Some(1));
}

#[test]
fn following_with_json_prints_an_entry_on_each_line() {
    let cloud = Cloud::new();
    let (thread, _) = running(&cloud, "Go");
    let following = Background::start(&cloud.world, &["logs", "-f", "--json", &thread.id]);
    following.expect("prompt");
    thread.complete("Two\nlines");
    following.expect("\"error\":null}\n");
    let entries: Vec<Value> =
        following.printed().lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!([&entries[1]["text"], &entries[2]["state"]], ["Two\nlines", "completed"]);
}

#[test]
fn following_tells_of_an_outage_and_goes_on_after_it() {
    let cloud = Cloud::new();
    let (thread, _) = running(&cloud, "Go");
    let mut terminal = cloud.world.roomd_on_terminal(&["logs", "-f", &thread.id]);
    terminal.expect("│ Go");
    cloud.cloudroom.down();
    terminal.expect("Cloudroom is not answering");
    thread.complete("Done meanwhile");
    cloud.cloudroom.up();
    terminal.expect("│ Done meanwhile");
}

#[test]
fn reasoning_that_has_only_a_summary_is_shown_and_a_hidden_message_is_not() {
    Cloud::each(|cloud| {
        let (thread, _) = running(cloud, "Find the bug");
        let thought = json!({"type": "reasoning", "summary": ["It rounds twice."], "content": []});
        thread.emit("item/completed", json!({"item": thought}));
        let hidden = json!({"type": "text", "text": "Go on", "visibility": "agent-only"});
        thread.emit("client/turn/requested", json!({"requestId": "creq_x", "input": [hidden]}));
        thread.complete("Found it.");

        let entries = crate::json(&cloud.world, &["logs", "-v", &thread.id])["entries"].take();
        let texts_of = |kind: &str| -> Vec<String> {
            let of_kind = entries.as_array().unwrap().iter().filter(|entry| entry["kind"] == kind);
            of_kind.map(|entry| text(&entry["text"])).collect()
        };
        assert_eq!(texts_of("reasoning"), ["It rounds twice."]);
        assert_eq!(texts_of("prompt"), ["Find the bug"]);
    });
}
