//! The protocol of the `roomd` command, spoken by hand on the daemon's socket.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use roomd_proto::control::{Request, Response, Status};
use roomd_proto::event::{Event, RequestStage};
use roomd_proto::handshake::CONTROL_VERSION;
use roomd_proto::job::State;
use roomd_proto::limits::MAX_CRASHES;
use roomd_tests::cloud::{Cloud, new_request_id};
use roomd_tests::cloudroom::{PERSONAL, Turns};
use roomd_tests::{DEADLINE, World, eventually};
use serde_json::{Value, json};

use crate::{Visitor, hello, start_daemon};

struct Command(Visitor);

impl Command {
    fn connect(world: &World) -> Self {
        let mut visitor = Visitor::greeted_by(world);
        assert_eq!(visitor.greeting.control_version, CONTROL_VERSION);
        let mut hello = hello(world);
        hello["role"] = json!("terminal");
        visitor.prove(world);
        visitor.send(hello);
        assert_eq!(visitor.receive().unwrap()["welcome"], "ready");
        Self(visitor)
    }

    fn subscribe(world: &World) -> Self {
        let mut command = Self::connect(world);
        assert!(matches!(command.ask(json!(Request::Subscribe)), Response::Subscribed));
        command
    }

    fn ask(&mut self, request: Value) -> Response {
        self.0.send(request);
        self.next()
    }

    fn next(&mut self) -> Response {
        serde_json::from_value(self.0.receive().expect("the daemon stays connected")).unwrap()
    }

    fn next_event(&mut self) -> Event {
        match self.next() {
            Response::Event(event) => event,
            other => panic!("not an event: {other:?}"),
        }
    }

    fn next_state_of(&mut self, request_id: &str) -> State {
        loop {
            if let Event::Job(job) = self.next_event() {
                assert_eq!(job.request_id.as_deref(), Some(request_id));
                return job.state;
            }
        }
    }
}

#[test]
fn a_subscriber_gets_typed_events_and_one_that_hangs_up_disturbs_nobody() {
    let cloud = Cloud::new();
    let (world, thread) = (&cloud.world, cloud.cloudroom.add_thread(PERSONAL));
    let mut agent = cloud.agent();
    let mut subscriber = Command::subscribe(world);
    drop(Command::subscribe(world));

    let id = new_request_id();
    agent
        .call("thread_tell", json!({"thread_id": thread.id, "prompt": "Go", "request_id": id}))
        .ok();
    agent.call("thread_wait", json!({"ids": [id]})).ok();

    let (mut stages, mut thread_completed) = (Vec::new(), false);
    while !(thread_completed && stages.contains(&RequestStage::Done)) {
        match subscriber.next() {
            Response::Event(Event::Request(event)) => {
                assert_eq!((&event.request_id, &*event.tool), (&id, "thread_tell"));
                assert_eq!(event.target.as_ref(), Some(&thread.id));
                stages.push(event.stage);
            }
            Response::Event(Event::Thread(event)) => {
                assert_eq!(event.thread_id, thread.id);
                thread_completed = event.state == State::Completed;
            }
            Response::Event(_) => {}
            other => panic!("not an event: {other:?}"),
        }
    }
    assert_eq!(stages, [RequestStage::Sending, RequestStage::Done]);

    // A subscription does not keep the daemon from exiting.
    world.roomd(&["shutdown"]).ok();
    assert_eq!(world.daemon_pid(), None);
}

#[test]
fn a_job_is_announced_once_for_each_change_of_state_with_no_agent_connected() {
    let cloud = Cloud::new();
    let thread = cloud.cloudroom.add_thread(PERSONAL);
    cloud.cloudroom.set_turns(Turns::Hold);
    thread.send("busy");
    let mut agent = cloud.agent();
    let mut subscriber = Command::subscribe(&cloud.world);
    let id = new_request_id();
    agent
        .call("thread_tell", json!({"thread_id": thread.id, "prompt": "Go", "request_id": id}))
        .ok();
    drop(agent);
    assert_eq!(subscriber.next_state_of(&id), State::Queued);

    thread.finish();
    assert_eq!(subscriber.next_state_of(&id), State::Running);

    // Each of these makes the daemon read the thread, and none changes the job's state.
    for remark in ["one", "two", "three"] {
        thread.say(remark);
        let event = subscriber.next_event();
        assert!(!matches!(event, Event::Job(_)), "{event:?}");
    }
    thread.complete("Done");
    assert_eq!(subscriber.next_state_of(&id), State::Completed);
    // Whoever hears of an ending can read it.
    let request = cloud.world.get(&format!("/v1/requests/{id}")).json();
    assert_eq!(request["ending"], "completed", "{request}");
}

