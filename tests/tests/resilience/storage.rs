//! A journal or a cache that cannot be written, is corrupt, or is from a newer release.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use roomd_tests::cloudroom::{Fault, Route, answer_to};

use crate::*;

const TEXT: &str = "Add a test";
const PAGE: u64 = 4096;

#[test]
fn nothing_is_sent_while_the_journal_is_locked() {
    let cloud = Cloud::new();
    cloud.world.set("CLOUDROOM_GITHUB_REPO", "acme/widgets");
    let (thread, mut agent) = (idle_thread(&cloud), cloud.agent());
    agent.call(TELL, tell(&thread, "Before")).ok();
    let calls = [
        (SPAWN, spawn(TEXT)),
        (TELL, with(tell(&thread, TEXT), "model", "model-b")),
        (TELL, tell(&thread, TEXT)),
        (STOP, stop(&thread)),
    ];

    let lock = journal(&cloud.world);
    lock.execute_batch("BEGIN EXCLUSIVE").unwrap();
    for (tool, call) in &calls {
        assert_eq!(failure(&mut agent, tool, call), ("storage_unavailable".into(), false));
    }
    assert_eq!(cloud.cloudroom.count_writes(), 1);
    agent.call(GET, json!({ "thread_id": thread.id })).ok();

    drop(lock);
    for (tool, call) in calls {
        assert_eq!(agent.call(tool, call).ok()["replayed"], false);
    }
    assert_eq!(cloud.cloudroom.times_ran(TEXT), 3);
}

#[test]
fn nothing_is_sent_once_the_journal_cannot_grow() {
    let cloud = Cloud::new();
    let thread = idle_thread(&cloud);
    // With the signal ignored, a write past the limit fails as one to a full disk does.
    let mut shell = cloud.world.command("sh");
    shell.args(["-c", "trap '' XFSZ; ulimit -f 1024; exec roomd serve 2>/dev/null"]);
    let _daemon = cloud.world.spawn(&mut shell);
    eventually("the daemon serves", || cloud.world.daemon_pid().is_some());

    let mut agent = cloud.agent();
    let mut calls = (0..200).map(|n| tell(&thread, &format!("{n} {}", "x".repeat(40_000))));
    let refused = calls.find(|call| agent.call(TELL, call.clone()).is_error()).expect("it fills");
    let prompt = refused["prompt"].as_str().unwrap();
    assert_eq!(failure(&mut agent, TELL, &refused), ("storage_unavailable".into(), false));
    assert_eq!(cloud.cloudroom.times_ran(prompt), 0);

    cloud.world.kill_daemon();
    agent.call(TELL, refused.clone()).ok();
    assert_eq!(cloud.cloudroom.times_ran(prompt), 1);
}

#[test]
fn outcome_that_cannot_be_journaled_is_still_given_and_found_again() {
    let cloud = Cloud::new();
    let (call, mut agent) = (tell(&idle_thread(&cloud), TEXT), cloud.agent());
    let gate = cloud.cloudroom.hold_reply(Route::Send);
    let open = agent.start(TELL, call.clone());
    gate.wait_for_request();
    let lock = journal(&cloud.world);
    lock.execute_batch("BEGIN EXCLUSIVE").unwrap();
    gate.release();
    agent.finish(open).ok();
    assert_eq!(failure(&mut agent, TELL, &call), ("storage_unavailable".into(), true));

    drop(lock);
    let waited = agent.call("thread_wait", json!({ "ids": [call["request_id"]] })).ok();
    assert_eq!(waited["results"][0]["completion_verified"], true);
    assert_eq!(agent.call(TELL, call).ok()["replayed"], true);
    assert_eq!(cloud.cloudroom.count(Route::Send), 1);
}

#[test]
fn recovery_waits_for_a_journal_that_cannot_be_written_at_start() {
    let cloud = Cloud::new();
    let thread = idle_thread(&cloud);
    let call = tell(&thread, TEXT);
    crash_during(&cloud, &cloud.cloudroom.hold_reply(Route::Send), TELL, &call);
    let lock = journal(&cloud.world);
    lock.execute_batch("BEGIN EXCLUSIVE").unwrap();

    assert_eq!(failure(&mut cloud.agent(), TELL, &tell(&thread, "More")).0, "storage_unavailable");
    drop(lock);
    await_stage(&cloud.world, &call, "done");
}

#[test]
fn corrupt_cache_is_rebuilt_at_start() {
    for from in [0, PAGE] {
        let cloud = Cloud::new();
        let thread = idle_thread(&cloud);
        assert_reads_all(&mut cloud.agent(), &thread);
        cloud.world.terminate_daemon();
        corrupt_cache(&cloud.world, from);

        let mut agent = cloud.agent();
        assert_lists(&mut agent, &thread);
        await_sound_cache(&cloud, &mut agent, &thread);
    }
}

