//! A world in which the real Pi is installed, and talks to a scripted model.

use std::path::PathBuf;
use std::{env, fs};

use serde_json::{Value, json};

use crate::model::{Model, Reply};
use crate::{Agent, World, eventually_some, new_request_id, programs, tools};

/// Dollars per million tokens, in or out.
pub const PRICE: f64 = 1000.0;

/// Gives a world the pinned Pi, with `lab/scripted` as its default model.
pub fn install(world: &World, model: &Model) {
    let pinned = tools::search_path();
    let path = [programs::directory().to_owned()].into_iter().chain(env::split_paths(&pinned));
    world.set("PATH", env::join_paths(path).expect("a PATH"));
    world.set("PI_OFFLINE", "1");
    // Node's compile cache, shared so that each test's Pi does not start cold.
    let cache = programs::directory().join("pi-tmp");
    fs::create_dir_all(&cache).expect("a writable target folder");
    world.set("NODE_COMPILE_CACHE", cache);
    world.set("TMPDIR", world.write("tmp/.keep", "").parent().expect("a parent"));

    let cost = json!({"input": PRICE, "output": PRICE, "cacheRead": 0, "cacheWrite": 0});
    let models = ["scripted", "scripted-pro", "thinker"].map(|id| json!({"id": id, "cost": cost}));
    let provider = json!({
        "baseUrl": format!("{}/v1", model.url()),
        "api": "openai-completions",
        "apiKey": "dummy-provider-key",
        "models": models,
    });
    world.write(".pi/agent/models.json", json!({"providers": {"lab": provider}}).to_string());
    configure(world, json!({}));
}

/// Writes Pi's settings: the usual ones, with these on top.
pub fn configure(world: &World, changes: Value) {
    let mut settings = json!({
        "defaultProvider": "lab",
        "defaultModel": "scripted",
        "retry": {"baseDelayMs": 10},
        "compaction": {"enabled": false},
    });
    for (name, value) in changes.as_object().expect("an object") {
        settings[name] = value.clone();
    }
    world.write(".pi/agent/settings.json", settings.to_string());
}

/// A world with the `tasks` toolset on, and a project to work in.
pub struct Lab {
    pub world: World,
    pub model: Model,
    pub project: PathBuf,
}

impl Lab {
    pub fn new() -> Self {
        let lab = Self::without_pi();
        install(&lab.world, &lab.model);
        lab
    }

    /// For what is decided before Pi starts.
    pub fn without_pi() -> Self {
        let world = World::new();
        world.set("ROOMD_TOOLSETS", "tasks");
        world.write("project/notes.txt", "the cat is grey\n");
        Self { project: world.home().join("project"), world, model: Model::start() }
    }

    /// The arguments of a dispatch whose model gives these replies.
    pub fn task(&self, replies: impl IntoIterator<Item = Reply>) -> Value {
        let prompt = format!("Do job {}.", new_request_id());
        self.model.play(&prompt, replies);
        json!({"prompt": prompt, "cwd": self.project})
    }

    /// Dispatches a task whose model gives these replies, and returns its last status.
    #[track_caller]
    pub fn run(&self, agent: &mut Agent, replies: impl IntoIterator<Item = Reply>) -> Value {
        let id = dispatch(agent, self.task(replies));
        await_end(agent, &id)
    }
}

impl Default for Lab {
    fn default() -> Self {
        Self::new()
    }
}

/// Returns the task's id.
#[track_caller]
pub fn dispatch(agent: &mut Agent, arguments: Value) -> String {
    let dispatched = agent.call("dispatch_task", arguments).ok();
    dispatched["taskId"].as_str().expect("a taskId").to_owned()
}

/// Returns the last status.
#[track_caller]
pub fn await_end(agent: &mut Agent, id: &str) -> Value {
    eventually_some("the task ends", || {
        let status = agent.call("get_status", json!({"taskId": id, "wait_ms": 30_000})).ok();
        (status["state"] != "starting" && status["state"] != "running").then_some(status)
    })
}
