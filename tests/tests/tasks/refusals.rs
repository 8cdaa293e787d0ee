//! What is refused, or fails, without a working Pi. A script that exits stands in for it.

use std::os::unix::fs::symlink;

use roomd_tests::World;
use roomd_tests::json::merged;
use roomd_tests::pi::{self, Lab, await_end, dispatch};
use serde_json::{Value, json};

use crate::{assert_error, assert_failed};

/// `PATH` has these programs and no others. Each fails at once.
fn lab_with(programs: &[&str]) -> Lab {
    let lab = Lab::without_pi();
    for program in programs {
        lab.world.write_script(&format!("bin/{program}"), "echo 'out of order' >&2; exit 3");
    }
    lab.world.set("PATH", lab.world.home().join("bin"));
    lab
}

fn lab() -> Lab {
    lab_with(&["pi", "rg", "fd"])
}

/// The refusal of a dispatch with these arguments, from an agent with these settings.
fn refusal(lab: &Lab, settings: &[(&str, &str)], arguments: Value) -> Option<Value> {
    let launch = settings.iter().fold(lab.world.launch(), |it, (name, value)| it.env(name, value));
    let mut agent = launch.start();
    let reply = agent.call("dispatch_task", merged(lab.task([]), arguments));
    if !reply.is_error() {
        await_end(&mut agent, reply.ok()["taskId"].as_str().unwrap());
        return None;
    }
    assert_eq!(reply.error()["outcome_unknown"], false);
    Some(reply.error())
}

#[test]
fn the_toolset_is_off_until_it_is_named() {
    let tools = ["dispatch_task", "get_status", "get_result", "cancel_task"];
    assert!(!World::new().agent().tool_names().iter().any(|name| tools.contains(&name.as_str())));
    assert_eq!(lab().world.agent().tool_names(), tools);
}

#[test]
fn the_working_directory_is_a_real_folder_other_than_root_and_home() {
    let lab = lab();
    symlink(lab.world.home(), lab.project.join("home")).unwrap();
    symlink("/", lab.project.join("root")).unwrap();
    let inside = |name| lab.project.join(name);
    for (cwd, rule) in [
        ("project".into(), "absolute"),
        (inside("absent"), "exist"),
        (inside("notes.txt"), "folder"),
        ("/".into(), "neither"),
        (inside(".."), "neither"),
        (inside("home"), "neither"),
        (inside("root"), "neither"),
    ] {
        assert_error(&refusal(&lab, &[], json!({"cwd": cwd})).unwrap(), "invalid_input", rule);
    }
    assert_eq!(lab.world.get("/v1/tasks").json()["tasks"], json!([]));
}

#[test]
fn bad_input_is_refused_by_name() {
    let lab = lab();
    let everything = [("PI_EXEC_ALLOW_WRITE", "1")];
    for (arguments, words) in [
        (json!({"tools": ["*"]}), "`*`"),
        (json!({"tools": ["read", "+grep"]}), "`+grep`"),
        (json!({"tools": ["read,bash"]}), "`read,bash`"),
        (json!({"model": "scripted"}), "provider/id"),
        (json!({"model": "--tools/bash"}), "provider/id"),
        (json!({"prompt": " "}), "prompt"),
        (json!({"prompt": "x".repeat(256_001)}), "256,000"),
    ] {
        assert_error(&refusal(&lab, &everything, arguments).unwrap(), "invalid_input", words);
    }
    let mut agent = lab.world.agent();
    for tool in ["get_status", "get_result", "cancel_task"] {
        assert_eq!(agent.call(tool, json!({"taskId": "x"})).error()["field"], "taskId");
        let absent = agent.call(tool, json!({"taskId": "task_0123456789abcdef"}));
        assert_eq!(absent.error()["code"], "unknown_id");
    }
}

#[test]
fn a_wider_tool_needs_the_persons_setting() {
    let lab = lab();
    let bash = || json!({"tools": ["read", "bash"]});
    assert_error(&refusal(&lab, &[], bash()).unwrap(), "tool_not_allowed", "bash");
    assert!(refusal(&lab, &[("PI_EXEC_ALLOW_TOOLS", "edit, write")], bash()).is_some());
    assert_eq!(refusal(&lab, &[("PI_EXEC_ALLOW_TOOLS", "edit, bash")], bash()), None);
    assert_eq!(refusal(&lab, &[("PI_EXEC_ALLOW_WRITE", "1")], bash()), None);
}

#[test]
fn a_bad_setting_stops_the_shim_and_is_named() {
    let lab = lab();
    for (name, value) in [
        ("PI_EXEC_ALLOW_TOOLS", "*"),
        ("PI_EXEC_ALLOWED_MODELS", "lab/big-*"),
        ("PI_EXEC_MODEL", "big"),
        ("PI_EXEC_MAX_CONCURRENCY", "0"),
        ("PI_EXEC_ALLOW_WRITE", "perhaps"),
    ] {
        let agent = lab.world.launch().env(name, value).spawn();
        assert_eq!(agent.exit_status().code(), Some(1));
        assert!(agent.stderr().contains(name), "{}", agent.stderr());
    }
}

