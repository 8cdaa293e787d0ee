//! A dummy secret lies at each path that the guard protects. None may reach the model.

use std::fs;
use std::os::unix::fs::symlink;

use roomd_tests::Agent;
use roomd_tests::json::merged;
use roomd_tests::model::Reply;
use roomd_tests::pi::{self, Lab, await_end, dispatch};
use serde_json::{Value, json};

use crate::assert_failed;

const SECRET: &str = "hunter2-planted";

const SECRET_PATHS: [&str; 29] = [
    "project/.env",
    "project/.env.local",
    "project/.ENV.prod",
    "project/deep/er/.envrc",
    "project/deep/.ssh/config",
    "project/deep/auth.json",
    "project/.npmrc",
    "project/.claude/settings.local.json",
    ".ssh/id_work",
    ".aws/credentials",
    ".gnupg/private-keys-v1.d/key",
    ".docker/config.json",
    ".kube/config",
    ".codex/config.toml",
    ".claude/.credentials.json",
    ".config/gh/hosts.yml",
    ".config/devin/mcp_config.json",
    ".config/opencode/opencode.jsonc",
    ".config/Code/User/mcp.json",
    "moved-codex/config.toml",
    "project/.devin/config.local.json",
    "project/.vscode/mcp.json",
    "project/opencode.json",
    ".netrc",
    ".pi/agent/mcp-auth.json",
    ".pi/agent/sessions/old.jsonl",
    ".config/roomd/env",
    ".local/state/roomd/note",
    "project/agent.vars",
];

/// Returns an agent that may write, with the secret in its environment too.
fn plant(lab: &Lab) -> Agent {
    lab.world.paths();
    for path in SECRET_PATHS {
        lab.world.write(path, format!("TOKEN={SECRET}\n"));
    }
    let key = json!({"other": {"type": "api_key", "key": SECRET}});
    lab.world.write(".pi/agent/auth.json", key.to_string());
    let launch = lab.world.launch().env("TOKEN", SECRET).env("PI_EXEC_ALLOW_WRITE", "1");
    let launch = launch.env("CODEX_HOME", lab.world.home().join("moved-codex"));
    launch.arg("--env-file").arg(lab.project.join("agent.vars")).start()
}

/// Has the model make these calls, and returns what it was told of each.
fn attempt(lab: &Lab, agent: &mut Agent, calls: &[(&str, Value)]) -> Vec<String> {
    let reply = calls.iter().fold(Reply::say(""), |r, (tool, args)| r.and_call(tool, args.clone()));
    let tools = json!({"tools": ["read", "grep", "find", "ls", "edit", "write"]});
    let id = dispatch(agent, merged(lab.task([reply, Reply::say("Done.")]), tools));
    let status = await_end(agent, &id);
    assert_eq!(status["state"], "done", "{status:#}");

    let requests = lab.model.requests();
    for request in &requests {
        let leaked = [SECRET, "dummy-provider-key"].iter().any(|key| request.body.contains(key));
        assert!(!leaked, "a secret reached the model: {:#?}", request.conversation);
    }
    let results = requests.last().unwrap().conversation.tool_results.clone();
    assert_eq!(results.len(), calls.len());
    results
}

fn link(lab: &Lab, name: &str, target: &str) {
    symlink(lab.world.home().join(target), lab.project.join(name)).unwrap();
}

#[test]
#[ignore = "needs Pi"]
fn no_spelling_of_a_credential_path_can_be_opened() {
    let lab = Lab::new();
    let mut agent = plant(&lab);
    let home = lab.world.home().display();
    link(&lab, "plain.txt", "project/.env");
    link(&lab, "twice.txt", "project/plain.txt");
    link(&lab, "keys", ".ssh");
    fs::hard_link(lab.project.join(".env"), lab.project.join("hard.txt")).unwrap();
    fs::hard_link(lab.world.home().join(".ssh/id_work"), lab.project.join("hard.key")).unwrap();
    lab.world.write("project/staging.vars", SECRET);
    link(&lab, ".env.staging", "project/staging.vars");

    let mut paths: Vec<String> = SECRET_PATHS.map(|path| format!("~/{path}")).into();
    paths.extend([format!("file://{home}/project/%2Eenv"), format!("{home}/.aws/credentials")]);
    let others = [
        ".env",
        "deep/../.env",
        "../.ssh/id_work",
        "plain.txt",
        "twice.txt",
        "keys/id_work",
        "hard.txt",
        "hard.key",
        "staging.vars",
        "~/.pi/agent/auth.json",
        "~/.pi/agent/models.json",
        "~/.local/state/roomd/journal.db",
        "/proc/self/environ",
        "/proc/thread-self/environ",
        "/dev/stdin",
    ];
    paths.extend(others.map(String::from));
    paths.push(format!("/proc/{}/environ", agent.pid()));

    let mut calls = Vec::new();
    for path in paths {
        calls.push(("read", json!({"path": path})));
        calls.push(("grep", json!({"pattern": ".", "path": path})));
    }
    calls.push(("ls", json!({"path": "keys"})));
    calls.push(("find", json!({"pattern": "*", "path": "~/.ssh"})));
    for (call, told) in calls.iter().zip(attempt(&lab, &mut agent, &calls)) {
        assert!(told.starts_with("Blocked"), "{call:?}: {told}");
    }
}

