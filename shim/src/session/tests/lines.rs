//! One line at a time, with a daemon that stays.

use roomd_proto::limits::{CALLS_IN_FLIGHT, NESTING};

use super::*;

#[test]
fn only_the_id_of_a_line_changes() {
    let mut bench = Bench::new();
    let line = |id| {
        format!(
            r#"{{"params":{{"id":1.50,"t":"\u00e9"}}, "id" : {id},"method":"m","jsonrpc":"2.0"}}"#
        )
    };
    bench.session.client_sent(format!("\u{feff}{}\r\n\n", line(r#""\u0061""#)).as_bytes());
    assert_eq!(bench.session.for_daemon(), format!("{}\n", line("1")).as_bytes());

    bench.session.daemon_sent(b"{\"result\":{\"id\":1e0},\"id\":1}\n");
    assert_eq!(bench.session.for_client(), b"{\"result\":{\"id\":1e0},\"id\":\"\\u0061\"}\n");
}

#[test]
fn an_id_that_the_client_reuses_is_a_new_call() {
    let mut bench = Bench::legacy();
    let first = bench.call(7);
    bench.answer(&first, json!({}));
    assert_ne!(bench.call(7), first);
}

#[test]
fn a_bad_line_is_refused_under_its_id_and_goes_no_further() {
    let deep = format!("{}{}", "[".repeat(NESTING - 1), "]".repeat(NESTING - 1));
    let with = |value: &str| {
        format!(r#"{{"jsonrpc":"2.0","method":"m","params":{{"a":{value}}},"id":7}}"#)
    };
    let rows = [
        ("hello".to_owned(), json!(null), -32700),
        (r#"{"jsonrpc":"2.0","id":7,"method":"#.into(), json!(7), -32700),
        (with(r#""\ud83""#), json!(7), -32700),
        (with("1e999"), json!(7), -32700),
        (with(&deep), json!(7), -32600),
        (with(r#"{"$serde_json::private::RawValue":1}"#), json!(7), -32600),
        (format!("[{}]", with("1")), json!(null), -32600),
        (r#"{"id":{"$serde_json::private::RawValue":"1"}}"#.into(), json!(null), -32600),
        ("7".into(), json!(null), -32600),
        (r#"{"id":"a,}","method":"m"}"#.into(), json!("a,}"), -32600),
        (r#"{"jsonrpc":"2.0","id":7}"#.into(), json!(7), -32600),
        (r#"{"jsonrpc":"2.0","id":null,"method":"m"}"#.into(), json!(null), -32600),
        (r#"{"jsonrpc":"2.0","id":6,"id":7,"method":"m"}"#.into(), json!(7), -32600),
        (r#"{"jsonrpc":"2.0","id":7,"method":1}"#.into(), json!(7), -32600),
        (r#"{"jsonrpc":"2.0","id":7,"method":"m","result":null}"#.into(), json!(7), -32600),
        (r#"{"jsonrpc":"2.0","id":7,"method":"m","params":[]}"#.into(), json!(7), -32600),
        (r#"{"jsonrpc":"2.0","id":7,"method":"m","params":{"_meta":1}}"#.into(), json!(7), -32600),
    ];
    for (line, id, code) in rows {
        let mut bench = Bench::new();
        bench.session.client_sent(format!("{line}\n").as_bytes());
        let [reply] = &bench.client_gets()[..] else { panic!("not one reply to {line}") };
        assert_eq!((&reply["id"], &reply["error"]["code"]), (&id, &json!(code)), "{line}");
        assert!(bench.daemon_gets().is_empty(), "{line}");
    }
}

#[test]
fn an_unreadable_answer_fails_the_question_and_no_request() {
    let mut bench = Bench::legacy();
    bench.daemon(request(json!(0), "elicitation/create", json!({})));
    let id = bench.client_gets()[0]["id"].take();
    let answer = format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":\"\\ud83\"}}\n");
    bench.session.client_sent(answer.as_bytes());

    assert!(bench.client_gets().is_empty());
    let told = bench.daemon_gets().remove(0);
    assert_eq!((&told["id"], &told["error"]["code"]), (&json!(0), &json!(-32700)));
}

#[test]
fn a_receipt_goes_back_only_once_the_whole_reply_has_left() {
    let mut bench = Bench::legacy();
    let id = bench.call(1);
    bench.answer(&id, with_receipt("r"));
    bench.session.written_to_client(bench.session.for_client().len() - 1);
    assert!(bench.daemon_gets().is_empty());

    bench.session.written_to_client(1);
    assert_eq!(bench.daemon_gets(), [delivered("r")]);
}

#[test]
fn a_cancelled_call_gets_no_reply_and_gives_no_receipt() {
    let mut bench = Bench::legacy();
    let id = bench.call(7);
    bench.client(cancel(json!("7")));
    assert!(bench.daemon_gets().is_empty(), "a string names another request");

    bench.client(cancel(json!(7)));
    assert_eq!(bench.daemon_gets()[0]["params"]["requestId"], id);
    bench.answer(&id, with_receipt("r"));
    assert!(bench.client_gets().is_empty());
    assert!(bench.daemon_gets().is_empty());
}

#[test]
fn cancelling_an_answered_call_does_nothing() {
    let mut bench = Bench::legacy();
    let id = bench.call(7);
    bench.answer(&id, json!({}));
    bench.client(cancel(json!(7)));
    assert!(bench.daemon_gets().is_empty());
}

#[test]
fn a_call_past_the_limit_is_refused_until_one_finishes() {
    let mut bench = Bench::legacy();
    let ids: Vec<_> = (0..CALLS_IN_FLIGHT as u64).map(|id| bench.call(id)).collect();
    bench.client(request(json!("extra"), "tools/call", json!({})));
    let error = &bench.client_gets()[0]["result"]["structuredContent"]["error"];
    assert_eq!((&error["code"], &error["outcome_unknown"]), (&json!("overloaded"), &json!(false)));
    assert!(bench.daemon_gets().is_empty());

    bench.answer(&ids[0], json!({}));
    bench.call(1000);
}

#[test]
fn a_client_that_stops_reading_is_no_longer_read() {
    let mut bench = Bench::legacy();
    let id = bench.call(1);
    bench.answer(&id, json!({"text": "x".repeat(2 << 20)}));
    assert!(!bench.session.listens_to_client() && !bench.session.listens_to_daemon());
    bench.client_gets();
    assert!(bench.session.listens_to_client() && bench.session.listens_to_daemon());
}

#[test]
fn the_exit_waits_only_for_open_requests() {
    let mut bench = Bench::legacy();
    assert_eq!(bench.session.exit_due(), Due::Never);
    bench.session.client_sent(request(json!(1), "tools/call", json!({})).to_string().as_bytes());
    bench.session.client_ended(bench.now);
    let id = bench.daemon_gets()[0]["id"].take();
    assert_eq!(bench.session.exit_due(), Due::At(bench.now + Duration::from_millis(500)));

    bench.answer(&id, json!({}));
    bench.client_gets();
    assert_eq!(bench.session.exit_due(), Due::Now);
}
