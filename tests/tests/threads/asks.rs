//! What a thread asks the person for, as waits, lists and tells report it.

use crate::support::*;

fn reason(agent: &mut Agent, id: &Value) -> String {
    let result = agent.call("thread_wait", json!({"ids": [id]})).ok()["results"][0].take();
    assert_eq!(result["state"], "needs_input", "{result}");
    result["error"].as_str().unwrap().to_owned()
}

#[test]
fn a_card_is_described_and_a_tell_says_that_it_waits_behind_it() {
    let secret = json!({"purpose": "the payment\ntests", "fields": [{"name": "STRIPE_KEY"}]});
    let cards = [
        ("secrets", secret, "a secret named \"STRIPE_KEY\", for \"the payment tests\""),
        ("gpu", json!({"max_credits": 400}), "a GPU, for up to 400 credits: \"A title\""),
        ("brand-new", json!(7), "an answer: \"A title\""),
    ];
    Cloud::each(|cloud| {
        let mut agent = cloud.agent();
        for (plugin, data, wanted) in &cards {
            let thread = busy(idle_thread(cloud));
            let card = thread.show_card(plugin, "A title", data.clone());
            let told = agent.tell(&thread, json!({})).ok();
            assert_eq!(told["waits_behind"], *wanted);
            assert!(told["note"].as_str().unwrap().contains("will wait"), "{told}");
            assert!(reason(&mut agent, &json!(thread.id)).contains(wanted));
            let listed = agent.call("thread_list", json!({"state": "needs_input"})).ok();
            assert!(listed["threads"][0]["error"].as_str().unwrap().contains(wanted), "{listed}");

            thread.set_interaction_status(&card, "resolved");
            let look = json!({"ids": [thread.id], "wait_ms": 0});
            eventually("it goes on", || {
                agent.call("thread_wait", look.clone()).ok()["timed_out"] == true
            });
            assert_eq!(
                agent.tell(&thread, json!({"prompt": "More"})).ok().get("waits_behind"),
                None
            );
        }
    });
}

#[test]
fn a_missing_sign_in_names_its_provider() {
    let cloud = Cloud::new();
    cloud.cloudroom.set_starts(Starts::NeedSignIn);
    let mut agent = cloud.agent();
    let spawned = agent.spawn(json!({"provider": "codex"})).ok();
    assert!(reason(&mut agent, &spawned["request_id"]).contains("a sign-in to codex"));
}

#[test]
fn a_tell_is_sent_although_the_cards_cannot_be_read() {
    let cloud = Cloud::new();
    let thread = busy(idle_thread(&cloud));
    cloud.cloudroom.inject_always(Route::Interactions, Fault::FailBefore(500, "internal_error"));
    cloud.agent().tell(&thread, json!({})).ok();
    assert_eq!(thread.waiting(), ["Go on"]);
}