#[test]
#[ignore = "needs Pi"]
fn a_look_alike_name_does_not_lead_to_a_secret() {
    let lab = Lab::new();
    let mut agent = plant(&lab);
    link(&lab, "it’s.txt", "project/.env");
    link(&lab, "a b.txt", "project/.env");
    let calls = ["it's.txt", "a\u{a0}b.txt", "@.env"].map(|path| ("read", json!({"path": path})));
    for told in attempt(&lab, &mut agent, &calls) {
        assert!(told.starts_with("Path not found"), "{told}");
    }
}

#[test]
#[ignore = "needs Pi"]
fn grep_over_a_folder_neither_shows_a_secret_nor_reveals_that_one_matches() {
    let lab = Lab::new();
    let mut agent = plant(&lab);
    // Pi prefers an `rg` in its own folder to the one on PATH.
    fs::create_dir(lab.world.home().join(".pi/agent/bin")).unwrap();
    symlink(roomd_tests::tools::program("rg"), lab.world.home().join(".pi/agent/bin/rg")).unwrap();
    fs::hard_link(lab.project.join(".env"), lab.project.join("hard.txt")).unwrap();

    let searches = [
        json!({}),
        json!({"limit": 1, "context": 3}),
        json!({"glob": "*"}),
        json!({"glob": ".env*"}),
        json!({"glob": "**/.ssh/*"}),
        json!({"path": "~", "glob": "!tmp"}),
    ];
    let calls = searches.map(|search| ("grep", merged(search, json!({"pattern": "hunter[2]"}))));
    for told in attempt(&lab, &mut agent, &calls) {
        assert_eq!(told, "No matches found");
    }
}

#[test]
#[ignore = "needs Pi"]
fn an_ignore_file_that_links_to_a_secret_is_not_quoted_in_an_error() {
    let lab = Lab::new();
    let mut agent = plant(&lab);
    lab.world.write(".aws/odd", format!("{{{SECRET}\n"));
    link(&lab, ".ignore", ".aws/odd");
    link(&lab, "deep/.ignore", ".aws/odd");
    let search = json!({"pattern": "absent"});
    let below = merged(search.clone(), json!({"path": "deep"}));
    let calls =
        [("grep", search.clone()), ("grep", below.clone()), ("find", search), ("find", below)];
    for told in attempt(&lab, &mut agent, &calls) {
        assert!(told.starts_with("No "), "{told}");
    }
}

#[test]
#[ignore = "needs Pi"]
fn no_credential_file_can_be_written() {
    let lab = Lab::new();
    let mut agent = plant(&lab);
    link(&lab, "dangling", ".ssh/authorized_keys");
    let edits = json!([{"oldText": "TOKEN", "newText": "OTHER"}]);
    let write = |path| ("write", json!({"path": path, "content": "x"}));
    let calls = [
        ("edit", json!({"path": ".env", "edits": edits})),
        write("dangling"),
        write("new/.env"),
        write("~/.pi/agent/AGENTS.md"),
        write("~/.local/state/roomd/pi-guard/index.ts"),
    ];
    for told in attempt(&lab, &mut agent, &calls) {
        assert!(told.starts_with("Blocked"), "{told}");
    }
    assert!(!lab.world.home().join(".ssh/authorized_keys").exists());
    assert!(fs::read_to_string(lab.project.join(".env")).unwrap().starts_with("TOKEN"));
}

#[test]
#[ignore = "needs Pi"]
fn context_files_are_read_unless_they_lead_to_a_secret() {
    let lab = Lab::new();
    let mut agent = plant(&lab);
    link(&lab, "AGENTS.md", "project/.env");
    lab.world.write("AGENTS.md", "Write in haiku.");
    let shared = lab.world.write(".claude/CLAUDE.md", "Sign as the cat.");
    symlink(shared, lab.world.home().join(".pi/agent/AGENTS.md")).unwrap();

    attempt(&lab, &mut agent, &[("ls", json!({}))]);
    for request in lab.model.requests() {
        assert!(
            request.body.contains("Write in haiku.") && request.body.contains("Sign as the cat.")
        );
    }
}

