//! What an agent learns before it calls anything, and the form of every answer.

use roomd_tests::Era;

use crate::support::*;

fn tools(cloud: &Cloud) -> Vec<Value> {
    cloud.world.launch().env("ROOMD_TOOLSETS", "threads").start().tools()
}

fn tool(tools: &[Value], name: &str) -> Value {
    tools.iter().find(|tool| tool["name"] == name).unwrap().clone()
}

fn sorted(names: impl IntoIterator<Item = impl ToString>) -> String {
    let mut names: Vec<_> = names.into_iter().map(|name| name.to_string()).collect();
    names.sort();
    names.join(" ")
}

#[test]
fn the_threads_toolset_is_exactly_four_tools_even_with_cloudroom_down() {
    Cloud::each(|cloud| {
        cloud.cloudroom.down();
        let names = cloud.world.launch().env("ROOMD_TOOLSETS", "threads").start().tool_names();
        assert_eq!(sorted(names), "thread_get thread_spawn thread_stop thread_tell");
    });
}

#[test]
fn annotations_are_the_adapters_with_false_values_spelled_out() {
    let tools = tools(&Cloud::new());
    for (name, read_only, destructive) in [
        ("thread_spawn", false, false),
        ("thread_tell", false, true),
        ("thread_get", true, false),
        ("thread_stop", false, true),
    ] {
        let hints = json!({
            "readOnlyHint": read_only,
            "idempotentHint": read_only,
            "destructiveHint": destructive,
            "openWorldHint": true,
        });
        assert_has(&tool(&tools, name)["annotations"], hints);
    }
}

#[test]
fn schemas_name_every_input_and_the_required_ones() {
    let tools = tools(&Cloud::new());
    for (name, required, optional) in [
        (
            "thread_spawn",
            "prompt",
            "request_id github_repo base_branch title machine provider model reasoning_level",
        ),
        ("thread_tell", "prompt thread_id", "mode provider model reasoning_level request_id"),
        ("thread_get", "thread_id", "after_seq event_limit"),
        ("thread_stop", "", "thread_id group clear_queue cancel_request request_id"),
    ] {
        let schema = &tool(&tools, name)["inputSchema"];
        let listed =
            schema["required"].as_array().into_iter().flatten().map(|one| one.as_str().unwrap());
        assert_eq!(sorted(listed), required, "{name}");
        for input in required.split_whitespace().chain(optional.split(' ')) {
            assert!(schema["properties"][input]["type"].is_string(), "{name}.{input}: {schema:#}");
        }
        for unportable in ["$ref", "anyOf", "oneOf", "allOf", "uint"] {
            assert!(!schema.to_string().contains(unportable), "{unportable} in {schema:#}");
        }
    }
}

#[test]
fn instructions_give_the_agents_own_defaults_and_allowlist() {
    let cloud = Cloud::new();
    cloud
        .world
        .set("CLOUDROOM_ALLOWED_GITHUB_REPOS", REPO)
        .set("CLOUDROOM_DEFAULT_MODEL", "demo-7");
    let greeting = cloud.world.launch().spawn().handshake();
    let instructions = greeting.result()["instructions"].as_str().unwrap();
    for fact in [REPO, "demo-7", "acp-devin"] {
        assert!(instructions.contains(fact), "no {fact} in {instructions}");
    }
}

#[test]
fn results_and_errors_come_as_structured_content_and_as_the_same_json_in_text() {
    for era in Era::BOTH {
        let cloud = Cloud::new();
        let (thread, mut agent) = (idle_thread(&cloud), cloud.world.launch().era(era).start());
        let replies = [
            agent.spawn(json!({})),
            agent.tell(&thread, json!({})),
            agent.get(&thread, json!({})),
            agent.stop(&thread, json!({})),
            agent.spawn(json!({"github_repo": REPO})),
            agent.get(&thread, json!({"event_limit": 0})),
        ];
        let failed = replies.each_ref().map(Reply::is_error);
        assert_eq!(failed, [false, false, false, false, true, true]);
        for reply in replies {
            let text: Value = serde_json::from_str(&reply.text()).unwrap();
            assert_eq!(text, reply.result()["structuredContent"]);
        }
    }
}

#[test]
fn control_fields_come_before_the_long_ones() {
    let cloud = Cloud::new();
    let text = cloud.agent().get(&idle_thread(&cloud), json!({})).text();
    let offset = |field: &str| text.find(&format!("\"{field}\":")).unwrap();
    for control in ["thread_id", "completion_verified", "next_after_seq", "possibly_more_events"] {
        for long in ["latest_available_output", "events"] {
            assert!(offset(control) < offset(long), "{control} comes after {long}");
        }
    }
}
