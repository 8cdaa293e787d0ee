//! What the default tools cost a model before it has called any.

use roomd_tests::{Agent, Era, World};
use serde_json::json;

const TOOLS_BYTES: usize = 10_000;
const INSTRUCTIONS_BYTES: usize = 800;

fn agent(world: &World, era: Era, allowed: &str) -> Agent {
    let launch = world.launch().era(era).env("CLOUDROOM_GITHUB_REPO", "acme/widgets");
    let launch = launch.env("CLOUDROOM_DEFAULT_BASE_BRANCH", "develop");
    launch.env("CLOUDROOM_ALLOWED_GITHUB_REPOS", allowed).spawn()
}

fn instructions(mut agent: Agent) -> String {
    let text = agent.handshake().result()["instructions"].as_str().unwrap().to_owned();
    println!("{} bytes: {text}", text.len());
    assert!(text.len() < INSTRUCTIONS_BYTES);
    text
}

#[test]
fn the_default_tool_list_is_under_10_kb() {
    let world = World::new();
    for era in Era::BOTH {
        let mut agent = agent(&world, era, "acme/docs,acme/gadgets");
        agent.handshake();
        let reply = agent.request("tools/list", json!({}));
        assert_eq!(reply.result()["tools"].as_array().unwrap().len(), 11);
        let bytes = reply.message.to_string().len();
        println!("{bytes} bytes in the {era:?} era");
        assert!(bytes < TOOLS_BYTES);
    }
}

#[test]
fn the_instructions_name_a_short_allowlist_in_under_800_bytes() {
    let world = World::new();
    for era in Era::BOTH {
        let text = instructions(agent(&world, era, "acme/docs,acme/gadgets"));
        assert!(text.contains("Allowed: Personal, acme/docs, acme/gadgets, acme/widgets."));
    }
}

#[test]
fn the_instructions_sum_up_a_long_allowlist_in_under_800_bytes() {
    let world = World::new();
    for name in ["service".to_owned(), "x".repeat(90)] {
        let repos: Vec<String> = (0..500).map(|number| format!("acme/{name}-{number}")).collect();
        let text = instructions(agent(&world, Era::Legacy, &repos.join(",")));
        let named = text.matches(&format!("acme/{name}-")).count();
        // The default repository is on the list too.
        let rest = repos.len() + 1 - text.matches(", acme/").count();
        assert!(named > 0 && text.contains("Spawn defaults: acme/widgets"));
        assert!(text.contains(&format!(" and {rest} more repositories.")));
    }
}
