//! Every tool that `calls` leaves out, through each interface, at the usual size and at ten times it.

use roomd_tests::cloudron::{Cloudron, DNS_TOKEN, State};
use roomd_tests::cloudroom::GitReads;
use roomd_tests::git::{REPO, Repository};
use roomd_tests::github::Github;
use roomd_tests::model::{Ending, Reply};
use roomd_tests::pi::{Lab, await_end, dispatch};
use roomd_tests::{Cloud, World, eventually, tools};
use serde_json::{Value, json};

use crate::checkout::{entries, files};
use crate::inputs::Inputs;
use crate::interface::{Caller, Interface};
use crate::measure::{Timing, sample, table};

const RUNS: usize = 100;
/// For a call that starts programs, or has to wait for the last one's task.
const SLOW_RUNS: usize = 15;

/// A tool and its timing, unless the interface cannot call it.
type Rows = Vec<(String, Option<Timing>)>;
type Group = fn(Interface, usize) -> Rows;

pub fn run() {
    table(&[&["Call", "Size"][..], &Interface::NAMES].concat());
    let groups: [(Group, Option<&str>); 4] =
        [(work, None), (issues, Some("gh")), (tasks, Some("pi")), (cloudron, None)];
    for (group, needs) in groups {
        if let Some(program) = needs.filter(|program| tools::find(program).is_none()) {
            println!("| Skipped: `bash .ci/tools` installs `{program}` |");
            continue;
        }
        let sizes = [1, 10].map(|size| (size, Interface::ALL.map(|way| group(way, size))));
        for (index, (tool, _)) in sizes[0].1[0].iter().enumerate() {
            for (size, columns) in &sizes {
                let cell = |rows: &Rows| rows[index].1.map_or("-".into(), |time| time.to_string());
                println!("| `{tool}` | {size}× | {} |", columns.each_ref().map(cell).join(" | "));
            }
        }
    }
}

fn named<const N: usize>(rows: [(&str, Option<Timing>); N]) -> Rows {
    rows.map(|(tool, timing)| (tool.to_owned(), timing)).into()
}

/// The usual size is 10 changed files of 200.
fn work(interface: Interface, size: usize) -> Rows {
    let (cloud, mut inputs) = (Cloud::new(), Inputs::new());
    let world = cloud.world.set("CLOUDROOM_GITHUB_REPO", REPO);
    let repo = Repository::new(world, &entries(&files(200 * size, &mut inputs)));
    let changed = files(10 * size, &mut inputs);
    cloud.cloudroom.add_origin(REPO, &repo.remote);
    let thread = cloud.cloudroom.add_thread(&cloud.cloudroom.add_project(REPO));
    let checkout = thread.checkout();
    checkout.apply(&entries(&changed));
    checkout.commit("Work");
    checkout.push();
    thread.set_git_reads(GitReads::Once);

    let mut caller = Caller::new(world, interface, &repo.clone);
    let mut call = |tool| caller.call(world, tool, json!({ "thread_id": thread.id }));
    let diff = sample(RUNS, || call("thread_diff"));
    let checkout = sample(SLOW_RUNS, || {
        let took = call("thread_checkout");
        repo.git(&["worktree", "remove", &format!("{}.{}", repo.clone.display(), thread.id)]);
        took
    });
    named([("thread_diff", Some(diff)), ("thread_checkout", Some(checkout))])
}

/// The usual size is a body of 1.5 kB.
fn issues(interface: Interface, size: usize) -> Rows {
    let (cloud, mut inputs) = (Cloud::new(), Inputs::new());
    let world = cloud.world.set("ROOMD_TOOLSETS", "issues").set("CLOUDROOM_GITHUB_REPO", REPO);
    let github = Github::start(world);
    github.add_repo(REPO, true);

    let mut caller = Caller::new(world, interface, world.home());
    let mut issue =
        || json!({ "repo": REPO, "title": "It is red", "body": inputs.text(1500 * size) });
    let draft = sample(RUNS, || caller.call(world, "issue_draft", issue()));
    let agreeing = caller.with_forms();
    let file = agreeing.map(|mut call| sample(SLOW_RUNS, || call("issue_file", issue(), "file")));
    named([("issue_draft", Some(draft)), ("issue_file", file)])
}

