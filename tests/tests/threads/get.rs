//! `thread_get`.

use crate::support::*;

fn seqs(result: &Value) -> Vec<u64> {
    result["events"]
        .as_array()
        .unwrap()
        .iter()
        .map(|event| event["seq"].as_u64().unwrap())
        .collect()
}

#[test]
fn a_get_shows_the_thread_its_output_and_its_events() {
    Cloud::each(|cloud| {
        let thread = cloud.cloudroom.add_thread(&cloud.cloudroom.add_project(REPO));
        let result = cloud.agent_allowing(REPO).get(&thread, json!({})).ok();
        let answer = answer_to("Look around");
        assert_has(
            &result,
            json!({
                "thread_id": thread.id,
                "github_repo": REPO,
                "thread": thread.json(),
                "execution": {"model": "gpt-6-1-sol-high", "reasoningLevel": "high"},
                "queued_message_count": 0,
                "latest_available_output": {"text": answer, "truncated": false, "original_chars": answer.len()},
                "next_after_seq": thread.last_seq(),
                "possibly_more_events": false,
                "snapshot_changed": false,
            }),
        );
        for empty in ["output_error", "last_error"] {
            assert_eq!(result[empty], json!({"text": null, "truncated": false}), "{empty}");
        }
        assert!(result["note"].is_string() && result["completion_verified"].is_boolean());

        let shown = |row: &Value| {
            json!({
                "id": row["id"],
                "seq": row["seq"],
                "type": row["type"],
                "created_at": row["createdAt"],
                "request_id": row["data"]["requestId"],
                "data": row["data"],
                "data_truncated": false,
            })
        };
        assert_eq!(result["events"], thread.events().iter().map(shown).collect::<Value>());
        assert_eq!(cloud.cloudroom.count_writes(), 0);
    });
}

#[test]
fn old_output_on_a_busy_thread_is_not_called_complete() {
    Cloud::each(|cloud| {
        let thread = busy(idle_thread(cloud));
        thread.send("First in line");
        thread.send("Second in line");
        assert_has(
            &cloud.agent().get(&thread, json!({})).ok(),
            json!({
                "thread": {"status": "active"},
                "queued_message_count": 2,
                "latest_available_output": {"text": answer_to("Look around")},
                "completion_verified": false,
            }),
        );
    });
}

#[test]
fn events_page_by_seq() {
    Cloud::each(|cloud| {
        let thread = cloud.cloudroom.thread(&cloud.cloudroom.seed_threads(PERSONAL, 1, 15)[0]);
        let mut agent = cloud.agent();
        for (more, wanted, next, full) in [
            (json!({}), 1..21, 20, true),
            (json!({"after_seq": 20, "event_limit": 100}), 21..121, 120, true),
            (json!({"after_seq": "145", "event_limit": "20"}), 146..151, 150, false),
            (json!({"after_seq": 150}), 0..0, 150, false),
        ] {
            let result = agent.get(&thread, more).ok();
            assert_eq!(seqs(&result), wanted.collect::<Vec<_>>());
            assert_has(&result, json!({"next_after_seq": next, "possibly_more_events": full}));
        }
    });
}

#[test]
fn a_caller_sees_its_own_tell_at_once() {
    Cloud::each(|cloud| {
        let (thread, mut agent) = (idle_thread(cloud), cloud.agent());
        let cursor = agent.get(&thread, json!({})).ok()["next_after_seq"].take();
        agent.tell(&thread, json!({})).ok();
        let result = agent.get(&thread, json!({"after_seq": cursor})).ok();
        assert_eq!(result["latest_available_output"]["text"], answer_to("Go on"));
        assert_eq!(result["events"][0]["type"], "client/turn/requested");
    });
}

#[test]
fn long_output_keeps_its_first_16000_utf16_units() {
    Cloud::each(|cloud| {
        let mut agent = cloud.agent();
        for (answer, kept, units) in [
            ("x".repeat(16_000), "x".repeat(16_000), 16_000),
            ("x".repeat(100_000), "x".repeat(16_000), 100_000),
            ("🙂".repeat(8_001), "🙂".repeat(8_000), 16_002),
            (format!("x{}", "🙂".repeat(8_000)), format!("x{}", "🙂".repeat(7_999)), 16_001),
        ] {
            let thread = busy(idle_thread(cloud));
            thread.complete(&answer);
            let clipped =
                json!({"text": kept, "truncated": kept != answer, "original_chars": units});
            let result = agent.get(&thread, json!({"event_limit": 1})).ok();
            assert!(result["latest_available_output"] == clipped, "an answer of {units} units");
        }
    });
}

