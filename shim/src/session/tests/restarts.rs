//! What the client and the next daemon see when a daemon goes.

use roomd_proto::handshake::{FOLLOW_UP_KEY, RESENT_METHOD};

use super::*;
use roomd_proto::limits::{CRASH_WINDOW, MAX_CRASHES};

const NEWER: Version = Version::new(1, 1, 0);

fn modern() -> Value {
    json!({"_meta": {messages::VERSION_KEY: "2026-07-28"}})
}

fn failure(reply: &Value) -> &Value {
    &reply["result"]["structuredContent"]["error"]
}

#[test]
fn a_legacy_session_is_restored_unseen() {
    let mut bench = Bench::legacy();
    let (done, open) = (bench.call(1), bench.call(2));
    bench.answer(&done, with_receipt("r"));
    bench.client_gets();
    bench.session.daemon_sent(br#"{"jsonrpc":"2.0","id":"#);

    bench.restart(RELEASE);
    let sent = bench.daemon_gets();
    let restored =
        ["initialize", messages::INITIALIZED, DELIVERED_METHOD, RESENT_METHOD, "tools/call"];
    assert_eq!(methods(&sent), restored);
    assert_eq!((&sent[3]["params"]["id"], &sent[4]["id"]), (&open, &open));
    bench.answer(&sent[0]["id"], json!({}));
    bench.answer(&open, json!({}));
    assert_eq!(bench.client_gets(), [response(&json!(2), json!({}))]);
}

#[test]
fn a_modern_session_is_opened_before_the_last_receipts_are_repeated() {
    let mut bench = Bench::new();
    for number in 0..40 {
        let id = bench.ask(json!(number), "tools/call", modern());
        bench.answer(&id, with_receipt(&number.to_string()));
        bench.client_gets();
    }
    bench.restart(RELEASE);
    let sent = bench.daemon_gets();
    assert_eq!((&sent[0]["method"], &sent[0]["params"]), (&json!("tools/list"), &modern()));
    assert_eq!(sent[1..], (8..40).map(|number| delivered(&number.to_string())).collect::<Vec<_>>());
    bench.answer(&sent[0]["id"], json!({}));
    assert!(bench.client_gets().is_empty());
}

#[test]
fn a_form_is_withdrawn_and_its_late_answer_reaches_no_other() {
    let mut bench = Bench::legacy();
    let form = request(json!(0), "elicitation/create", json!({}));
    bench.daemon(form.clone());
    let old = bench.client_gets()[0]["id"].take();

    bench.restart(RELEASE);
    bench.daemon_gets();
    bench.daemon(form);
    let [withdrawal, new] = &bench.client_gets()[..] else { panic!("not two messages") };
    assert_eq!(withdrawal["params"]["requestId"], old);

    bench.client(response(&old, json!("late")));
    bench.client(response(&new["id"], json!("fresh")));
    assert_eq!(bench.daemon_gets(), [response(&json!(0), json!("fresh"))]);
}

#[test]
fn the_daemon_withdraws_a_form_under_the_id_that_the_client_knows() {
    let mut bench = Bench::legacy();
    bench.daemon(request(json!(0), "elicitation/create", json!({})));
    let id = bench.client_gets()[0]["id"].take();
    bench.daemon(cancel(json!(0)));
    assert_eq!(bench.client_gets(), [cancel(id)]);
}

#[test]
fn progress_rises_across_a_resend() {
    let mut bench = Bench::legacy();
    let progress = |value| {
        notification("notifications/progress", json!({"progressToken": 7, "progress": value}))
    };
    bench.call(7);
    bench.daemon(progress(2));
    bench.restart(RELEASE);
    for value in 1..=3 {
        bench.daemon(progress(value));
    }
    assert_eq!(bench.client_gets(), [progress(2), progress(3)]);
}

#[test]
fn another_release_is_announced_to_a_legacy_client() {
    let mut bench = Bench::legacy();
    bench.restart(NEWER);
    assert_eq!(methods(&bench.client_gets()), ["notifications/tools/list_changed"]);
}

#[test]
fn a_subscription_stands_through_restarts_and_hears_of_another_release() {
    let mut bench = Bench::new();
    let id = bench.ask(json!("feed"), "subscriptions/listen", modern());
    let tagged = |id: &Value| json!({"_meta": {messages::SUBSCRIPTION_KEY: id}});
    let acknowledged = |id: &Value| {
        let mut params = tagged(id);
        params["notifications"] = json!({"toolsListChanged": true});
        notification("notifications/subscriptions/acknowledged", params)
    };
    let feed = json!("feed");
    bench.daemon(acknowledged(&id));
    assert_eq!(bench.client_gets(), [acknowledged(&feed)]);

    let changed = notification("notifications/tools/list_changed", tagged(&feed));
    for (release, heard) in [(RELEASE, vec![]), (NEWER, vec![changed])] {
        bench.session.disconnected(true, bench.now);
        assert_eq!(bench.session.connect_due(), Due::Never, "it does not undo a shutdown");
        bench.session.connected(release, bench.now);
        assert_eq!(bench.daemon_gets()[0]["id"], id);
        bench.daemon(acknowledged(&id));
        assert_eq!(bench.client_gets(), heard);
    }
    bench.answer(&id, tagged(&id));
    assert_eq!(bench.client_gets(), [response(&feed, tagged(&feed))]);
}

#[test]
fn without_a_daemon_the_outcome_is_unknown_only_for_a_call_that_left() {
    let mut bench = Bench::legacy();
    bench.call(1);
    bench.client(request(json!(2), "tools/call", modern()));
    bench.client(request(json!(3), "tools/list", json!({})));
    bench.session.disconnected(false, bench.now);
    bench.session.unreachable("the disk is full", bench.now);

    let [left, stayed, list] = &bench.client_gets()[..] else { panic!("not three replies") };
    assert_eq!(failure(left)["code"], "daemon_unavailable");
    assert_eq!(failure(left)["outcome_unknown"], true);
    assert_eq!(failure(stayed)["outcome_unknown"], false);
    assert_eq!(stayed["result"]["resultType"], "complete");
    assert_eq!(list["error"]["message"], "roomd is unavailable: the disk is full.");
}

#[test]
fn a_call_that_keeps_killing_the_daemon_fails_and_an_older_one_goes_on() {
    let mut bench = Bench::legacy();
    let bystander = bench.call(1);
    bench.now += CRASH_WINDOW;
    bench.call(2);
    for _ in 0..MAX_CRASHES {
        assert!(bench.client_gets().is_empty());
        bench.daemon_gets();
        bench.restart(RELEASE);
    }
    let [reply] = &bench.client_gets()[..] else { panic!("not one reply") };
    assert_eq!((&reply["id"], &failure(reply)["outcome_unknown"]), (&json!(2), &json!(true)));
    assert_eq!(bench.daemon_gets().last().unwrap()["id"], bystander);
}

#[test]
fn a_daemon_that_keeps_dying_is_replaced_within_a_second() {
    let mut bench = Bench::legacy();
    for expected in [0, 50, 100, 200, 400, 800, 1000, 1000] {
        bench.session.disconnected(false, bench.now);
        assert_eq!(bench.session.connect_due().left(bench.now).unwrap().as_millis(), expected);
        bench.session.connected(RELEASE, bench.now);
    }
}

#[test]
fn reconnecting_slows_down_unless_a_request_waits() {
    let mut bench = Bench::legacy();
    let pause = |bench: &Bench| bench.session.connect_due().left(bench.now).unwrap().as_millis();
    bench.session.disconnected(false, bench.now);
    assert_eq!(pause(&bench), 0);
    bench.session.connected(RELEASE, bench.now);
    bench.session.disconnected(false, bench.now);
    assert_eq!(pause(&bench), 50);
    for expected in [100, 200, 400, 800, 1600, 3200, 6400, 12_800, 25_600, 30_000, 30_000] {
        bench.session.unreachable("no", bench.now);
        assert_eq!(pause(&bench), expected);
    }
    bench.client(request(json!(1), "ping", json!({})));
    assert_eq!(pause(&bench), 0);
}

#[test]
fn a_follow_up_call_goes_to_each_daemon_until_it_is_answered_and_the_client_never_sees_it() {
    let mut bench = Bench::legacy();
    let (call, params) = (bench.call(1), json!({"name": "wait"}));
    bench.answer(&call, json!({"content": [], "_meta": {FOLLOW_UP_KEY: params}}));
    assert_eq!(bench.client_gets()[0]["result"]["_meta"][FOLLOW_UP_KEY], true);
    let follow_up = bench.daemon_gets().pop().unwrap();
    assert_eq!(follow_up["params"], params);

    for _ in 0..=MAX_CRASHES {
        bench.restart(RELEASE);
        assert_eq!(bench.daemon_gets().last(), Some(&follow_up));
    }

    bench.answer(&follow_up["id"], json!({"content": []}));
    bench.restart(RELEASE);
    assert_eq!(methods(&bench.daemon_gets()), ["initialize", messages::INITIALIZED]);
    assert!(bench.client_gets().is_empty());
}
