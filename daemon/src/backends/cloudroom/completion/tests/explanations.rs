//! The steps name the events, flags and timers that decided a state.

use super::Scene;

#[test]
fn the_steps_name_what_decided_the_state() {
    let turn = || Scene::new("claude-code").message("a");
    let suite = || turn().task("suite").answer("Started.");
    let ended = || suite().end_task("suite", "completed");
    let cases = [
        (turn(), "Its own turn is a, as seq 3 shows.\nIts last turn, a, has not reported an end."),
        (turn().answer("Done."), "ended as completed at seq 5.\nNone of its work is open"),
        (turn().cloud("usageLimit", true), "The flag usageLimit is set."),
        (turn().cloud("reconnecting", true).unchanged_for(7), "sandbox is at 7 s of 60 s."),
        (turn().message("b"), "Turn b, from seq 5, is not part of this job."),
        (suite(), "Open work: no event shows that its background task suite has ended."),
        (suite().unchanged_for(900), "open work has run out, after 900 s."),
        (ended(), "Another turn is due: its background task has ended."),
        (ended().start("auto_1"), "Turn auto_1, from seq 8, continues it: its background task"),
        (turn().child("thr_c").answer("Started."), "Open work: its child thr_c is running."),
        (Scene::new("codex"), "No turn has taken its message, and it is not in the queue."),
    ];
    for (scene, part) in cases {
        let steps = scene.explain("a");
        assert!(steps.contains(part), "{part:?} is not in:\n{steps}");
    }
}