#[test]
#[ignore = "makes a thousand writes"]
fn a_subscriber_that_falls_behind_is_told_how_many_events_it_missed() {
    // More events than the daemon's backlog and the socket's buffer hold together.
    const WRITES: usize = 1000;
    let cloud = Cloud::new();
    let thread = cloud.cloudroom.add_thread(PERSONAL);
    let mut agent = cloud.agent();
    let mut subscriber = Command::subscribe(&cloud.world);
    let ids: Vec<String> = (0..WRITES).map(|_| new_request_id()).collect();
    for id in &ids {
        agent.call("thread_stop", json!({"thread_id": thread.id, "request_id": id})).ok();
    }

    let (mut received, mut missed) = (0, 0);
    loop {
        match subscriber.next() {
            Response::Lagged { missed: count } => missed += count as usize,
            Response::Event(Event::Request(event)) => {
                received += 1;
                if event.request_id == ids[WRITES - 1] && event.stage == RequestStage::Done {
                    break;
                }
            }
            _ => {}
        }
    }
    assert!(received < 2 * WRITES, "nothing was dropped");
    // Events about the thread are among those missed.
    assert!(received + missed >= 2 * WRITES, "{received} received, {missed} missed");
}

#[test]
fn an_unknown_request_gets_an_error_and_the_connection_goes_on() {
    let world = World::new();
    let pid = start_daemon(&world);
    let mut command = Command::connect(&world);

    let Response::Failed(failure) = command.ask(json!({"from_the_future": {}})) else { panic!() };
    assert_eq!((&*failure.code, failure.outcome_unknown), ("invalid_input", false));
    assert!(failure.fields["guidance"].as_str().unwrap().contains("roomd shutdown"));

    let Response::Done(done) = command.ask(json!(Request::Status)) else { panic!() };
    assert_eq!(serde_json::from_value::<Status>(done.data).unwrap().pid, pid);
}

/// Listens in place of the daemon, answers each request with `answer`, and hangs up. Returns the
/// count of requests.
fn fake_daemon(world: &World, control_version: u32, answer: &'static str) -> Arc<AtomicU32> {
    let listener = UnixListener::bind(world.paths().socket()).unwrap();
    let requests = Arc::new(AtomicU32::new(0));
    let counted = requests.clone();
    let serve = move |mut socket: UnixStream| {
        let mut lines = BufReader::new(socket.try_clone().ok()?).lines().map_while(Result::ok);
        lines.find(String::is_empty)?;
        let greeting = json!({
            "version": "0.1.0", "control_version": control_version, "pid": 7,
            "challenge": uuid::Uuid::new_v4(),
        });
        write!(socket, "HTTP/1.1 101 Switching Protocols\r\n\r\n{greeting}\n").ok()?;
        let _hello = lines.next()?;
        writeln!(socket, "{}", json!({"welcome": "ready"})).ok()?;
        let _request = lines.next()?;
        counted.fetch_add(1, Ordering::SeqCst);
        socket.write_all(answer.as_bytes()).ok()
    };
    std::thread::spawn(move || {
        for socket in listener.incoming().map_while(Result::ok) {
            serve(socket);
        }
    });
    requests
}

#[test]
fn a_command_sends_a_request_again_only_if_the_daemon_hung_up() {
    let cases = [
        (CONTROL_VERSION - 1, "", 0, "Run `roomd shutdown`, then repeat"),
        (CONTROL_VERSION, "{\"from_the_future\": 1}\n", 1, "cannot read the answer"),
        (CONTROL_VERSION, "{\"done\": {\"da", MAX_CRASHES, "keeps hanging up"),
        (CONTROL_VERSION + 1, "", MAX_CRASHES, "keeps hanging up"),
    ];
    for (version, answer, expected_requests, expected_message) in cases {
        let world = World::new();
        let requests = fake_daemon(&world, version, answer);
        let said = world.roomd(&["ls"]).failed();
        // Otherwise the world would look for a daemon to end.
        fs::remove_file(world.paths().socket()).unwrap();
        assert!(said.contains(expected_message), "{said}");
        assert_eq!(requests.load(Ordering::SeqCst), expected_requests, "{said}");
    }
}

#[test]
fn open_streams_and_subscriptions_do_not_use_up_the_limit_on_requests() {
    let world = World::new();
    start_daemon(&world);
    let open_stream = || {
        let mut socket = UnixStream::connect(world.paths().socket()).unwrap();
        socket.set_read_timeout(Some(DEADLINE)).unwrap();
        socket.write_all(b"GET /v1/stream HTTP/1.1\r\n\r\n").unwrap();
        let mut reader = BufReader::new(socket);
        (&mut reader).lines().map(Result::unwrap).find(|line| line == ": listening").unwrap();
        reader
    };
    let _open: Vec<_> = (0..40).map(|_| (open_stream(), Command::subscribe(&world))).collect();
    assert_eq!(world.get("/v1/requests").status, 200);
}

#[test]
fn a_refused_connection_is_logged_with_its_reason_and_without_any_setting() {
    let world = World::new();
    start_daemon(&world);
    let mut unchallenged = Visitor::greeted_by(&world);
    unchallenged.send(hello(&world));
    assert_eq!(unchallenged.receive().unwrap()["welcome"], "refused");
    world.set("ROOMD_TOOLSETS", "planted-value");
    assert_eq!(Visitor::proved_to(&world).1["welcome"], "refused");

    let log = || fs::read_to_string(world.paths().log()).unwrap();
    eventually("both refusals are logged", || {
        log().contains("challenge names was not created") && log().contains("settings is invalid")
    });
    assert!(!log().contains("planted-value"));
}
