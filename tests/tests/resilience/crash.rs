//! SIGKILL at every step of every kind of write.
//!
//! A write is first made undisturbed, to learn which requests it sends. It is then made again from
//! scratch for each of them, twice: the daemon dies before Cloudroom handles that request, and
//! after. A request that was held back is handled last of all, when the retry is long done.

use roomd_tests::cloudroom::{Fate, Fault, Route, Variant};
use roomd_tests::{Call, Reply, Transport};

use crate::*;

const TEXT: &str = "Add a test";

/// One write, ready to be made.
struct Scene {
    tool: &'static str,
    arguments: Value,
    /// How many times it has had its effect.
    effects: Box<dyn Fn(&Cloud) -> usize>,
    /// Whether Cloudroom lets roomd find out, wherever the crash falls.
    is_knowable: bool,
    /// What else a successful result has to say.
    check: fn(&Value),
}

/// The `nth` request on a route, from zero.
#[derive(Clone, Copy, Debug)]
struct Step {
    route: Route,
    nth: usize,
}

/// The requests at which the daemon dies.
#[derive(Clone, Copy, PartialEq)]
enum Steps {
    /// Those that change something. The reads before them are four times as many.
    Changes,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Moment {
    BeforeHandling,
    AfterHandling,
}

type Stage = fn(&Cloud, &mut Agent) -> Scene;

const BOTH: &[Transport] = &[Transport::Http, Transport::Cli];
const HTTP: &[Transport] = &[Transport::Http];

#[test]
fn spawn_makes_one_thread() {
    crash_at(Steps::Changes, BOTH, plain_spawn);
}

#[test]
fn spawn_with_registration_makes_one_project_and_one_thread() {
    crash_at(Steps::Changes, BOTH, spawn_with_registration);
}

#[test]
fn tell_runs_once() {
    crash_at(Steps::Changes, BOTH, plain_tell);
}

#[test]
fn tell_without_an_id_is_queued_once() {
    crash_at(Steps::Changes, BOTH, queued_tell_without_id);
}

#[test]
fn steer_joins_its_turn_once() {
    crash_at(Steps::Changes, BOTH, steer);
}

#[test]
fn compact_never_runs_twice() {
    crash_at(Steps::Changes, BOTH, compact);
}

#[test]
fn settings_change_is_made_once_and_reported() {
    crash_at(Steps::Changes, BOTH, settings_change);
}

#[test]
fn stop_is_never_sent_twice() {
    crash_at(Steps::Changes, BOTH, plain_stop);
}

#[test]
fn stop_that_clears_the_queue_leaves_none_of_it() {
    crash_at(Steps::Changes, HTTP, stop_clearing_the_queue);
}

#[test]
fn cancel_request_takes_only_its_own_message() {
    crash_at(Steps::Changes, HTTP, cancel_request);
}

#[test]
#[ignore = "takes a minute"]
fn every_write_survives_a_crash_at_any_of_its_requests() {
    crash_at(Steps::All, BOTH, plain_spawn);
    crash_at(Steps::All, BOTH, spawn_with_registration);
    crash_at(Steps::All, BOTH, plain_tell);
    crash_at(Steps::All, BOTH, queued_tell_without_id);
    crash_at(Steps::All, BOTH, steer);
    crash_at(Steps::All, BOTH, compact);
    crash_at(Steps::All, BOTH, settings_change);
    crash_at(Steps::All, BOTH, plain_stop);
    crash_at(Steps::All, HTTP, stop_clearing_the_queue);
    crash_at(Steps::All, HTTP, cancel_request);
}

fn plain_spawn(_: &Cloud, _: &mut Agent) -> Scene {
    Scene::saying(SPAWN, spawn(TEXT))
}

fn spawn_with_registration(_: &Cloud, _: &mut Agent) -> Scene {
    Scene {
        effects: Box::new(|cloud| {
            assert_eq!(cloud.cloudroom.projects().len(), 1);
            cloud.cloudroom.times_ran(TEXT)
        }),
        ..Scene::saying(SPAWN, with(spawn(TEXT), "github_repo", "acme/widgets"))
    }
}

fn plain_tell(cloud: &Cloud, _: &mut Agent) -> Scene {
    Scene { is_knowable: has_keys(cloud), ..Scene::saying(TELL, tell(&idle_thread(cloud), TEXT)) }
}

fn queued_tell_without_id(cloud: &Cloud, _: &mut Agent) -> Scene {
    let thread = busy_thread(cloud);
    Scene {
        is_knowable: has_keys(cloud),
        arguments: tell_without_id(&thread, TEXT),
        effects: Box::new(move |_| thread.waiting().len()),
        ..Scene::saying(TELL, Value::Null)
    }
}

fn steer(cloud: &Cloud, _: &mut Agent) -> Scene {
    Scene {
        is_knowable: cloud.is_http() && cloud.is_newer(),
        ..Scene::saying(TELL, with(tell(&busy_thread(cloud), TEXT), "mode", "steer"))
    }
}

fn compact(cloud: &Cloud, _: &mut Agent) -> Scene {
    Scene { is_knowable: false, ..Scene::saying(TELL, tell(&idle_thread(cloud), "/compact")) }
}

fn settings_change(cloud: &Cloud, _: &mut Agent) -> Scene {
    let thread = idle_thread(cloud);
    let scene = Scene::saying(TELL, with(tell(&thread, TEXT), "model", "model-b"));
    let effects = move |_: &Cloud| {
        let is_switch = |event: &&Value| event["data"]["operation"] == "harness_switch";
        assert_eq!(thread.events().iter().filter(is_switch).count(), 1);
        let told = &thread.instructions()[1..];
        assert!(told.iter().all(|message| message.execution.model == "model-b"));
        told.len()
    };
    Scene {
        is_knowable: has_keys(cloud),
        effects: Box::new(effects),
        check: |told| assert_eq!(told["native_session_may_have_changed"], true, "{told:#}"),
        ..scene
    }
}

fn plain_stop(cloud: &Cloud, _: &mut Agent) -> Scene {
    Scene {
        effects: Box::new(|cloud| cloud.cloudroom.stops().len()),
        is_knowable: false,
        ..Scene::saying(STOP, stop(&busy_thread(cloud)))
    }
}

fn stop_clearing_the_queue(cloud: &Cloud, _: &mut Agent) -> Scene {
    let thread = busy_thread(cloud);
    thread.send("First in the queue");
    thread.send("Second in the queue");
    Scene {
        arguments: with(stop(&thread), "clear_queue", true),
        effects: Box::new(move |cloud| {
            let stops = cloud.cloudroom.stops().len();
            assert!(stops <= 1, "it was stopped {stops} times");
            stops * usize::from(thread.waiting().is_empty())
        }),
        is_knowable: false,
        check: |stopped| assert_eq!(stopped["queued_messages_kept"], 0),
        ..Scene::saying(STOP, Value::Null)
    }
}

fn cancel_request(cloud: &Cloud, agent: &mut Agent) -> Scene {
    let thread = busy_thread(cloud);
    let told = agent.call(TELL, tell(&thread, TEXT)).ok();
    thread.send("Somebody else's");
    let is_cancelled = |fate: &Fate| *fate == Fate::Cancelled;
    Scene {
        arguments: with(stop(&thread), "cancel_request", told["request_id"].clone()),
        effects: Box::new(move |cloud| {
            assert_eq!(cloud.cloudroom.stops(), []);
            thread.instructions().iter().map(|sent| sent.fate).filter(is_cancelled).count()
        }),
        is_knowable: cloud.is_newer(),
        ..Scene::saying(STOP, Value::Null)
    }
}

fn has_keys(cloud: &Cloud) -> bool {
    cloud.is_http() || cloud.is_newer()
}

impl Scene {
    /// A write whose effect is that its prompt runs.
    fn saying(tool: &'static str, arguments: Value) -> Self {
        let prompt = arguments["prompt"].as_str().unwrap_or_default().to_owned();
        let effects = Box::new(move |cloud: &Cloud| cloud.cloudroom.times_ran(&prompt));
        Self { tool, arguments, effects, is_knowable: true, check: |_| {} }
    }
}

fn crash_at(which: Steps, transports: &[Transport], stage: Stage) {
    for &transport in transports {
        for variant in Variant::ALL {
            let fresh = || Take::new(Cloud::with(transport, variant), stage);
            let mut steps = fresh().steps();
            steps.retain(|step| which == Steps::All || Route::WRITES.contains(&step.route));
            for step in steps {
                for moment in [Moment::BeforeHandling, Moment::AfterHandling] {
                    println!("--- {transport:?}, {variant:?}: {step:?}, {moment:?}");
                    fresh().crash(step, moment);
                }
            }
        }
    }
}

/// One making of a write, in a world of its own.
struct Take {
    agent: Agent,
    scene: Scene,
    cloud: Cloud,
}

impl Take {
    fn new(cloud: Cloud, stage: Stage) -> Self {
        let mut agent = cloud.agent_allowing("acme/widgets");
        let scene = stage(&cloud, &mut agent);
        cloud.cloudroom.forget_requests();
        Self { agent, scene, cloud }
    }

