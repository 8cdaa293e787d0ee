//! Scripts that were written for release 0.1.0 go on working. Each test looks at both releases in
//! the same way, and this build may add to what the old one gave, but not take from it.

use std::collections::BTreeSet;

use roomd_tests::cloudron::Cloudron;
use roomd_tests::cloudroom::Workspace;
use roomd_tests::git::Entry::File;
use roomd_tests::git::{REPO, Repository};
use roomd_tests::github::Github;
use roomd_tests::model::{self, Model};
use roomd_tests::pi;
use serde_json::Value;

use super::*;

const TOOLSETS: &str = "threads,follow,issues,tasks,cloudron";

/// Lines such as `thread_get /events/0/seq: number`.
type Facts = BTreeSet<String>;

/// What holds for the old programs and not for this build's.
fn lost_facts(observe: fn(&Cloud, &Path) -> Facts) -> Vec<String> {
    let [old, new] = [&old_folder(), programs::directory()].map(|folder| {
        let (cloud, cloudron) = (Cloud::new(), Cloudron::start());
        for (name, value) in cloudron.env() {
            cloud.world.set(name, value);
        }
        cloud.world.set("ROOMD_TOOLSETS", TOOLSETS).set("CLOUDROOM_ALLOWED_GITHUB_REPOS", REPO);
        observe(&cloud, folder)
    });
    println!("{} facts of the old release were compared", old.len());
    old.difference(&new).cloned().collect()
}

/// The path and type of every value but null. The items of a list share a path.
fn add_fields(facts: &mut Facts, path: &str, value: &Value) {
    let kind = match value {
        Value::Null => return,
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(items) => {
            items.iter().for_each(|item| add_fields(facts, &format!("{path}[]"), item));
            "list"
        }
        Value::Object(fields) => {
            fields.iter().for_each(|(name, it)| add_fields(facts, &format!("{path}.{name}"), it));
            "object"
        }
    };
    facts.insert(format!("{path}: {kind}"));
}

#[test]
#[ignore = "needs the programs of release 0.1.0"]
fn manual_every_old_tool_input_and_option_is_still_taken() {
    let lost = lost_facts(|cloud, folder| {
        let mut facts = Facts::new();
        for tool in cloud.world.launch().program(folder.join("room-mcp")).start().tools() {
            let (name, schema) = (tool["name"].as_str().unwrap(), &tool["inputSchema"]);
            facts.insert(name.to_owned());
            for (input, rule) in schema["properties"].as_object().into_iter().flatten() {
                facts.insert(format!("{name} {input}: {}", rule["type"]));
                let choices = rule["enum"].as_array().into_iter().flatten();
                facts.extend(choices.map(|choice| format!("{name} {input} takes {choice}")));
                if !schema["required"].as_array().is_some_and(|all| all.contains(&json!(input))) {
                    facts.insert(format!("{name} {input} is optional"));
                }
            }
        }
        let help = |words: &[&str]| {
            Run::of(cloud.world.command(folder.join("roomd")).arg("help").args(words)).ok()
        };
        let overview = help(&[]);
        let rows = overview.lines().take_while(|line| *line != "Options:");
        let rows = rows.filter_map(|line| line.strip_prefix("  "));
        let commands = rows.filter(|row| row.starts_with(char::is_lowercase));
        for command in commands.filter_map(|row| row.split(' ').next()) {
            let text = help(&[command]);
            let options = text.split([' ', ',', '\n']).filter(|word| word.starts_with('-'));
            facts.extend(options.map(|option| format!("roomd {command} {option}")));
        }
        assert!(facts.contains("roomd wait --any"), "{facts:#?}");
        facts
    });
    // Cloudroom never took this level. The changelog says what to use.
    let minimal = |tool| format!("{tool} reasoning_level takes \"minimal\"");
    assert_eq!(lost, ["thread_spawn", "thread_tell"].map(minimal));
}

#[test]
#[ignore = "needs the programs of release 0.1.0"]
fn manual_every_old_result_field_and_exit_status_is_still_given() {
    let lost = lost_facts(|cloud, folder| {
        let repo = Repository::new(&cloud.world, &[File("README.md", "Widgets\n")]);
        let (model, github) = (Model::start(), Github::start(&cloud.world));
        github.add_repo(REPO, true);
        pi::install(&cloud.world, &model);
        let launch = cloud.world.launch().program(folder.join("room-mcp"));
        let agent = launch.directory(&repo.clone).start();
        let mut session = Session { cloud, folder, agent, facts: Facts::new() };
        let (thread, request) = session.use_thread_tools(&repo);
        let task = session.use_optional_toolsets(&model, &repo);
        session.use_commands_and_routes(&thread, &request, &task);
        session.facts
    });
    // At the terminal, a wait now takes any number of ids.
    assert_eq!(lost, ["roomd call.tools[].input_schema.properties.ids.maxItems: number"]);
}

/// Someone who uses one release.
struct Session<'a> {
    cloud: &'a Cloud,
    folder: &'a Path,
    agent: Agent,
    facts: Facts,
}

