//! `roomd retry`, and the hints that lead to it.

use roomd_tests::cloudroom::{CloudThread, Turns};
use roomd_tests::{Cloud, eventually};
use serde_json::json;

use crate::{assert_in_order, error, json, nth_thread, run_plan, running, text};

/// A group in which `write` has failed, and so `review` was cancelled.
fn failed_chain(cloud: &Cloud) -> (String, CloudThread) {
    let jobs = json!([
        {"name": "write", "prompt": "Write"},
        {"name": "review", "prompt": "Review", "after": ["write"]},
    ]);
    let group = run_plan(cloud, jobs);
    let write = nth_thread(cloud, 0);
    write.fail("Out of memory");
    let waited = cloud.world.roomd(&["wait", &group]);
    assert_eq!(waited.status.code(), Some(3));
    assert!(waited.stderr.contains(&format!("roomd retry {group}")), "{waited:#?}");
    (group, write)
}

#[test]
fn a_failed_job_runs_again_with_those_that_it_cancelled() {
    for typed in ["last", "write", "review", "grp_nightly"] {
        let cloud = Cloud::new();
        let (group, _) = failed_chain(&cloud);
        assert!(cloud.world.roomd(&["show", &group]).ok().contains("roomd retry"));
        let shown = cloud.world.roomd(&["retry", typed]).ok();
        assert_in_order(&shown, &["write", "review", &format!("roomd wait {group}")]);

        nth_thread(&cloud, 1).complete("Written");
        let review = nth_thread(&cloud, 2);
        assert_in_order(&review.instructions()[0].text, &["Review", "Written"]);
        review.complete("Fine");
        cloud.world.roomd(&["wait", &group]).ok();
        assert_eq!(error(&cloud.world, &["retry", typed])["code"], "invalid_input");
        assert_eq!(cloud.cloudroom.threads().len(), 3);
    }
}

#[test]
fn a_chain_goes_on_from_a_reply_to_its_failed_job() {
    let cloud = Cloud::new();
    let (group, write) = failed_chain(&cloud);
    cloud.world.roomd(&["tell", "write", "Try again"]).ok();

    let shown = cloud.world.roomd(&["retry", &group]).ok();
    assert_in_order(&shown, &["write is not started again", &write.id, "1 job"]);
    write.complete("Written at last");
    let review = &nth_thread(&cloud, 1).instructions()[0];
    assert_in_order(&review.text, &["Review", "Written at last"]);
}

#[test]
fn only_the_named_job_is_retried_and_only_it_gets_another_provider() {
    let cloud = Cloud::new();
    let jobs = json!([
        {"name": "one", "prompt": "One"},
        {"name": "next", "prompt": "Next", "after": ["one"]},
        {"name": "two", "prompt": "Two"},
    ]);
    let group = run_plan(&cloud, jobs);
    let first = [0, 1].map(|index| nth_thread(&cloud, index));
    first.iter().for_each(|thread| thread.fail("No credit"));
    cloud.world.roomd(&["wait", &group]).failed();

    let retried = json(&cloud.world, &["retry", "one", "--provider", "codex"]);
    assert_eq!(retried["results"][0]["jobs"].as_array().unwrap().len(), 2, "{retried}");
    let again = nth_thread(&cloud, 2);
    assert_eq!(again.json()["providerId"], "codex");
    again.complete("Done");
    assert_eq!(nth_thread(&cloud, 3).json()["providerId"], first[0].json()["providerId"]);
    assert_eq!(cloud.cloudroom.times_ran("Two"), 1);
}

#[test]
fn a_spawn_starts_again_as_it_was_sent() {
    let cloud = Cloud::new();
    cloud.cloudroom.set_turns(Turns::Hold);
    cloud.world.roomd(&["spawn", "--provider", "codex", "--title", "Mine", "Go"]).ok();
    let first = nth_thread(&cloud, 0);
    assert!(text(&error(&cloud.world, &["retry", "last"])["message"]).contains("running"));
    first.fail("Out of memory");
    let tell = format!("roomd tell {}", first.id);
    assert_in_order(&cloud.world.roomd(&["wait", "last"]).failed(), &["roomd retry", &tell]);
    assert_in_order(&cloud.world.roomd(&["show", &first.id]).ok(), &["roomd retry", &tell]);

    cloud.cloudroom.add_project("acme/shop");
    cloud.world.set("CLOUDROOM_GITHUB_REPO", "acme/shop");
    cloud.world.roomd(&["retry", &first.id]).ok();
    let second = nth_thread(&cloud, 1);
    assert_eq!(second.instructions()[0].text, "Go");
    assert_eq!(second.execution().model, first.execution().model);
    for field in ["title", "projectId", "providerId"] {
        assert_eq!(second.json()[field], first.json()[field], "{field}");
    }
}

#[test]
fn a_tell_is_sent_again_to_its_thread() {
    let cloud = Cloud::new();
    let (thread, _) = running(&cloud, "Go");
    thread.complete("Done");
    cloud.world.roomd(&["tell", &thread.id, "More"]).ok();
    eventually("the tell runs", || thread.running_turn().is_some());
    thread.fail("Out of memory");
    cloud.world.roomd(&["wait", "last"]).failed();

    let waited = cloud.world.roomd(&["retry", "last", "--wait", "--timeout", "0"]);
    assert_eq!(waited.status.code(), Some(124), "{waited:#?}");
    assert_eq!((cloud.cloudroom.times_ran("More"), cloud.cloudroom.threads().len()), (2, 1));
}

#[test]
fn a_job_is_not_started_again_without_its_files() {
    let cloud = Cloud::new();
    cloud.cloudroom.set_turns(Turns::Hold);
    cloud.world.write("log.txt", "A log");
    cloud.world.roomd(&["spawn", "--provider", "codex", "--file", "log.txt", "Go"]).ok();
    nth_thread(&cloud, 0).fail("Out of memory");
    cloud.world.roomd(&["wait", "last"]).failed();
    assert!(cloud.world.roomd(&["retry", "last"]).failed().contains("files"));
    assert_eq!(cloud.cloudroom.threads().len(), 1);
}