    /// The requests of an undisturbed write, up to the last that changes something.
    fn steps(mut self) -> Vec<Step> {
        let call = self.start();
        self.agent.finish(call).ok();
        assert_eq!((self.scene.effects)(&self.cloud), 1);
        let requests = self.cloud.cloudroom.requests().into_iter();
        let routes: Vec<Route> =
            requests.filter(|sent| sent.admitted).map(|sent| sent.route).collect();
        let last = routes.iter().rposition(|route| Route::WRITES.contains(route)).unwrap();
        let step = |index: usize| {
            let route = routes[index];
            Step { route, nth: routes[..index].iter().filter(|other| **other == route).count() }
        };
        (0..=last).map(step).collect()
    }

    fn crash(mut self, step: Step, moment: Moment) {
        let gate = self.gate(step, moment);
        let call = self.start();
        if !self.reaches(&gate, call) {
            // Following a thread reads it a varying number of times.
            return assert!(!Route::WRITES.contains(&step.route), "the write was never sent");
        }
        self.cloud.world.kill_daemon();
        // A registration that may be under way is waited for, so that one cannot come last.
        let late = if step.route == Route::Register {
            drop(gate);
            None
        } else {
            Some(gate)
        };

        let reply = self.agent.finish(call);
        self.judge(&reply, step);
        if let Some(gate) = late {
            gate.let_through();
        }
        await_cli_runs(&self.cloud);
        self.judge(&reply, step);

        let answer = if reply.is_error() { reply.error() } else { reply.ok() };
        self.scene.arguments["request_id"] = answer["request_id"].clone();
        // If a background read met the gate, the reply came before the crash: wait for a new daemon.
        self.agent.tools();
        self.cloud.world.kill_daemon();
        let call = self.start();
        let repeated = self.agent.finish(call);
        self.judge(&repeated, step);
        assert!(reply.is_error() || repeated.ok()["replayed"] == true);
        await_free_locks(&self.cloud.world);
    }