impl Session<'_> {
    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let result = self.agent.call(tool, arguments).ok();
        add_fields(&mut self.facts, tool, &result);
        result
    }

    fn call_in_vain(&mut self, tool: &str, arguments: Value) {
        let error = self.agent.call(tool, arguments).error();
        add_fields(&mut self.facts, &format!("{tool} {}", error["code"]), &error);
    }

    /// Gives the ids of a finished thread and of its spawn.
    fn use_thread_tools(&mut self, repo: &Repository) -> (String, String) {
        let cloudroom = &self.cloud.cloudroom;
        cloudroom.set_turns(Turns::Hold);
        let request = new_request_id();
        let spawn = json!({"request_id": request, "prompt": "Fix it", "github_repo": REPO});
        let spawned = self.call("thread_spawn", spawn.clone());
        let thread = cloudroom.thread(spawned["thread_id"].as_str().unwrap());
        let on_thread = json!({"thread_id": thread.id});
        let commit = repo.push("room/fix", Some("main"), &[File("package.json", "{}\n")]);
        thread.set_workspace(Workspace::new("room/fix", &commit));
        thread.run_command("make", "Built", 0);
        self.call("thread_wait", json!({"ids": [request], "wait_ms": 0}));
        thread.complete("Fixed");
        self.call("thread_wait", json!({"ids": [request, new_request_id()]}));
        self.call("thread_spawn", spawn);
        for tool in ["thread_get", "thread_diff", "thread_checkout", "thread_checkout"] {
            self.call(tool, on_thread.clone());
        }
        self.call("thread_list", json!({}));

        let other = cloudroom.add_thread(PERSONAL);
        self.call("thread_tell", tell(&other, "First"));
        let queued = self.call("thread_tell", tell(&other, "Second"));
        self.call(
            "thread_stop",
            json!({"thread_id": other.id, "cancel_request": queued["request_id"]}),
        );
        self.call("thread_stop", json!({"thread_id": other.id, "clear_queue": true}));
        self.call("thread_wait", json!({"ids": [other.id, queued["request_id"]]}));

        self.call_in_vain("thread_get", json!({"thread_id": thread.id, "event_limit": 0}));
        self.call_in_vain("thread_diff", json!({"thread_id": other.id}));
        let spawn = |id: &str, repo| json!({"request_id": id, "prompt": "No", "github_repo": repo});
        self.call_in_vain("thread_spawn", spawn(&request, REPO));
        self.call_in_vain("thread_spawn", spawn(&new_request_id(), "acme/other"));
        (thread.id.clone(), request)
    }

    /// Gives the id of a finished task.
    fn use_optional_toolsets(&mut self, model: &Model, repo: &Repository) -> String {
        let issue = json!({"repo": REPO, "title": "Red build", "body": "It fails."});
        self.call("issue_draft", issue.clone());
        self.call_in_vain("issue_file", issue);
        for read in ["apps", "domains", "users", "groups", "services", "backups"] {
            self.call(&format!("cloudron_list_{read}"), json!({}));
        }
        self.call("cloudron_status", json!({}));
        self.call("cloudron_create_group", json!({"name": "editors", "users": ["owner"]}));
        self.call("cloudron_create_user", json!({"email": "new@example.com"}));

        let read = model::Reply::call("read", json!({"path": "README.md"}));
        model.play("Read it", [read, model::Reply::say("It says Widgets.")]);
        let task = self.call("dispatch_task", json!({"prompt": "Read it", "cwd": repo.clone}));
        let id = task["taskId"].as_str().unwrap();
        pi::await_end(&mut self.agent, id);
        for tool in ["get_status", "get_result", "cancel_task"] {
            self.call(tool, json!({"taskId": id}));
        }
        id.to_owned()
    }

    fn use_commands_and_routes(&mut self, thread: &str, request: &str, task: &str) {
        let (world, cloudroom) = (&self.cloud.world, &self.cloud.cloudroom);
        let [running, failed, asking] = [(); 3].map(|()| cloudroom.add_thread(PERSONAL));
        for thread in [&running, &failed, &asking] {
            thread.send("Work");
        }
        failed.fail("The build broke");
        asking.ask("approval");
        let fill = |line: &str| {
            let line =
                line.replace("THREAD", thread).replace("REQUEST", request).replace("TASK", task);
            let line = line.replace("RUNNING", &running.id).replace("FAILED", &failed.id);
            line.replace("ASKING", &asking.id)
        };
        for line in COMMANDS {
            let mut command = world.command(self.folder.join("roomd"));
            let run = Run::of(command.args(fill(line).split(' ')).arg("--json"));
            self.facts.insert(format!("roomd {line} exits {:?}", run.status.code()));
            let printed = serde_json::from_str(&run.stdout).unwrap_or_default();
            add_fields(&mut self.facts, &format!("roomd {line}"), &printed);
        }
        for route in ROUTES {
            let response = world.get(&fill(route));
            self.facts.insert(format!("GET {route} gives {}", response.status));
            add_fields(&mut self.facts, route, &response.json());
        }
    }
}

const COMMANDS: [&str; 26] = [
    "ls",
    "ls --state running",
    "ls --all Fix",
    "show THREAD",
    "show REQUEST",
    "show TASK",
    "logs THREAD",
    "logs TASK",
    "diff THREAD",
    "wait REQUEST TASK",
    "wait RUNNING --timeout 0",
    "wait RUNNING THREAD --any",
    "wait FAILED",
    "wait ASKING",
    "wait thr_nonesuch",
    "wait --nonesuch",
    "statusline",
    "spawn Go",
    "tell RUNNING More",
    "stop RUNNING --clear-queue",
    "requests",
    "requests REQUEST",
    "call",
    "call thread_list {}",
    "status",
    "doctor",
];

const ROUTES: [&str; 12] = [
    "/",
    "/v1/status",
    "/v1/clients",
    "/v1/locks",
    "/v1/requests",
    "/v1/requests/REQUEST",
    "/v1/requests?limit=0",
    "/v1/threads?state=needs_input",
    "/v1/threads/THREAD",
    "/v1/threads/THREAD/events",
    "/v1/tasks",
    "/v1/nonesuch",
];
