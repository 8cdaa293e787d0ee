//! Files and images on a spawn and a tell: limits, retries, and who may send them.

use std::fs;

use roomd_tests::cloudroom::{Fault, Route, Variant};
use roomd_tests::git::REPO;
use roomd_tests::{Cloud, Transport, eventually, new_request_id};
use serde_json::json;

use crate::{PNG, Scene, contents, refused, text, to, with_changes, with_files};

#[test]
fn files_and_images_reach_the_sandbox_and_no_local_path_is_passed_on() {
    for variant in Variant::ALL {
        let scene = Scene::with(Cloud::with(Transport::Http, variant), &[]);
        let odd = "größe \"1\";\r\n.txt";
        let shot = scene.write("docs/shot.png", PNG);
        scene.write(odd, "odd");
        scene.write("empty", "");
        let mut agent = scene.sender();

        let spawned = agent.call("thread_spawn", with_files(&[shot.to_str().unwrap(), odd])).ok();
        assert_eq!(spawned["files"][0], json!({"name": "shot.png", "bytes": PNG.len()}));
        let thread = scene.finished(&spawned);
        let told = agent.call("thread_tell", to(&thread, with_files(&["empty"]))).ok();
        assert_eq!(told["files"], json!([{"name": "empty", "bytes": 0}]));
        scene.finished(&told);

        let [first, second] = &scene.delivered("Look")[..] else { panic!("two instructions") };
        assert_eq!((contents(first), contents(second)), (vec![PNG, &b"odd"[..]], vec![&b""[..]]));
        assert!(first.attachments[0].is_image && !first.attachments[1].is_image);
        assert_eq!(thread.checkout().sh("cat .cloudroom/attachments/*/*.txt"), "odd");
        for request in scene.cloud.cloudroom.requests() {
            assert!(!String::from_utf8_lossy(&request.body).contains("work/widgets"));
        }
        eventually("the copies are removed", || scene.outbox_is_empty());
    }
}

#[test]
fn with_default_settings_no_agent_can_upload_anything() {
    let scene = Scene::new();
    let (mut agent, thread) = (scene.launch().start(), scene.idle_thread());
    let offered = json!(agent.tools()).to_string();
    assert!(!offered.contains("\"files\"") && !offered.contains("local_changes"), "{offered}");
    for arguments in [with_files(&["README.md"]), with_changes("Look")] {
        refused(agent.call("thread_spawn", arguments.clone()), "invalid_input", "not an argument");
        refused(
            agent.call("thread_tell", to(&thread, arguments)),
            "invalid_input",
            "not an argument",
        );
    }
    scene.assert_nothing_sent();

    let tools = scene.sender().tools();
    for name in ["thread_spawn", "thread_tell"] {
        let tool = tools.iter().find(|tool| tool["name"] == name).unwrap();
        let inputs = &tool["inputSchema"]["properties"];
        assert_eq!(
            [&inputs["files"]["type"], &inputs["local_changes"]["type"]],
            ["array", "boolean"]
        );
        assert!(
            inputs["files"]["description"].is_string() && !inputs.to_string().contains("x-toolset")
        );
    }
}

#[test]
fn a_file_that_cannot_go_is_refused_before_any_is_uploaded() {
    let scene = Scene::new();
    for (name, start, bytes) in
        [("big.png", PNG, (10 << 20) + 1), ("big.bin", &[][..], (100 << 20) + 1)]
    {
        let file = fs::File::options().write(true).open(scene.write(name, start)).unwrap();
        file.set_len(bytes).unwrap();
    }
    scene.sh("mkdir folder; mkfifo pipe; ln -s nowhere dangling").ok();
    let mut agent = scene.sender();
    for (bad, words) in [
        ("big.png", "10 MiB for an image"),
        ("big.bin", "100 MiB for a file"),
        ("folder", "not a regular file"),
        ("pipe", "not a regular file"),
        ("", "not a regular file"),
        ("dangling", "cannot be read"),
        ("nul\0", "cannot be read"),
    ] {
        refused(
            agent.call("thread_spawn", with_files(&["README.md", bad])),
            "invalid_input",
            words,
        );
    }
    refused(
        agent.call("thread_spawn", with_files(&["README.md"; 21])),
        "invalid_input",
        "at most 20",
    );
    scene.assert_nothing_sent();
}

