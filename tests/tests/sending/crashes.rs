//! The daemon is killed before and after each upload and send. The shim then repeats the call.

use roomd_tests::cloudroom::{Fault, Route};
use serde_json::json;

use crate::{Scene, contents, to};

#[test]
fn a_spawn_is_delivered_once_and_whole_wherever_the_daemon_dies() {
    kill_at_each_step("thread_spawn", Route::Spawn);
}

#[test]
fn a_tell_is_delivered_once_and_whole_wherever_the_daemon_dies() {
    kill_at_each_step("thread_tell", Route::Send);
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Moment {
    /// The request is on its way, and Cloudroom handles it only after the retry.
    Before,
    /// Cloudroom has handled the request, and the answer is lost.
    After,
}

fn kill_at_each_step(tool: &str, send: Route) {
    // Each is a route, and how many requests to it come first.
    for (route, passed) in [(Route::Upload, 0), (Route::Upload, 1), (Route::Upload, 2), (send, 0)] {
        for moment in [Moment::Before, Moment::After] {
            println!("--- {moment:?} {route:?} {passed}");
            kill_once(tool, route, passed, moment);
        }
    }
}

fn kill_once(tool: &str, route: Route, passed: usize, moment: Moment) {
    let scene = Scene::new();
    let (cloudroom, mut agent) = (&scene.cloud.cloudroom, scene.sender());
    scene.write("one", "1");
    scene.write("two", "2");
    let mut arguments = json!({"prompt": "Look", "files": ["one", "two"], "local_changes": true});
    if tool == "thread_tell" {
        arguments = to(&scene.idle_thread(), arguments);
    }
    for _ in 0..passed {
        cloudroom.inject(route, Fault::Pass);
    }
    let gate = match moment {
        Moment::Before => cloudroom.hold_request(route),
        Moment::After => cloudroom.hold_reply(route),
    };
    let call = agent.start(tool, arguments);
    gate.wait_for_request();
    scene.cloud.world.kill_daemon();
    let result = agent.finish(call).ok();
    gate.let_through();

    let thread = scene.finished(&result);
    let [told] = &scene.delivered("Look")[..] else { panic!("not delivered exactly once") };
    assert_eq!(contents(told)[..2], [b"1", b"2"]);
    assert_eq!(thread.checkout().tree(), scene.tree());
    // Only the upload whose answer was lost is made twice.
    assert_eq!(cloudroom.uploads().len(), 3 + usize::from(route == Route::Upload));
}
