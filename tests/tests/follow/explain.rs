//! `roomd show -v` says what decided a job's state.

use roomd_tests::Cloud;
use roomd_tests::cloudroom::PERSONAL;

use crate::support::Follows;

#[test]
fn show_names_the_turn_and_the_event_that_ended_a_job() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (cloud.cloudroom.add_thread(PERSONAL), cloud.agent());
    let id = agent.tell(&thread, "work");
    agent.sees(&id, "completed");
    let events = thread.events();
    let end = events.iter().rfind(|event| event["type"] == "turn/completed").unwrap();
    let turn = end["scope"]["turnId"].as_str().unwrap();
    let step = format!("Its last turn, {turn}, ended as completed at seq {}.", end["seq"]);

    for id in [&id, &thread.id] {
        let explained = &cloud.world.roomd(&["show", "-v", "--json", id]).json()["explanation"];
        assert_eq!(explained["state"], "completed");
        assert!(
            explained["steps"].as_array().unwrap().contains(&step.clone().into()),
            "{explained}"
        );
        let shown = cloud.world.roomd(&["show", "-v", id]).ok();
        println!("{shown}");
        assert!(
            shown.contains("Why it is completed") && shown.contains("the same ending"),
            "{shown}"
        );
        assert!(!cloud.world.roomd(&["show", id]).ok().contains("Why it is"));
    }
}

#[test]
fn show_says_when_the_journal_overrides_the_events() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (cloud.cloudroom.add_thread(PERSONAL), cloud.agent());
    let id = agent.tell(&thread, "work");
    agent.sees(&id, "completed");
    let message_id = thread.instructions().pop().unwrap().message_id;
    thread.rewind(&message_id, "other work");

    roomd_tests::eventually("the rewind is read", || {
        let explained = &cloud.world.roomd(&["show", "-v", "--json", &id]).json()["explanation"];
        assert_eq!(explained["state"], "completed");
        explained["steps"].to_string().contains("That overrides the events")
    });
}