#[test]
fn nothing_is_uploaded_for_a_job_that_cannot_take_it() {
    let scene = Scene::new();
    scene.write("shot.png", PNG);
    let cloudroom = &scene.cloud.cloudroom;
    cloudroom.edit_catalog(|all| all.iter_mut().for_each(|harness| harness.takes_images = false));
    let mut agent = scene.sender();
    let both = with_files(&["README.md", "shot.png"]);
    refused(agent.call("thread_spawn", both), "attachment_unsupported", "takes no images");

    let foreign = cloudroom.add_thread(&cloudroom.add_project("acme/other"));
    let reply = agent.call("thread_tell", to(&foreign, with_files(&["README.md"])));
    refused(reply, "repository_not_allowed", "acme/other");
    scene.assert_nothing_sent();

    let scene = Scene::with(Cloud::with(Transport::Cli, Variant::Newer), &[]);
    let reply = scene.sender().call("thread_spawn", with_files(&["README.md"]));
    refused(reply, "unsupported_by_transport", "attach files");
    scene.assert_nothing_sent();
}

#[test]
fn a_retry_uploads_nothing_again_and_a_changed_file_is_a_conflict() {
    for (tool, route) in [("thread_spawn", Route::Spawn), ("thread_tell", Route::Send)] {
        for fault in [Fault::DropRequest, Fault::DropReply] {
            let scene = Scene::new();
            let (cloudroom, mut agent) = (&scene.cloud.cloudroom, scene.sender());
            let notes = scene.write("notes.txt", "one");
            let mut arguments = with_files(&["notes.txt"]);
            arguments["request_id"] = json!(new_request_id());
            if tool == "thread_tell" {
                arguments = to(&scene.idle_thread(), arguments);
            }
            cloudroom.inject(route, fault);
            assert_eq!(agent.call(tool, arguments.clone()).error()["outcome_unknown"], true);

            scene.write("notes.txt", "two");
            assert_eq!(agent.call(tool, arguments.clone()).error()["code"], "request_conflict");
            scene.write("notes.txt", "one");
            assert_eq!(agent.call(tool, arguments.clone()).ok()["files"][0]["name"], "notes.txt");
            assert_eq!(agent.call(tool, arguments.clone()).ok()["replayed"], true);
            fs::remove_file(notes).unwrap();
            refused(agent.call(tool, arguments), "request_conflict", "notes.txt");

            let [told] = &scene.delivered("Look")[..] else { panic!("one instruction") };
            assert_eq!((contents(told), cloudroom.uploads().len()), (vec![&b"one"[..]], 1));
        }
    }
}

#[test]
fn a_retry_without_an_id_is_not_a_second_instruction_because_a_file_changed() {
    let scene = Scene::new();
    let (mut agent, thread) = (scene.sender(), scene.idle_thread());
    scene.write("build.log", "one");
    scene.cloud.cloudroom.inject(Route::Send, Fault::DropReply);
    let lost = agent.call("thread_tell", to(&thread, with_files(&["build.log"]))).error();
    scene.write("build.log", "one two");
    let again = agent.call("thread_tell", to(&thread, with_files(&["build.log"]))).error();
    assert_eq!(
        (text(&again["code"]), &again["request_id"]),
        ("request_conflict", &lost["request_id"])
    );
    assert_eq!(scene.delivered("Look").len(), 1);
}

#[test]
fn a_failed_upload_sends_no_message_and_a_retry_goes_on_from_it() {
    let scene = Scene::new();
    let (cloudroom, mut agent) = (&scene.cloud.cloudroom, scene.sender());
    scene.write("second", "2");
    let arguments = json!({
        "prompt": "Look", "files": ["README.md", "second"], "request_id": new_request_id(), "github_repo": REPO,
    });
    cloudroom.inject(Route::Upload, Fault::Pass);
    cloudroom.inject(Route::Upload, Fault::DropRequest);
    refused(agent.call("thread_spawn", arguments.clone()), "cloudroom_unreachable", "hung up");
    // Cloudroom would read an absolute path from the person's disk.
    cloudroom.inject(Route::Upload, Fault::Rewrite(|answer| answer["path"] = json!("/made/up")));
    refused(
        agent.call("thread_spawn", arguments.clone()),
        "invalid_cloudroom_response",
        "plain file name",
    );
    assert_eq!(cloudroom.count(Route::Spawn), 0);

    cloudroom.expire_tokens();
    agent.call("thread_spawn", arguments).ok();
    assert_eq!(contents(&scene.delivered("Look")[0]), [&b"Widgets\n"[..], b"2"]);
    assert_eq!(cloudroom.uploads().iter().filter(|file| file.name == "README.md").count(), 1);
}