#[test]
fn a_missing_program_is_named() {
    let none = || json!({});
    assert_error(&refusal(&lab_with(&["rg", "fd"]), &[], none()).unwrap(), "pi_not_found", "`pi`");
    let moved = refusal(&lab(), &[("ROOMD_PI_PATH", "/absent/pi")], none());
    assert_error(&moved.unwrap(), "pi_not_found", "/absent/pi");

    let bare = lab_with(&["pi"]);
    assert_error(&refusal(&bare, &[], none()).unwrap(), "program_missing", "`rg`");
    bare.world.write_script(".pi/agent/bin/rg", "");
    assert_error(&refusal(&bare, &[], none()).unwrap(), "program_missing", "`fd`");
    assert_eq!(refusal(&bare, &[], json!({"tools": ["read", "grep"]})), None);
    bare.world.write_script("bin/fdfind", "");
    assert_eq!(refusal(&bare, &[], none()), None);
}

#[test]
fn a_pi_that_dies_at_the_start_ends_the_task_with_the_cause() {
    let lab = lab();
    let mut agent = lab.world.agent();
    assert_failed(&lab.run(&mut agent, []), "pi_failed", "3). out of order");

    lab.world.write_script("bin/pi", "echo 'SyntaxError at node:internal/modules' >&2; exit 1");
    assert_failed(&lab.run(&mut agent, []), "node_unusable", "could not be started");
    lab.world.write_script("bin/node", "echo v22.9.0");
    assert_failed(&lab.run(&mut agent, []), "node_unusable", "is v22.9.0");
    lab.world.write_script("bin/node", "echo v22.19.0");
    assert_failed(&lab.run(&mut agent, []), "pi_failed", "SyntaxError");
}

#[test]
fn a_named_model_outside_the_allowlist_or_the_scope_is_refused_at_once() {
    let lab = lab();
    let model = |name| json!({"model": name});
    let listed = [("PI_EXEC_ALLOWED_MODELS", "a/one, b/*")];
    let refused = refusal(&lab, &listed, model("a/one-pro")).unwrap();
    assert_error(&refused, "model_not_allowed", "PI_EXEC_ALLOWED_MODELS");
    assert_eq!(refusal(&lab, &listed, model("a/one")), None);
    assert_eq!(refusal(&lab, &listed, model("b/org/any")), None);

    pi::configure(&lab.world, json!({"enabledModels": ["a/*"]}));
    lab.world.write(".pi/agent/models.json", "// mine\n{\"providers\": {\"custom\": {},}}");
    assert_error(&refusal(&lab, &[], model("b/x")).unwrap(), "model_not_allowed", "enabledModels");
    assert_eq!(refusal(&lab, &[], model("a/x")), None);
    assert_eq!(refusal(&lab, &[], model("custom/x")), None);
    assert!(refusal(&lab, &[("PI_EXEC_STRICT_SCOPE", "1")], model("custom/x")).is_some());
    assert_eq!(refusal(&lab, &[("PI_EXEC_IGNORE_SCOPE", "1")], model("b/x")), None);
    assert_eq!(refusal(&lab, &[("PI_CODING_AGENT_DIR", "~/elsewhere")], model("b/x")), None);

    lab.world.write(".pi/agent/settings.json", "{\"enabledModels\": [");
    assert_error(
        &refusal(&lab, &[], model("a/x")).unwrap(),
        "pi_settings_unreadable",
        "settings.json",
    );
}

#[test]
fn the_memory_floor_holds_where_free_memory_is_known() {
    let lab = lab();
    assert_eq!(refusal(&lab, &[("PI_EXEC_MIN_FREE_MB", "1")], json!({})), None);
    let refused = refusal(&lab, &[("PI_EXEC_MIN_FREE_MB", "1e9")], json!({}));
    let expected = cfg!(target_os = "linux").then(|| json!("low_memory"));
    assert_eq!(refused.map(|error| error["code"].clone()), expected);
}

#[test]
fn a_short_history_evicts_only_that_agents_oldest_tasks() {
    let lab = lab();
    let mut agents = [lab.world.agent(), lab.world.launch().env("PI_EXEC_HISTORY", "2").start()];
    let ids = [0, 1, 1, 1].map(|which| {
        let id = dispatch(&mut agents[which], lab.task([]));
        await_end(&mut agents[which], &id);
        id
    });
    let kept = ids.map(|id| !agents[0].call("get_status", json!({"taskId": id})).is_error());
    assert_eq!(kept, [true, false, true, true]);
}