#[test]
fn errors_keep_their_first_8000_units() {
    for transport in [Transport::Http, Transport::Cli] {
        let cloud = Cloud::with(transport, Variant::Newer);
        let thread = busy(idle_thread(&cloud));
        thread.lose_process(&"e".repeat(9_000));
        let clipped =
            json!({"text": "e".repeat(8_000), "truncated": true, "original_chars": 9_000});
        let result = cloud.agent().get(&thread, json!({})).ok();
        assert_has(&result, json!({"output_error": clipped, "last_error": clipped}));
    }
}

#[test]
fn a_large_event_becomes_a_preview_and_keeps_its_seq_and_request_id() {
    Cloud::each(|cloud| {
        let (thread, mut agent) = (idle_thread(cloud), cloud.agent());
        let before = thread.last_seq();
        let data = json!({"requestId": "creq_demo", "text": "x".repeat(5_000)});
        thread.emit("provider/warning", data.clone());
        for (limit, units) in [(1, 4_000), (20, 1_200), (100, 240)] {
            let result =
                agent.get(&thread, json!({"after_seq": before, "event_limit": limit})).ok();
            assert_has(
                &result["events"][0],
                json!({
                    "seq": before + 1,
                    "request_id": "creq_demo",
                    "data": null,
                    "data_truncated": true,
                    "data_preview": data.to_string()[..units],
                }),
            );
        }
    });
}

#[test]
fn unknown_event_types_pass_through() {
    Cloud::each(|cloud| {
        let thread = idle_thread(cloud);
        thread.emit("future/thing", json!({"novel": [1, 2]}));
        let result = cloud.agent().get(&thread, json!({})).ok();
        let last = result["events"].as_array().unwrap().last().unwrap();
        assert_has(last, json!({"type": "future/thing", "data": {"novel": [1, 2]}}));
    });
}

#[test]
fn a_page_too_large_for_cloudroom_is_read_in_parts() {
    let cloud = Cloud::new();
    let thread = idle_thread(&cloud);
    for _ in 0..3 {
        thread.emit("provider/warning", json!({"text": "x".repeat(3 << 20)}));
    }
    let mut agent = cloud.agent();
    let (mut seen, mut cursor) = (Vec::new(), json!(0));
    loop {
        let mut result = agent.get(&thread, json!({"after_seq": cursor})).ok();
        seen.extend(seqs(&result));
        cursor = result["next_after_seq"].take();
        if result["possibly_more_events"] == false {
            break;
        }
    }
    assert_eq!(seen, (1..=thread.last_seq()).collect::<Vec<_>>());
}

#[test]
fn a_repeated_seq_fails_the_get() {
    Cloud::each(|cloud| {
        let repeat = |page: &mut Value| {
            if let Some([first, second, ..]) = page.as_array_mut().map(Vec::as_mut_slice) {
                second["seq"] = first["seq"].clone();
            }
        };
        cloud.cloudroom.inject_always(Route::Events, Fault::Rewrite(repeat));
        let error = cloud.agent().get(&idle_thread(cloud), json!({})).error();
        assert_eq!(error["outcome_unknown"], false);
        assert!(cloud.is_http() || error["code"] == "invalid_cli_response", "{error:#}");
    });
}

#[test]
fn missing_optional_fields_are_no_error() {
    Cloud::each(|cloud| {
        let bare_thread = |thread: &mut Value| {
            let kept = ["id", "projectId", "providerId", "executionTarget", "status"];
            thread.as_object_mut().unwrap().retain(|field, _| kept.contains(&field.as_str()));
        };
        cloud.cloudroom.inject_always(Route::GetThread, Fault::Rewrite(bare_thread));
        cloud
            .cloudroom
            .inject_always(Route::CloudState, Fault::Rewrite(|state| *state = Value::Null));
        let (thread, mut agent) = (idle_thread(cloud), cloud.agent());
        let result = agent.get(&thread, json!({})).ok();
        assert_has(&result, json!({"execution": null, "queued_message_count": null}));
        agent.stop(&thread, json!({})).ok();
    });
}

#[test]
fn a_thread_that_moves_during_the_read_is_flagged() {
    let cloud = Cloud::with(Transport::Cli, Variant::Newer);
    let (thread, mut agent) = (busy(idle_thread(&cloud)), cloud.agent());
    let gate = cloud.cloudroom.hold_reply(Route::Output);
    let call = agent.start("thread_get", json!({"thread_id": thread.id}));
    gate.wait_for_request();
    thread.finish();
    gate.release();
    assert_eq!(agent.finish(call).ok()["snapshot_changed"], true);
}
