use roomd_tests::{Cloud, new_request_id};
use serde_json::json;

use crate::{error, text, titled, with_input};

#[test]
fn call_runs_a_tool_with_arguments_from_the_line_or_standard_input() {
    let cloud = Cloud::new();
    let thread = titled(&cloud, "Notes");
    let arguments = json!({"thread_id": thread.id}).to_string();
    assert_eq!(
        crate::json(&cloud.world, &["call", "thread_get", &arguments])["state"],
        "completed"
    );
    assert!(
        with_input(&cloud.world, &["call", "thread_get", "-"], arguments).ok().contains(&thread.id)
    );
    assert!(cloud.world.roomd(&["call", "thread_list"]).ok().contains("Notes"));
}

#[test]
fn call_lists_what_an_agent_gets_and_an_agent_gets_nothing_that_is_for_the_person() {
    let cloud = Cloud::new();
    let tools = crate::json(&cloud.world, &["call"])["tools"].take();
    let names: Vec<String> =
        tools.as_array().unwrap().iter().map(|tool| text(&tool["name"])).collect();
    let mut agent = cloud.agent();
    // The terminal always has the toolset `files`.
    assert_eq!(names, [agent.tool_names(), vec!["thread_file".to_owned()]].concat());
    for tool in ["id_complete", "thread_card", "thread_transcript", "request_list", "request_show"]
    {
        assert_eq!(agent.call(tool, json!({})).rpc_error()["code"], -32602, "{tool}");
    }
}

#[test]
fn call_names_what_is_wrong() {
    let cloud = Cloud::new();
    for (arguments, field) in [
        (["call", "thread_lst", "{}"], "tool"),
        (["call", "thread_list", "[1]"], "arguments"),
        (["call", "thread_list", "{"], "arguments"),
        (["call", "thread_list", r#"{"limit": 0}"#], "limit"),
    ] {
        assert_eq!(error(&cloud.world, &arguments)["field"], field);
    }
}

#[test]
fn call_never_asks_for_consent_even_on_a_terminal() {
    let cloud = Cloud::new();
    cloud.world.set("ROOMD_CONFIRM_SPAWN", "*");
    let arguments = json!({"request_id": new_request_id(), "prompt": "Go"}).to_string();
    let mut terminal = cloud.world.roomd_on_terminal(&["call", "thread_spawn", &arguments]);
    terminal.type_text("y\n");
    let (status, shown) = terminal.finish();
    assert!(
        !status.success() && shown.contains("needs_confirmation") && !shown.contains("[y/N]"),
        "{shown}"
    );
    assert_eq!(cloud.cloudroom.count_writes(), 0);
}