#[test]
fn cache_that_is_corrupted_while_in_use_is_rebuilt() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (idle_thread(&cloud), cloud.agent());
    let other = idle_thread(&cloud);
    assert_lists(&mut agent, &other);

    // A list, and then a read, is the first to meet the damage.
    corrupt_cache(&cloud.world, 0);
    assert_lists(&mut agent, &other);
    corrupt_cache(&cloud.world, 0);
    assert_reads_all(&mut agent, &thread);
    assert_lists(&mut agent, &other);

    let told = agent.call(TELL, tell(&thread, TEXT)).ok();
    assert_eq!(await_ending(&cloud.world, &told), "completed");
    await_sound_cache(&cloud, &mut agent, &thread);
}

#[test]
fn corrupt_journal_is_left_as_it_is_until_it_is_set_aside() {
    for from in [0, 2 * PAGE] {
        let (cloud, thread) = after_one_tell();
        let path = cloud.world.paths().journal();
        scribble(&path, from);
        let guidance = assert_refused_untouched(&cloud, &thread, "is corrupt");

        // The steps that the message gives, with an agent still connected.
        let mut agent = cloud.agent();
        assert!(guidance.contains(&format!("run `roomd shutdown` and move {}", path.display())));
        cloud.world.roomd(&["shutdown"]).ok();
        for file in journal_files(&cloud.world) {
            fs::rename(&file, cloud.world.home().join(file.file_name().unwrap())).unwrap();
        }
        agent.call(TELL, tell(&thread, TEXT)).ok();
    }
}

#[test]
fn journal_from_a_newer_release_is_left_as_it_is() {
    let (cloud, thread) = after_one_tell();
    journal(&cloud.world).pragma_update(None, "user_version", 999).unwrap();
    let guidance = assert_refused_untouched(&cloud, &thread, "from a newer release");
    assert!(guidance.contains("Upgrade roomd"));
}

#[test]
fn prompts_leave_the_files_after_thirty_days_and_repeats_are_still_known() {
    const SECRET: &str = "Rename the zebra-crossing module";
    let cloud = Cloud::new();
    let (thread, mut agent) = (busy_thread(&cloud), cloud.agent());
    let long = format!("{SECRET}. ").repeat(1000);
    let calls =
        [(SPAWN, spawn(SECRET)), (TELL, tell(&thread, SECRET)), (TELL, tell(&thread, &long))];
    let results = calls.clone().map(|(tool, call)| agent.call(tool, call).ok());
    let mut asker = cloud.world.launch().env("ROOMD_CONFIRM_SPAWN", "*").start();
    assert_eq!(failure(&mut asker, SPAWN, &spawn(&long)).0, "needs_confirmation");
    (0..3).for_each(|_| thread.finish());
    results.iter().for_each(|result| drop(await_ending(&cloud.world, result)));
    let is_stored = || {
        let holds_it = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).contains("zebra");
        journal_files(&cloud.world).iter().flat_map(fs::read).any(holds_it)
    };

    age_journal(&cloud.world, 29 * 24 * 60);
    cloud.world.kill_daemon();
    assert!(agent.call(TELL, calls[1].1.clone()).ok().to_string().contains(SECRET));
    assert!(is_stored());

    age_journal(&cloud.world, 2 * 24 * 60);
    cloud.world.kill_daemon();
    eventually("no file holds the prompt", || !is_stored());
    cloud.cloudroom.forget_requests();
    for ((tool, call), result) in calls.into_iter().zip(results) {
        let replay = agent.call(tool, call.clone()).ok();
        assert_eq!(
            (&replay["replayed"], &replay["thread_id"]),
            (&json!(true), &result["thread_id"])
        );
        assert_eq!(failure(&mut agent, tool, &with(call, "prompt", TEXT)).0, "request_conflict");
    }
    assert_eq!(cloud.cloudroom.count_writes(), 0);
}

#[test]
fn prompt_in_an_unknown_upstream_field_is_erased_after_thirty_days() {
    fn plant(answer: &mut Value) {
        answer["summary"] = "Rename the zebra-crossing module".into();
        if let Some(queued) = answer.get_mut("queuedMessage") {
            queued["preview"] = "zebra".into();
            queued["updatedAt"] = json!({ "because": "zebra" });
        }
    }
    let cloud = Cloud::new();
    let (thread, mut agent) = (busy_thread(&cloud), cloud.agent());
    for route in [Route::Spawn, Route::Send, Route::Stop] {
        cloud.cloudroom.inject(route, Fault::Rewrite(plant));
    }
    let calls = [(SPAWN, spawn(TEXT)), (TELL, tell(&thread, TEXT)), (STOP, stop(&thread))];
    for (tool, call) in &calls {
        for attempt in ["first", "replayed"] {
            let result = agent.call(tool, call.clone()).ok();
            assert!(result.to_string().contains("zebra"), "the {attempt} {tool} passes it on");
        }
    }

    age_journal(&cloud.world, 31 * 24 * 60);
    cloud.world.kill_daemon();
    let holds_it = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).contains("zebra");
    eventually("no file holds the prompt", || {
        !journal_files(&cloud.world).iter().flat_map(fs::read).any(holds_it)
    });
    let [spawned, told, stopped] = calls.map(|(tool, call)| agent.call(tool, call).ok());
    assert!([&spawned, &told, &stopped].iter().all(|result| result["replayed"] == true));
    assert_eq!(spawned["thread"]["id"], spawned["thread_id"]);
    assert!(told["delivery"]["queuedMessage"]["id"].is_string());
    assert_eq!(stopped["result"]["ok"], true);
}

