//! The plans in `docs/plans`, run as their first lines say.

use roomd_tests::cloudroom::{Instruction, Turns};
use roomd_tests::{Cloud, eventually};

use crate::{Background, json};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/plans");

/// What reached the remote agents, once the plan has completed.
fn run(cloud: &Cloud, plan: &str) -> Vec<Instruction> {
    let project = cloud.cloudroom.add_project("acme/shop");
    json(&cloud.world, &["run", &format!("{FOLDER}/{plan}"), "--repo", "acme/shop", "--wait"]);
    assert!(cloud.cloudroom.threads().iter().all(|it| it.json()["projectId"] == project));
    cloud.cloudroom.instructions()
}

#[test]
fn every_example_has_a_test_and_is_in_the_manual() {
    let manual = include_str!("../../../docs/plans.md");
    let tests = include_str!("example_plans.rs");
    for entry in std::fs::read_dir(FOLDER).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        assert!(manual.contains(&format!("(plans/{name})")) && tests.contains(&name), "{name}");
    }
}

#[test]
fn the_fan_out_converts_four_packages_two_at_a_time() {
    let Cloud { world, cloudroom, .. } = &Cloud::new();
    cloudroom.add_project("acme/shop");
    cloudroom.set_turns(Turns::Hold);
    let plan = format!("{FOLDER}/fan-out.toml");
    let command = Background::start(world, &["run", &plan, "--repo", "acme/shop", "--wait"]);
    for ended in 0..4 {
        eventually("the next job starts", || cloudroom.threads().len() >= (ended + 2).min(4));
        cloudroom.threads()[ended].finish();
    }
    assert!(command.program.exit_status().success());

    let sent = cloudroom.instructions();
    assert!(sent[0].ended_after < Some(sent[2].order) && sent[1].ended_after < Some(sent[3].order));
    assert!(sent.iter().all(|job| job.text.starts_with("Convert one package")), "{sent:#?}");
    for package in ["packages/cart", "packages/search", "packages/tax", "packages/ui"] {
        assert_eq!(sent.iter().filter(|job| job.text.contains(package)).count(), 1, "{package}");
    }
}

#[test]
fn the_judge_of_three_gets_each_answer() {
    let sent = run(&Cloud::new(), "best-of-three.toml");
    let [attempts @ .., judge] = &sent[..] else { panic!("nothing ran") };
    let mut providers: Vec<&str> = attempts.iter().map(|job| &*job.execution.provider).collect();
    providers.sort();
    assert_eq!(providers, ["acp-devin", "claude-code", "codex"]);
    assert!(judge.text.contains("You are the judge"), "{}", judge.text);
    assert_eq!(judge.text.matches("Done: The test checkout").count(), 3, "{}", judge.text);
}

#[test]
fn the_writer_fixes_what_a_fork_found() {
    let cloud = Cloud::new();
    let sent = run(&cloud, "write-review-fix.json");
    let [write, review, fix] = &sent[..] else { panic!("{sent:#?}") };
    assert_eq!(cloud.cloudroom.thread(&review.thread_id).json()["sourceThreadId"], write.thread_id);
    assert_eq!([&write.execution.provider, &review.execution.provider], ["claude-code", "codex"]);
    assert_eq!(fix.thread_id, write.thread_id);
    assert!(fix.text.contains(review.answer.as_ref().unwrap()), "{}", fix.text);
}