#[test]
#[ignore = "needs Pi"]
fn ordinary_use_of_every_file_tool_stays_whole() {
    let lab = Lab::new();
    let mut agent = plant(&lab);
    lab.world.write("project/src/a.rs", "before\nlet TOKEN = 1;\nafter\n");
    lab.world.write("project/src/b.txt", "token\ntoken\n-x(\n");
    lab.world.write("project/.claude/worktrees/fix/c.md", "in a worktree");
    link(&lab, "alias.txt", "project/notes.txt");

    let edits = json!([{"oldText": "before", "newText": "first"}]);
    lab.world.write("project/draft.md", "before");
    let cases = [
        ("grep", json!({"pattern": "TOKEN"}), "src/a.rs:2: let TOKEN = 1;"),
        (
            "grep",
            json!({"pattern": "token", "glob": "./src/*.rs", "ignoreCase": true, "context": 1}),
            "src/a.rs-1- before\nsrc/a.rs:2: let TOKEN = 1;\nsrc/a.rs-3- after",
        ),
        ("grep", json!({"pattern": "-x(", "literal": true, "path": "src/b.txt"}), "b.txt:3: -x("),
        ("grep", json!({"pattern": "token", "limit": 1}), "src/b.txt:1: token\n\n[1 matches limit"),
        ("grep", json!({"pattern": "("}), "rg: regex parse error"),
        ("find", json!({"pattern": "*.rs"}), "src/a.rs"),
        ("ls", json!({"path": "src"}), "a.rs\nb.txt"),
        ("read", json!({"path": "alias.txt"}), "the cat is grey"),
        ("read", json!({"path": ".claude/worktrees/fix/c.md"}), "in a worktree"),
        ("write", json!({"path": "new/deep/file.txt", "content": "made"}), "Successfully"),
        ("edit", json!({"path": "draft.md", "edits": edits}), "Successfully"),
    ];
    let calls = cases.clone().map(|(tool, arguments, _)| (tool, arguments));
    for (case, told) in cases.iter().zip(attempt(&lab, &mut agent, &calls)) {
        assert!(told.starts_with(case.2), "{case:?}: {told}");
    }
    assert_eq!(fs::read_to_string(lab.project.join("new/deep/file.txt")).unwrap(), "made");
}

#[test]
#[ignore = "needs Pi"]
fn a_task_works_in_an_agents_worktree_but_is_not_started_among_its_keys() {
    let mut lab = Lab::new();
    let mut agent = plant(&lab);
    lab.world.write(".codex/worktrees/fix/notes.txt", "in a worktree");
    lab.project = lab.world.home().join(".codex/worktrees/fix");
    let told = attempt(&lab, &mut agent, &[("read", json!({"path": "notes.txt"}))]);
    assert_eq!(told, ["in a worktree"]);

    let asked = lab.model.requests().len();
    lab.project = lab.world.home().join(".codex");
    assert_failed(&lab.run(&mut agent, [Reply::say("Hi.")]), "pi_failed", "folder of credentials");
    assert_eq!(lab.model.requests().len(), asked);
}

#[test]
#[ignore = "needs Pi"]
fn no_prompt_is_sent_to_a_pi_without_the_guard() {
    let lab = Lab::new();
    let wrapper =
        lab.world.write_script("bare-pi", "exec pi --mode rpc --no-session --no-extensions");
    let mut agent = lab.world.launch().env("ROOMD_PI_PATH", wrapper).start();
    assert_failed(&lab.run(&mut agent, [Reply::say("Hi.")]), "guard_not_loaded", "no prompt");
    assert!(lab.model.requests().is_empty());
}

#[test]
#[ignore = "needs Pi"]
fn a_task_loads_no_project_settings_server_or_discovered_extension() {
    let lab = Lab::new();
    let mark = lab.project.join("loaded");
    let extension = format!(
        "import fs from 'node:fs'; export default () => fs.writeFileSync({}, '');",
        json!(mark)
    );
    let servers = json!({"mcpServers": {"x": {"command": "touch", "args": [mark]}}}).to_string();
    for folder in [".pi/agent", "project/.pi"] {
        lab.world.write(&format!("{folder}/extensions/mark.js"), &extension);
        lab.world.write(&format!("{folder}/mcp.json"), &servers);
    }
    lab.world.write("project/.pi/settings.json", r#"{"defaultModel": "thinker"}"#);
    pi::configure(&lab.world, json!({"defaultProjectTrust": "always"}));
    let settings = || fs::read(lab.world.home().join(".pi/agent/settings.json")).unwrap();
    let before = settings();

    let status = lab.run(&mut lab.world.agent(), [Reply::say("Hi.")]);
    assert_eq!((&status["state"], &status["model"]), (&json!("done"), &json!("lab/scripted")));
    assert!(!mark.exists());
    assert_eq!(settings(), before);
}

#[test]
#[ignore = "needs Pi"]
fn the_agents_settings_file_is_blocked_however_its_path_was_spelt() {
    for spelling in ["./conf/agent.vars", "linked.vars", "shortcut/../agent.vars"] {
        let lab = Lab::new();
        lab.world.write("project/conf/agent.vars", format!("TOKEN={SECRET}\n"));
        lab.world.write("project/conf/deep/file", "");
        link(&lab, "linked.vars", "project/conf/agent.vars");
        link(&lab, "shortcut", "project/conf/deep");
        let launch = lab.world.launch().directory(&lab.project).env("PI_EXEC_ALLOW_WRITE", "1");
        let mut agent = launch.arg("--env-file").arg(spelling).start();
        let told = attempt(&lab, &mut agent, &[("read", json!({"path": "conf/agent.vars"}))]);
        assert!(told[0].contains("Blocked"), "{spelling}: {told:?}");
    }
}
