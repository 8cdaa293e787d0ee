//! The simulated `room-cli`.

use roomd_tests::cloudroom::*;
use roomd_tests::{Cloud, Run, Transport, programs};

fn cli(cloud: &Cloud, line: &str) -> Run {
    let mut command = cloud.world.command(programs::room_cli());
    Run::of(command.env("ROOM_SERVER_URL", cloud.cloudroom.url()).args(line.split(' ')))
}

#[test]
fn it_spawns_tells_and_reads() {
    Cloud::each_variant(Transport::Cli, |cloud| {
        cloud.cloudroom.inject(Route::Spawn, Fault::DropReply);
        let spawn = "thread spawn --machine cloud --project proj_personal --provider codex";
        let thread = cli(cloud, &format!("{spawn} --model demo --prompt=--help --json")).json();
        let id = thread["id"].as_str().unwrap();
        assert_eq!(cloud.cloudroom.times_ran("--help"), 1);

        let told = cli(cloud, &format!("thread tell {id} --mode queue --json -- -x")).json();
        assert_eq!(told["delivery"], "sent");
        assert_eq!(cli(cloud, &format!("thread output {id}")).json()["output"], answer_to("-x"));
        assert_eq!(cli(cloud, &format!("thread show {id}")).json()["execution"]["model"], "demo");
        let log = cli(cloud, &format!("thread log {id} --after-seq 2 --limit 1")).json();
        assert_eq!((log.as_array().unwrap().len(), log[0]["seq"].as_u64()), (1, Some(3)));
    });
}

#[test]
fn the_older_one_refuses_newer_flags_and_sends_nothing() {
    let cloud = Cloud::with(Transport::Cli, Variant::Newer);
    cloud.use_cli(Variant::Older);
    let stderr = cli(&cloud, "thread tell thr_a --request-id k -- hello").failed();
    assert_eq!(stderr, "error: unknown option '--request-id'\n");
    assert_eq!(cloud.cloudroom.count_all(), 0);
}

#[test]
fn failures_give_the_status_but_not_the_code() {
    let cloud = Cloud::with(Transport::Cli, Variant::Newer);
    assert_eq!(cli(&cloud, "thread stop thr_a").failed(), "Error: HTTP 404: Thread not found\n");
    cloud.cloudroom.down();
    assert!(cli(&cloud, "project list").failed().starts_with("Error: Cannot connect to Cloudroom"));
}

#[test]
fn it_lists_only_the_children_of_a_parent() {
    Cloud::each_variant(Transport::Cli, |cloud| {
        let parent = cloud.cloudroom.add_thread(PERSONAL);
        let child = NewThread { parent_id: Some(parent.id.clone()), ..NewThread::default() };
        let child = cloud.cloudroom.add_thread_with(child);
        let listed = cli(cloud, &format!("thread list --parent-thread {}", parent.id)).json();
        assert_eq!(listed.as_array().unwrap().len(), 1);
        assert_eq!(listed[0]["id"], child.id);
        assert_eq!(listed[0]["parentThreadId"], parent.id);
    });
}

#[test]
fn it_passes_on_json_that_only_javascript_reads() {
    let cloud = Cloud::with(Transport::Cli, Variant::Newer);
    let thread = cloud.cloudroom.add_thread(PERSONAL);
    thread.send(&format!(r"Cut {HALF_EMOJI}, spelled \ud83d"));
    cloud.cloudroom.damage_events(&["Done: Cut"], Defect::TooDeep);
    let printed = cli(&cloud, &format!("thread log {}", thread.id)).ok();
    assert!(printed.contains(r#""Cut \ud83d, spelled \\ud83d""#), "{printed}");
    assert!(printed.contains(&"[".repeat(129)), "{printed}");
}
