//! A repository that was renamed or transferred, and is still asked for by its old name.

use roomd_tests::github::{Github, Write, WriteFault};
use roomd_tests::{Cloud, new_request_id};
use serde_json::json;

use crate::{REPO, cloud_and_github, file, issue, with};

const NEW_NAME: &str = "globex/gizmos";
const URL: &str = "https://github.com/globex/gizmos/issues/1";

fn allowing_both_names() -> (Cloud, Github) {
    let (cloud, github) = cloud_and_github();
    cloud.world.set("CLOUDROOM_ALLOWED_GITHUB_REPOS", format!("{REPO},{NEW_NAME}"));
    (cloud, github)
}

#[test]
#[ignore = "needs gh"]
fn the_issue_is_shown_filed_and_started_under_the_new_name() {
    let (cloud, github) = allowing_both_names();
    github.move_repo(REPO, NEW_NAME);
    let mut agent = cloud.world.launch().forms().env("ROOMD_START_REPOS", NEW_NAME).start();
    let arguments = with(issue(), "request_id", new_request_id());

    let (form, reply) = file(&mut agent, arguments.clone(), true);
    assert!(form.message.contains(NEW_NAME) && form.message.contains(REPO), "{}", form.message);
    for result in [reply.ok(), agent.call("issue_file", arguments.clone()).ok()] {
        assert_eq!((&result["repo"], &result["url"]), (&json!(NEW_NAME), &json!(URL)));
        assert_eq!(result["thread"]["requested_execution"]["github_repo"], NEW_NAME);
    }
    assert_eq!((github.issues().len(), cloud.cloudroom.threads().len()), (1, 1));

    let replay = cloud.agent_allowing(REPO).call("issue_file", arguments);
    assert_eq!(replay.error()["code"], "repository_not_allowed");
}

#[test]
#[ignore = "needs gh"]
fn a_new_name_that_is_not_on_the_allowlist_is_refused_before_anyone_is_asked() {
    let (cloud, github) = cloud_and_github();
    github.move_repo(REPO, NEW_NAME);
    for tool in ["issue_draft", "issue_file"] {
        let error = cloud.agent().call(tool, issue()).error();
        assert_eq!(error["code"], "repository_not_allowed", "{error:#}");
        assert_eq!(error["outcome_unknown"], false);
        let moved = format!("{REPO} has moved to {NEW_NAME}");
        assert!(error["message"].as_str().unwrap().contains(&moved), "{error:#}");
    }
    assert!(github.issues().is_empty());
}

#[test]
#[ignore = "needs gh"]
fn leave_to_start_work_does_not_move_with_the_repository() {
    let (cloud, github) = allowing_both_names();
    github.move_repo(REPO, NEW_NAME);
    let draft = cloud.agent().call("issue_draft", issue()).ok();
    assert_eq!((&draft["repo"], &draft["can_start_why"]), (&json!(NEW_NAME), &json!("off")));
}

#[test]
#[ignore = "needs gh"]
fn a_call_that_was_cut_short_before_the_move_is_finished_after_it() {
    for (write, fault) in
        [(Write::Create, WriteFault::LoseAnswer), (Write::Label, WriteFault::Refuse(403))]
    {
        let (cloud, github) = allowing_both_names();
        let mut agent = cloud.world.launch().forms().env("ROOMD_START_LABEL", "ready").start();
        let arguments = with(issue(), "request_id", new_request_id());
        github.inject(write, fault);
        file(&mut agent, arguments.clone(), true).1.error();

        github.move_repo(REPO, NEW_NAME);
        assert_eq!(agent.call("issue_file", arguments).ok()["started"], true);
        let issues = github.issues();
        assert_eq!((issues.len(), &issues[0].labels), (1, &vec!["ready".to_owned()]));
    }
}