/// A world whose journal holds a request, and whose daemon has gone.
fn after_one_tell() -> (Cloud, CloudThread) {
    let cloud = Cloud::new();
    let thread = idle_thread(&cloud);
    let told = cloud.agent().call(TELL, tell(&thread, "Before")).ok();
    await_ending(&cloud.world, &told);
    cloud.world.terminate_daemon();
    (cloud, thread)
}

/// Writes are refused, reads go on, and a daemon's whole life changes no byte. Gives the guidance.
fn assert_refused_untouched(cloud: &Cloud, thread: &CloudThread, problem: &str) -> String {
    let before = fs::read(cloud.world.paths().journal()).unwrap();
    let mut agent = cloud.agent();
    let error = agent.call(TELL, tell(thread, TEXT)).error();
    assert_eq!(error["code"], "storage_unavailable");
    assert!(error["message"].as_str().unwrap().contains(problem), "{error:#}");
    assert_reads_all(&mut agent, thread);
    drop(agent);
    cloud.world.terminate_daemon();

    assert!(fs::read(cloud.world.paths().journal()).unwrap() == before, "the journal was changed");
    assert_eq!(cloud.cloudroom.times_ran(TEXT), 0);
    error["guidance"].as_str().unwrap().to_owned()
}

#[track_caller]
fn assert_reads_all(agent: &mut Agent, thread: &CloudThread) {
    let got = agent.call(GET, json!({ "thread_id": thread.id, "event_limit": 100 })).ok();
    assert_eq!(got["next_after_seq"], thread.last_seq());
    assert_eq!(got["events"].as_array().unwrap().len(), thread.events().len());
    let newest = answer_to(&thread.instructions().last().unwrap().text);
    assert_eq!(got["latest_available_output"]["text"], newest);
}

/// Waits until the cache is a sound file again, which alone serves the thread's events.
fn await_sound_cache(cloud: &Cloud, agent: &mut Agent, thread: &CloudThread) {
    eventually("reads come from the cache", || {
        cloud.cloudroom.forget_requests();
        assert_reads_all(agent, thread);
        cloud.cloudroom.count(Route::Events) == 0
    });
    let cache = Connection::open(cloud.world.paths().cache()).unwrap();
    let verdict: String = cache.query_row("PRAGMA quick_check", [], |row| row.get(0)).unwrap();
    assert_eq!(verdict, "ok");
}

#[track_caller]
fn assert_lists(agent: &mut Agent, thread: &CloudThread) {
    let listed = agent.call("thread_list", json!({})).ok();
    assert!(listed.to_string().contains(&thread.id), "{listed:#}");
}

/// The log is emptied first, so that the daemon has to read the damaged pages.
fn corrupt_cache(world: &World, from: u64) {
    let cache = world.paths().cache();
    Connection::open(&cache).unwrap().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    scribble(&cache, from);
}

/// Overwrites a file from an offset to its end.
fn scribble(path: &Path, from: u64) {
    let file = fs::File::options().write(true).open(path).unwrap();
    let length = file.metadata().unwrap().len() - from;
    file.write_all_at(&vec![0xa5; length as usize], from).unwrap();
}

fn journal_files(world: &World) -> Vec<PathBuf> {
    let names = ["journal.db", "journal.db-wal", "journal.db-shm"];
    names.iter().map(|name| world.state().join(name)).filter(|path| path.exists()).collect()
}

#[test]
fn a_record_that_cannot_be_read_gives_no_answer() {
    let (cloud, call) = (Cloud::new(), spawn(TEXT));
    let mut agent = cloud.agent();
    agent.call(SPAWN, call.clone()).ok();
    await_ending(&cloud.world, &call);
    // The note says where the thread is, and so who may read of it.
    journal(&cloud.world).execute_batch("UPDATE requests SET note = '{}'").unwrap();

    let result = &agent.call(WAIT, json!({ "ids": [call["request_id"]] })).ok()["results"][0];
    assert_eq!(
        (&result["error_code"], &result["answer"]),
        (&json!("operation_failed"), &Value::Null)
    );
}
