//! `roomd doctor --contract`: what it notices, and what it keeps to itself.

use roomd_tests::cloudroom::{Fault, Route, Turns, Variant};
use roomd_tests::{Cloud, Transport};
use serde_json::{Value, json};

use crate::doctor::Report;

const EVENTS: &str = "GET /threads/:id/events";

/// A Cloudroom with something behind every route, and the word "private" in all that is.
fn lived_in(variant: Variant) -> Cloud {
    let cloud = Cloud::with(Transport::Http, variant);
    let project = cloud.cloudroom.add_project("private/repository");
    let thread = cloud.cloudroom.add_thread(&project);
    thread.set_title("A private title");
    thread.set_turns(Turns::Hold);
    thread.send("A private prompt");
    thread.say("A private answer");
    thread.send("A private message that waits");
    thread.ask("plugin");
    cloud
}

fn contract(cloud: &Cloud) -> Report {
    let report = Report::of(&cloud.world, &["--contract"]);
    let text = report.text();
    for private in ["private", "thr_", "proj_", cloud.world.home().to_str().unwrap()] {
        assert!(!text.contains(private), "{private}: {text}");
    }
    report
}

#[test]
fn a_sound_cloudroom_of_either_age_has_no_difference_and_is_only_read() {
    for variant in Variant::ALL {
        let cloud = lived_in(variant);
        let report = contract(&cloud);

        assert!(report.with("failed").is_empty(), "{}", report.text());
        for route in [EVENTS, "GET /threads/:id/queued-messages", "GET /projects", "WebSocket /ws"]
        {
            report.expect(route, "ok", &["as expected"]);
        }
        assert!(Route::WRITES.iter().all(|route| cloud.cloudroom.count(*route) == 0));
    }
}

#[test]
fn each_kind_of_difference_is_reported_under_its_route_without_the_value() {
    fn each(answer: &mut Value, kind: &str, change: fn(&mut Value)) {
        let events = answer.as_array_mut().unwrap().iter_mut();
        events.filter(|event| event["type"] == kind).for_each(change);
    }
    type Rewrite = fn(&mut Value);
    let cases: [(Route, Rewrite, &str, &str); 8] = [
        (
            Route::CloudState,
            |answer| drop(answer.as_object_mut().unwrap().remove("reasoning")),
            "GET /cloudroom/threads/:id",
            "`reasoning` is absent, expected string",
        ),
        (
            Route::GetThread,
            |answer| answer["status"] = json!("private"),
            "GET /threads/:id",
            "`status` is another word, expected pending or",
        ),
        (
            Route::GetProject,
            |answer| answer["id"] = json!("private"),
            "GET /projects/:id",
            "`id` cannot be read",
        ),
        (
            Route::ListProjects,
            |answer| *answer = json!({"private": answer.take()}),
            "GET /projects",
            "is object, expected list",
        ),
        (
            Route::Catalog,
            |answer| answer["harnesses"][1]["id"] = json!(7),
            "GET /cloudroom",
            "`harnesses.[].id` is number",
        ),
        (
            Route::Events,
            |answer| each(answer, "turn/completed", |event| event["data"] = json!({})),
            EVENTS,
            "in turn/completed, `data.status` is absent",
        ),
        (
            Route::Events,
            |answer| {
                each(answer, "turn/input/accepted", |event| {
                    event["data"]["clientRequestId"] = json!("private");
                });
            },
            EVENTS,
            "is not derived from",
        ),
        (Route::Events, |answer| answer.as_array_mut().unwrap().reverse(), EVENTS, "does not rise"),
    ];
    let cloud = lived_in(Variant::Newer);
    for (route, rewrite, name, said) in cases {
        cloud.cloudroom.clear_faults();
        cloud.cloudroom.inject_always(route, Fault::Rewrite(rewrite));

        let report = contract(&cloud);
        report.expect(name, "failed", &[said, "bug report"]);
        assert_eq!(report.with("failed"), [name]);
    }
}

#[test]
fn a_catalog_that_leaves_out_some_model_lists_is_as_expected() {
    fn real(answer: &mut Value) {
        *answer = serde_json::from_str(include_str!("../../fixtures/catalog.json")).unwrap();
    }
    let cloud = lived_in(Variant::Newer);
    cloud.cloudroom.inject_always(Route::Catalog, Fault::Rewrite(real));
    contract(&cloud).expect("GET /cloudroom", "ok", &["as expected"]);
}

#[test]
fn the_fields_that_tell_of_open_work_may_be_absent_but_not_of_another_type() {
    const OF_CLOUD: [&str; 3] = ["awake", "waiting", "launchCap"];
    const OF_THREAD: [&str; 4] = [
        "parentThreadId",
        "activeBackgroundCommandCount",
        "activeBackgroundAgentCount",
        "activeWorkflowCount",
    ];
    fn remove(answer: &mut Value) {
        let is_kept = |name: &str| !OF_CLOUD.contains(&name) && !OF_THREAD.contains(&name);
        answer.as_object_mut().unwrap().retain(|name, _| is_kept(name));
    }
    fn spoil(answer: &mut Value) {
        for name in OF_CLOUD.into_iter().chain(OF_THREAD) {
            answer[name] = json!([]);
        }
    }
    let cloud = lived_in(Variant::Newer);
    for (route, name, fields) in [
        (Route::CloudState, "GET /cloudroom/threads/:id", &OF_CLOUD[..]),
        (Route::GetThread, "GET /threads/:id", &OF_THREAD[..]),
    ] {
        cloud.cloudroom.inject_always(route, Fault::Rewrite(remove));
        contract(&cloud).expect(name, "ok", &["as expected"]);
        cloud.cloudroom.clear_faults();

        cloud.cloudroom.inject_always(route, Fault::Rewrite(spoil));
        contract(&cloud).expect(name, "failed", fields);
        cloud.cloudroom.clear_faults();
    }
}

#[test]
fn a_route_that_is_gone_or_garbled_is_a_difference() {
    let cloud = lived_in(Variant::Newer);
    cloud.cloudroom.inject_always(Route::Output, Fault::FailBefore(404, "not_found"));
    cloud.cloudroom.inject_always(Route::ListQueue, Fault::Garbage);
    let hollow = Fault::Rewrite(|answer| *answer = json!({"outcome": "available"}));
    cloud.cloudroom.inject_always(Route::GitStatus, hollow);

    let report = contract(&cloud);
    report.expect("GET /threads/:id/output", "failed", &["HTTP 404 not_found"]);
    report.expect("GET /threads/:id/queued-messages", "failed", &["not JSON"]);
    report.expect("GET /environments/cloudgit_:id/status", "failed", &["cannot be read"]);
}

#[test]
fn with_no_thread_to_read_it_says_what_it_could_not_compare() {
    contract(&Cloud::new()).expect("threads", "warning", &["not compared"]);
}
