//! What holds for any bytes, cut anywhere, and for any order of events.

use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::super::frame::{Frame, Framer};
use super::*;

fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

/// Rich in what could mislead a scanner.
fn tricky_text() -> impl Strategy<Value = String> {
    let pieces =
        select(&["\"", "\\", "{", "}", "[", "]", ",", ":", " ", "\n", "é", "id", "\"id\":1"]);
    vec(pieces, 0..6).prop_map(|pieces| pieces.concat())
}

fn any_id() -> impl Strategy<Value = Value> {
    prop_oneof![any::<i64>().prop_map(Value::from), tricky_text().prop_map(Value::from)]
}

fn any_json() -> impl Strategy<Value = Value> {
    any_id().prop_recursive(4, 24, 4, |inner| {
        let key = prop_oneof![Just("id".to_owned()), tricky_text()];
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            vec((key, inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

#[derive(Clone, Debug)]
enum Event {
    Call,
    Cancel(Index),
    Answer(Index),
    Crash,
    Outage,
    Flush,
}

fn any_event() -> impl Strategy<Value = Event> {
    prop_oneof![
        4 => Just(Event::Call),
        1 => any::<Index>().prop_map(Event::Cancel),
        3 => any::<Index>().prop_map(Event::Answer),
        2 => Just(Event::Crash),
        1 => Just(Event::Outage),
        4 => Just(Event::Flush),
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn lines_are_the_same_however_the_bytes_arrive(
        lines in vec(vec(11u8.., 0..40), 1..8),
        step in 1usize..50,
    ) {
        let mut framer = Framer::new(20);
        let stream = lines.join(&b'\n');
        let mut frames: Vec<_> = stream.chunks(step).flat_map(|chunk| framer.feed(chunk)).collect();
        frames.push(framer.rest());
        prop_assert_eq!(frames.len(), lines.len());
        for (frame, line) in frames.into_iter().zip(lines) {
            match frame {
                Frame::Line(kept) => prop_assert!(kept == line && line.len() <= 20),
                Frame::TooLong(_) => prop_assert!(line.len() > 20),
            }
        }
    }

    #[test]
    fn the_id_of_an_overlong_line_is_found_wherever_it_is(
        (before, id, after) in (any_json(), any_id(), any_json()),
        step in 1usize..50,
    ) {
        let line = format!("{}\n", json!({"params": before, "id": id, "method": after}));
        let mut framer = Framer::new(10);
        let frames: Vec<_> = line.as_bytes().chunks(step).flat_map(|chunk| framer.feed(chunk)).collect();
        let [Frame::TooLong(outline)] = &frames[..] else { panic!("not one long line") };
        prop_assert_eq!(&outline.id, &Some(id.to_string()));
    }

    #[test]
    fn a_damaged_request_is_forwarded_or_refused_and_never_both(
        (id, value) in (any_id(), any_json()),
        damage in vec((any::<Index>(), 11u8..), 0..3),
    ) {
        let mut line = request(id, "m", json!({"a": value})).to_string().into_bytes();
        for (at, byte) in damage {
            *at.get_mut(&mut line) = byte;
        }
        let mut bench = Bench::new();
        bench.session.client_sent(&line);
        bench.session.client_ended(bench.now);
        prop_assert_eq!(bench.client_gets().len() + bench.daemon_gets().len(), 1);
    }

    #[test]
    fn every_call_gets_its_own_reply_once(events in vec(any_event(), 0..80)) {
        let mut bench = Bench::legacy();
        let (mut calls, mut awaited) = (0, BTreeSet::new());
        // The calls that the present daemon has, and those that any has had.
        let (mut held, mut seen) = (Vec::<Value>::new(), Vec::<Value>::new());
        for event in events.into_iter().chain([Event::Outage]) {
            match event {
                Event::Call => {
                    bench.client(request(json!(calls), "tools/call", json!({"number": calls})));
                    awaited.insert(calls);
                    calls += 1;
                }
                Event::Cancel(which) => {
                    let number = which.index(calls + 1);
                    bench.client(cancel(json!(number)));
                    awaited.remove(&number);
                }
                Event::Answer(_) if held.is_empty() => {}
                Event::Answer(which) => {
                    let call = held.remove(which.index(held.len()));
                    bench.answer(&call["id"], call["params"].clone());
                }
                Event::Flush => {
                    let sent = bench.daemon_gets().into_iter();
                    for call in sent.filter(|message| message["method"] == "tools/call") {
                        let tag_agrees = |earlier: &Value| {
                            (earlier["id"] == call["id"]) == (earlier["params"] == call["params"])
                        };
                        prop_assert!(seen.iter().all(tag_agrees));
                        seen.push(call.clone());
                        held.push(call);
                    }
                }
                Event::Crash => {
                    held.clear();
                    bench.restart(RELEASE);
                }
                Event::Outage => {
                    held.clear();
                    bench.session.disconnected(false, bench.now);
                    bench.session.unreachable("no", bench.now);
                    bench.session.connected(RELEASE, bench.now);
                }
            }
            for reply in bench.client_gets() {
                let number = reply["id"].as_u64().unwrap() as usize;
                prop_assert!(awaited.remove(&number));
                let left = seen.iter().any(|call| call["params"]["number"] == number);
                match reply["result"]["structuredContent"].get("error") {
                    Some(error) => prop_assert_eq!(&error["outcome_unknown"], left),
                    None => prop_assert_eq!(&reply["result"]["number"], number),
                }
            }
        }
        prop_assert!(awaited.is_empty());
    }
}
