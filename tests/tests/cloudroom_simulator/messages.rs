//! Spawns, sends, steers and stops.

use minreq::Method;
use roomd_tests::cloudroom::*;
use roomd_tests::eventually;
use serde_json::{Value, json};

use crate::{Api, held_thread, refusal};

pub fn spawn_body() -> Value {
    json!({
        "projectId": PERSONAL, "origin": "cli", "executionTarget": "cloud",
        "environment": {"type": "project-default"}, "providerId": "codex", "model": "demo",
        "requestId": "start-1", "input": [{"type": "text", "text": "Begin"}],
    })
}

#[test]
fn a_spawn_key_deduplicates_until_the_model_is_switched() {
    let api = Api::new(Variant::Newer);
    let (status, thread) = api.post("/threads", spawn_body());
    assert_eq!((status, &thread["status"]), (201, &json!("pending")));
    assert_eq!(api.post("/threads", spawn_body()).1["id"], thread["id"]);

    let path = format!("/threads/{}", thread["id"].as_str().unwrap());
    let patch = |body| api.call(Method::Patch, &path, Some(body)).unwrap();
    assert_eq!(
        refusal(patch(json!({"model": "b", "requestId": "r"}))),
        "409 cloudroom_unsupported"
    );
    assert_eq!(patch(json!({"model": "b"})).0, 200);
    assert_ne!(api.post("/threads", spawn_body()).1["id"], thread["id"]);
    assert_eq!(api.cloudroom.times_ran("Begin"), 2);
}

#[test]
fn a_null_field_is_refused() {
    let mut body = spawn_body();
    body["title"] = Value::Null;
    assert_eq!(refusal(Api::new(Variant::Older).post("/threads", body)), "400 invalid_request");
}

#[test]
fn a_failed_start_refuses_sends_until_it_is_retried() {
    let api = Api::new(Variant::Newer);
    api.cloudroom.set_starts(Starts::Fail);
    api.post("/threads", spawn_body());
    let id = api.cloudroom.threads().remove(0).id;
    assert_eq!(refusal(api.send(&id, "auto", "k", "More")), "409 cloudroom_start_failed");

    api.cloudroom.set_starts(Starts::Succeed);
    assert_eq!(api.cloudroom.times_ran("Begin"), 0);
    assert_eq!(api.post(&format!("/cloudroom/threads/{id}/retry-start"), json!({})).0, 200);
    assert_eq!(api.cloudroom.times_ran("Begin"), 1);
}

#[test]
fn a_key_is_spent_even_if_its_message_was_cancelled() {
    for (variant, id) in [(Variant::Older, "job"), (Variant::Newer, "app_0123456789ab_job")] {
        let api = Api::new(variant);
        let thread = held_thread(&api, "acp-devin");
        assert_eq!(api.send(&thread.id, "auto", "job", "Next").1["queuedMessage"]["id"], id);
        assert_eq!(refusal(api.send(&thread.id, "auto", "job", "Other")), "409 request_conflict");

        api.call(Method::Delete, &format!("/threads/{}/queued-messages/{id}", thread.id), None);
        assert_eq!(api.send(&thread.id, "auto", "job", "Next").1["delivery"], "sent");
        thread.finish();
        assert_eq!(api.cloudroom.times_ran("Next"), 0);

        let lookup = refusal(api.get(&format!("/cloudroom/threads/{}/delivery/job", thread.id)));
        let newer = variant == Variant::Newer;
        assert_eq!(lookup, if newer { "409 cloudroom_command_failed" } else { "404 not_found" });
    }
}

#[test]
fn a_stop_keeps_the_queue_and_the_next_send_goes_first() {
    let api = Api::new(Variant::Newer);
    let thread = held_thread(&api, "acp-devin");
    api.send(&thread.id, "auto", "old", "Old");
    api.post(&format!("/threads/{}/stop", thread.id), json!({}));
    assert_eq!((thread.status(), thread.waiting()), ("idle".into(), vec!["Old".into()]));

    assert_eq!(api.send(&thread.id, "auto", "new", "New").1["delivery"], "sent");
    thread.finish();
    let fates: Vec<_> = thread.instructions().iter().map(|one| one.fate).collect();
    assert_eq!(fates[1..], [Fate::Interrupted, Fate::Running, Fate::Completed]);
}

#[test]
fn a_steer_cannot_be_replayed_after_its_turn() {
    let api = Api::new(Variant::Newer);
    let thread = held_thread(&api, "acp-devin");
    api.send(&thread.id, "steer", "s", "Left");
    assert_eq!(api.send(&thread.id, "steer", "s", "Left").0, 200);
    thread.complete("Went left");
    assert_eq!(refusal(api.send(&thread.id, "steer", "s", "Left")), "409 request_conflict");
    assert_eq!(thread.instructions()[2].answer.as_deref(), Some("Went left"));
}

#[test]
fn a_refused_steer_runs_under_another_key() {
    let api = Api::new(Variant::Newer);
    let thread = held_thread(&api, "acp-devin");
    api.cloudroom.set_steers(Steers::Refuse);
    assert_eq!(api.send(&thread.id, "steer", "s", "Left").1["delivery"], "sent");
    thread.finish();
    assert!(thread.running_turn().unwrap().starts_with("app_0123456789ab_queued-"));
    assert_eq!(api.cloudroom.times_ran("Left"), 1);
}

#[test]
fn compact_ignores_its_key() {
    let api = Api::new(Variant::Newer);
    let id = api.post("/threads", spawn_body()).1["id"].as_str().unwrap().to_owned();
    api.send(&id, "auto", "c", "/compact");
    api.send(&id, "auto", "c", "/compact");
    assert_eq!(api.cloudroom.times_ran("/compact"), 2);
}

#[test]
fn a_message_for_an_unreachable_sandbox_runs_later() {
    let api = Api::new(Variant::Older);
    let thread = api.cloudroom.add_thread(PERSONAL);
    thread.set_turns(Turns::After(std::time::Duration::from_millis(1)));
    thread.set_sandbox(Sandbox::Unreachable);
    assert_eq!(api.send(&thread.id, "auto", "k", "Later").1["delivery"], "sent");
    assert_eq!((thread.status().as_str(), thread.running_turn()), ("active", None));
    thread.set_sandbox(Sandbox::Ready);
    eventually("the turn ends", || thread.instructions()[1].fate == Fate::Completed);
}