    fn gate(&self, Step { route, nth }: Step, moment: Moment) -> Gate {
        let cloudroom = &self.cloud.cloudroom;
        (0..nth).for_each(|_| cloudroom.inject(route, Fault::Pass));
        match moment {
            Moment::BeforeHandling => cloudroom.hold_request(route),
            Moment::AfterHandling => cloudroom.hold_reply(route),
        }
    }

    fn start(&mut self) -> Call {
        self.agent.start(self.scene.tool, self.scene.arguments.clone())
    }

    /// False if the call is answered without meeting the gate.
    fn reaches(&mut self, gate: &Gate, call: Call) -> bool {
        eventually_some("the call reaches the gate or ends", || {
            let has_ended = |agent: &mut Agent| agent.try_finish(call, Default::default()).is_ok();
            if gate.was_reached() {
                Some(true)
            } else {
                has_ended(&mut self.agent).then_some(false)
            }
        })
    }

    fn judge(&self, reply: &Reply, step: Step) {
        let effects = (self.scene.effects)(&self.cloud);
        if !reply.is_error() {
            assert_eq!(effects, 1, "{:#}", reply.ok());
            return (self.scene.check)(&reply.ok());
        }
        // `room-cli` earns its token after roomd has handed it the write.
        let is_proof = matches!(step.route, Route::Challenge | Route::Prove | Route::Unknown);
        let may_have_been_sent = Route::WRITES.contains(&step.route) || is_proof;
        let error = reply.error();
        assert!(may_have_been_sent && !self.scene.is_knowable, "it could be known: {error:#}");
        assert_eq!(error["outcome_unknown"], true, "{error:#}");
        assert!(effects <= 1, "it took effect {effects} times");
    }
}
