//! The `issues` toolset. Tests that reach GitHub run the real `gh` against a simulator.

mod draft;
mod file;
mod moved;
mod refusals;
mod retries;

use roomd_tests::github::Github;
use roomd_tests::json::with;
use roomd_tests::{Agent, Cloud, Form, Reply};
use serde_json::{Value, json};

const REPO: &str = "acme/widgets";
const TITLE: &str = "The build is red";
const BODY: &str = "It fails on main.\n\n- since Monday";

fn cloud() -> Cloud {
    let cloud = Cloud::new();
    cloud.world.set("ROOMD_TOOLSETS", "threads,follow,issues");
    cloud.world.set("CLOUDROOM_ALLOWED_GITHUB_REPOS", REPO);
    cloud
}

/// Work may be started on [`REPO`], to which the person can write.
fn cloud_and_github() -> (Cloud, Github) {
    let cloud = cloud();
    let github = Github::start(&cloud.world);
    github.add_repo(REPO, true);
    cloud.world.set("ROOMD_START_REPOS", "Acme/Widgets");
    (cloud, github)
}

fn issue() -> Value {
    json!({"repo": REPO, "title": TITLE, "body": BODY})
}

/// Calls `issue_file`, and ticks the boxes for filing and, if `start`, for starting.
fn file(agent: &mut Agent, arguments: Value, start: bool) -> (Form, Reply) {
    let call = agent.start("issue_file", arguments);
    let form = agent.form(call);
    agent.accept(&form, json!({"file": true, "start": start}));
    (form, agent.finish(call))
}
