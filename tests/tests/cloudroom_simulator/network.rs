//! Tokens, restarts, faults and the WebSocket.

use std::net::TcpStream;
use std::thread::scope;

use minreq::Method;
use roomd_tests::cloudroom::*;
use roomd_tests::{DEADLINE, eventually};
use serde_json::{Value, json};
use tungstenite::client::IntoClientRequest;
use tungstenite::{Message, WebSocket};

use crate::{Api, message, refusal};

fn connect(api: &Api) -> WebSocket<TcpStream> {
    let address = api.cloudroom.url().replace("http://", "");
    let mut request = format!("ws://{address}/ws").into_client_request().unwrap();
    request.headers_mut().insert("x-cloudroom-caller", api.token.parse().unwrap());
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(DEADLINE)).unwrap();
    tungstenite::client(request, stream).unwrap().0
}

/// A socket whose subscription to this thread has taken effect.
pub fn subscribe(api: &Api, thread_id: &str) -> WebSocket<TcpStream> {
    let mut socket = connect(api);
    let target = json!({"kind": "thread-detail", "threadId": thread_id});
    let opening = [json!({"type": "ping"}), json!({"type": "subscribe", "target": target})];
    assert_eq!(exchange(&mut socket, &opening), json!({"type": "pong"}));
    eventually("it is subscribed", || api.cloudroom.watcher_count(thread_id) > 0);
    socket
}

fn exchange(socket: &mut WebSocket<TcpStream>, frames: &[Value]) -> Value {
    frames.iter().for_each(|frame| socket.send(Message::text(frame.to_string())).unwrap());
    match socket.read().unwrap() {
        Message::Close(frame) => u16::from(frame.unwrap().code).into(),
        frame => serde_json::from_str(frame.to_text().unwrap()).unwrap(),
    }
}

#[test]
fn a_restart_voids_tokens_and_keeps_threads() {
    let mut api = Api::new(Variant::Newer);
    let thread = api.cloudroom.add_thread(PERSONAL);
    api.cloudroom.down();
    assert_eq!(api.call(Method::Get, "/projects", None), None);
    api.cloudroom.up();
    assert_eq!(refusal(api.get("/projects")), "401 caller_proof_required");
    assert_eq!(api.get(&format!("/threads/{}", thread.id)).0, 200);
    api.prove();
    assert_eq!(api.get("/projects").0, 200);
}

#[test]
fn a_claim_without_its_file_earns_no_token() {
    let api = Api::new(Variant::Newer);
    let (_, challenge) = api.post("/caller-proofs", json!({}));
    let path = format!("/caller-proofs/{}", challenge["id"].as_str().unwrap());
    let answer = api.post(&path, json!({"claim": challenge["claim"]}));
    assert_eq!(refusal(answer), "403 caller_proof_failed");
}

#[test]
fn faults_differ_in_whether_the_request_was_handled() {
    let api = Api::new(Variant::Newer);
    let path = format!("/threads/{}/send", api.cloudroom.add_thread(PERSONAL).id);
    for (key, fault, status, runs) in [
        ("a", Fault::DropRequest, None, 0),
        ("b", Fault::DropReply, None, 1),
        ("c", Fault::FailBefore(503, "x"), Some(503), 0),
        ("d", Fault::FailAfter(503, "x"), Some(503), 1),
    ] {
        api.cloudroom.inject(Route::Send, fault);
        let answer = api.call(Method::Post, &path, Some(message("auto", key, key)));
        assert_eq!((answer.map(|answer| answer.0), api.cloudroom.times_ran(key)), (status, runs));
    }
}

#[test]
fn a_held_request_is_handled_on_release() {
    let api = Api::new(Variant::Newer);
    let thread = api.cloudroom.add_thread(PERSONAL);
    let gate = api.cloudroom.hold_request(Route::Send);
    scope(|scope| {
        scope.spawn(|| api.send(&thread.id, "auto", "k", "Held"));
        gate.wait_for_request();
        assert_eq!(api.cloudroom.times_ran("Held"), 0);
        gate.release();
    });
    assert_eq!(api.cloudroom.times_ran("Held"), 1);
}

#[test]
fn subscribers_get_notices_until_the_server_goes_down() {
    let api = Api::new(Variant::Newer);
    let thread = api.cloudroom.add_thread(PERSONAL);
    let mut socket = subscribe(&api, &thread.id);
    thread.emit("provider/warning", json!({}));
    assert_eq!(exchange(&mut socket, &[])["changes"], json!(["events-appended"]));
    api.cloudroom.down();
    assert_eq!(exchange(&mut socket, &[]), 1001);
}

#[test]
fn an_extra_key_in_a_target_closes_the_socket() {
    let api = Api::new(Variant::Newer);
    let target = json!({"kind": "thread-list", "extra": 1});
    assert_eq!(
        exchange(&mut connect(&api), &[json!({"type": "subscribe", "target": target})]),
        1008
    );
    eventually("the socket is forgotten", || api.cloudroom.socket_count() == 0);
}

#[test]
fn a_socket_that_loses_notices_still_answers_pings() {
    let api = Api::new(Variant::Newer);
    let thread = api.cloudroom.add_thread(PERSONAL);
    let mut socket = connect(&api);
    let target = json!({"kind": "thread-detail", "threadId": thread.id});
    exchange(
        &mut socket,
        &[json!({"type": "subscribe", "target": target}), json!({"type": "ping"})],
    );

    api.cloudroom.drop_notices();
    thread.emit("provider/warning", json!({}));
    assert_eq!(exchange(&mut socket, &[json!({"type": "ping"})]), json!({"type": "pong"}));
    assert_eq!(api.cloudroom.notices_dropped(), 1);
}

#[test]
fn a_bad_row_spoils_only_the_pages_that_hold_it() {
    let api = Api::new(Variant::Newer);
    let thread = api.cloudroom.add_thread(PERSONAL);
    let page = |query: &str| api.get(&format!("/threads/{}/events?{query}", thread.id));
    api.cloudroom.damage_events(&["client/turn/requested"], Defect::WrongType("createdAt"));
    api.cloudroom.damage_events(&["turn/completed"], Defect::ServerError);
    assert_eq!(refusal(page("")), "500 internal_error");
    let (_, rows) = page("limit=2");
    assert!(rows[0]["createdAt"] == true && rows[1]["createdAt"].is_u64(), "{rows}");
}
