//! The real Pi on the other side: as an agent that reaches Cloudroom through the built shim.

use roomd_tests::cloudroom::Turns;
use roomd_tests::model::{Conversation, Model, Reply};
use roomd_tests::{Cloud, Run, new_request_id, pi, programs, tools};
use serde_json::{Value, json};

/// Each call after the first uses the thread id that Pi passed on to the model.
fn script(conversation: &Conversation) -> Reply {
    let Some(spawned) = conversation.tool_results.first() else {
        let spawn = json!({"prompt": "Fix the build.", "request_id": new_request_id()});
        return Reply::call("mcp__roomd__thread_spawn", spawn);
    };
    let id = &serde_json::from_str::<Value>(spawned).unwrap_or_default()["thread_id"];
    match conversation.tool_results.len() {
        1 => Reply::call(
            "mcp__roomd__thread_tell",
            json!({"thread_id": id, "prompt": "--help; $(id)"}),
        ),
        2 => Reply::call("mcp__roomd__thread_get", json!({"thread_id": id})),
        3 => Reply::call("mcp__roomd__thread_stop", json!({"thread_id": id})),
        _ => Reply::say("All four went through."),
    }
}

#[test]
#[ignore = "needs Pi"]
fn pi_spawns_tells_reads_and_stops_a_thread() {
    let (cloud, model) = (Cloud::new(), Model::start());
    cloud.cloudroom.set_turns(Turns::Hold);
    pi::install(&cloud.world, &model);
    model.respond("Delegate it.", script);
    let pi =
        |arguments: &[&str]| Run::of(cloud.world.command(tools::program("pi")).args(arguments));

    let shim = programs::room_mcp().to_str().unwrap();
    pi(&["mcp", "add", "roomd", "--exposure", "direct", "--", shim]).ok();
    assert_eq!(pi(&["-p", "--no-session", "Delegate it."]).ok().trim(), "All four went through.");

    let told = model.requests().pop().unwrap().conversation.tool_results;
    let told: Vec<Value> = told.iter().map(|text| serde_json::from_str(text).unwrap()).collect();
    let [thread] = &cloud.cloudroom.threads()[..] else { panic!("expected one thread: {told:#?}") };
    assert!(told.iter().all(|result| result["thread_id"] == thread.id), "{told:#?}");
    assert!(told.iter().all(|result| result["error"].is_null()), "{told:#?}");
    assert_eq!(told[2]["queued_message_count"], 1);

    let texts = Vec::from_iter(thread.instructions().into_iter().map(|sent| sent.text));
    assert_eq!(texts, ["Fix the build.", "--help; $(id)"]);
    assert_eq!(cloud.cloudroom.stops().len(), 1);
    assert_eq!(thread.running_turn(), None);
}
