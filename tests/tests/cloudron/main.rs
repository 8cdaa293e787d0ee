//! The `cloudron` toolset, through the built programs, against the simulated server.

mod apps;
mod backups;
mod bad_rows;
mod configure;
mod connection;
mod domains;
mod errors;
mod logs;
mod once;
mod secrets;
mod setup;
mod system;
mod users;

use roomd_tests::cloudron::Cloudron;
use roomd_tests::json::column;
use roomd_tests::json::merged;
use roomd_tests::{Agent, Reply, World};
use serde_json::{Value, json};

const WIKI: &str = "wiki.example.com";
const GIT: &str = "git.example.com";

/// Long enough for any task that is not held.
const WAIT_MS: u64 = 80_000;

/// A server, and a home whose agents are pointed at it.
fn setting(cloudron: Cloudron) -> (Cloudron, World) {
    let world = World::new();
    for (name, value) in cloudron.env() {
        world.set(name, value);
    }
    (cloudron, world)
}

/// The same with one agent, which has no forms.
fn start() -> (Cloudron, World, Agent) {
    let (cloudron, world) = setting(Cloudron::start());
    let agent = world.agent();
    (cloudron, world, agent)
}

fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

fn blog() -> Value {
    json!({"manifest": "io.example.blog", "location": "blog", "access": "everyone"})
}

/// The error of a call that must have failed with this code, and changed nothing.
#[track_caller]
fn refused(reply: Reply, code: &str) -> Value {
    let error = reply.error();
    assert_eq!(
        (&error["code"], &error["outcome_unknown"]),
        (&json!(code), &json!(false)),
        "{error:#}"
    );
    error
}

#[track_caller]
fn says(text: &Value, part: &str) {
    assert!(text.as_str().is_some_and(|text| text.contains(part)), "{text} lacks {part:?}");
}

/// Follows `next_offset` to the end, and checks the size of both forms on the way.
#[track_caller]
fn every_page(agent: &mut Agent, tool: &str, arguments: Value) -> Vec<Value> {
    let (mut pages, mut offset) = (Vec::new(), json!(0));
    while !offset.is_null() {
        let reply = agent.call(tool, merged(arguments.clone(), json!({"offset": offset})));
        let page = reply.ok();
        assert!(reply.text().len() < 10_000 && page.to_string().len() < 10_000, "{page}");
        offset = page["next_offset"].clone();
        assert!(offset.is_null() || reply.text().contains(&format!("offset {offset}")));
        pages.push(page);
    }
    pages
}

/// Calls a tool that must ask first, and agrees. Gives the question too.
#[track_caller]
fn agreeing(agent: &mut Agent, tool: &str, arguments: Value) -> (String, Reply) {
    let call = agent.start(tool, arguments);
    let form = agent.form(call);
    agent.accept(&form, json!({"confirm": true}));
    (form.message, agent.finish(call))
}