/// The usual size is a prompt of 1 kB and an answer of 4 kB.
fn tasks(interface: Interface, size: usize) -> Rows {
    let (lab, mut inputs) = (Lab::new(), Inputs::new());
    let mut caller = Caller::new(&lab.world, interface, &lab.project);
    let ended = dispatch(&mut caller.agent, lab.task([Reply::say(inputs.text(4000 * size))]));
    await_end(&mut caller.agent, &ended);
    let [status, result] = ["get_status", "get_result"]
        .map(|tool| sample(RUNS, || caller.call(&lab.world, tool, json!({ "taskId": ended }))));

    let mut cancels = Vec::new();
    let dispatched = sample(SLOW_RUNS, || {
        let prompt = inputs.text(1000 * size);
        lab.model.play(&prompt, [Reply::say("So far").ending(Ending::Stalled)]);
        let task = json!({ "prompt": prompt, "cwd": lab.project });
        let took = caller.call(&lab.world, "dispatch_task", task);
        let id = lab.world.get("/v1/tasks").json()["tasks"][0]["taskId"].take();
        cancels.push(caller.call(&lab.world, "cancel_task", json!({ "taskId": id })));
        took
    });
    named([
        ("dispatch_task", Some(dispatched)),
        ("get_status", Some(status)),
        ("get_result", Some(result)),
        ("cancel_task", Some(Timing::of(cancels))),
    ])
}

/// The usual size is 10 each of apps, domains, users, groups and backups, and 100 lines of log.
fn cloudron(interface: Interface, size: usize) -> Rows {
    let (server, world) = (Cloudron::start(), World::new());
    for (name, value) in server.env() {
        world.set(name, value);
    }
    world.set("ROOMD_CLOUDRON_RATE_LIMIT", "100000").set("ROOMD_CLOUDRON_DNS_MAIN", DNS_TOKEN);
    let app = server.app_id("wiki.example.com");
    let backup = server.with(|state| fill(state, &app, size));
    let kept = server.with(|state| (state.apps.len(), state.domains.len(), state.users.len()));

    let (mut caller, mut serial) = (Caller::new(&world, interface, world.home()), 0);
    let mut next = |tool: &str| {
        eventually("no task runs", || server.with(|state| state.is_idle()));
        server.with(|state| {
            state.apps.truncate(kept.0);
            state.domains.truncate(kept.1);
            state.users.truncate(kept.2);
        });
        serial += 1;
        arguments(tool, &app, &backup, serial, size)
    };
    let time_tool = |name: String| {
        let tool = name.trim_start_matches("cloudron_");
        let timing = match tool {
            "restore_backup" => caller
                .with_forms()
                .map(|mut call| sample(SLOW_RUNS, || call(&name, next(tool), "confirm"))),
            _ => Some(sample(2 * SLOW_RUNS, || caller.call(&world, &name, next(tool)))),
        };
        (name, timing)
    };
    world.agent().tool_names().into_iter().map(time_tool).collect()
}

/// Gives the id of one of the app's backups.
fn fill(state: &mut State, app: &str, size: usize) -> Value {
    let mut inputs = Inputs::new();
    for number in 0..10 * size {
        state.add_app(&format!("app{number}"), "example.com", "io.example.app");
        state.add_domain(&format!("domain{number}.example"));
        state.add_user(&format!("user{number}"));
        state.add_group(&format!("group{number}"));
        state.add_backup("box");
    }
    for source in [app, "box"] {
        (0..100 * size).for_each(|_| state.log(source, &inputs.text(80).replace('\n', " ")));
    }
    state.add_backup(app)["id"].clone()
}

/// `serial` makes each write differ from the last.
fn arguments(tool: &str, app: &str, backup: &Value, serial: usize, size: usize) -> Value {
    let (name, is_even) = (format!("new{serial}"), serial.is_multiple_of(2));
    match tool {
        "app_logs" => json!({ "app": app, "lines": 100 * size }),
        "service_logs" => json!({ "service": "box", "lines": 100 * size }),
        "install_app" => {
            json!({ "manifest": "io.example.blog", "location": name, "domain": "example.com", "access": "everyone" })
        }
        "configure_app" => json!({ "app": app, "label": name }),
        "restart_app" | "backup_app" => json!({ "app": app }),
        "restore_backup" => json!({ "app": app, "backup_id": backup }),
        "add_domain" => {
            json!({ "domain": name + ".example", "provider": "hetzner", "credential": "MAIN" })
        }
        "configure_domain" => json!({ "domain": "example.com", "wildcard": is_even }),
        "sync_dns" => json!({ "domain": "example.com" }),
        "create_user" => json!({ "email": name + "@example.com" }),
        "set_user_role" => {
            json!({ "user": "user0", "role": if is_even { "user" } else { "mailmanager" } })
        }
        "create_group" => json!({ "name": name }),
        _ => json!({}),
    }
}
