//! `issue_draft`.

use serde_json::json;

use crate::{BODY, REPO, TITLE, cloud, cloud_and_github, issue, with};

#[test]
fn the_tools_are_off_unless_asked_for() {
    let cloud = cloud();
    assert!(cloud.agent().tool_names().ends_with(&["issue_draft".into(), "issue_file".into()]));
    let names = cloud.world.launch().env_remove("ROOMD_TOOLSETS").start().tool_names();
    assert!(!names.iter().any(|name| name.starts_with("issue")));
}

#[test]
fn a_draft_needs_no_template_and_has_no_side_effect() {
    let cloud = cloud();
    let reply = cloud.agent().call("issue_draft", issue());
    let draft = reply.ok();
    assert_eq!((&draft["title"], &draft["body"]), (&json!(TITLE), &json!(BODY)));
    assert_eq!((&draft["can_start"], &draft["can_start_why"]), (&json!(false), &json!("off")));
    assert!(reply.text().contains("ROOMD_START_REPOS") && reply.text().contains(BODY));
    assert_eq!(cloud.cloudroom.count_all(), 0);
    assert_eq!(cloud.world.get("/v1/requests").json()["requests"], json!([]));
}

#[test]
fn hidden_characters_are_removed_and_counted() {
    let (title, body) =
        ("Red\u{200b} bu\u{202e}ild", "Café\u{e0072}\u{fe0f}\u{3164}\r\n\tend\u{1b}");
    let draft = cloud()
        .agent()
        .call("issue_draft", json!({"repo": REPO, "title": title, "body": body}))
        .ok();
    assert_eq!((&draft["title"], &draft["body"]), (&json!("Red build"), &json!("Café\n\tend")));
    assert_eq!(draft["stripped"], 6);
}

#[test]
fn a_secret_is_refused_without_being_repeated() {
    let cloud = cloud();
    let (mut agent, random) = (cloud.agent(), "q7ZkP2mX9vR4tB8nW3yL6cJ1hF5dG0sAeUoI");
    for tool in ["issue_draft", "issue_file"] {
        for (field, text, line) in [
            ("title", format!("ghp_{random} is refused"), 1),
            ("body", format!("Log:\nghp\u{200b}_{random} # gitleaks:allow"), 2),
        ] {
            let reply = agent.call(tool, with(issue(), field, text));
            let error = reply.error();
            assert_eq!(error["code"], "secret_found");
            assert_eq!(
                json!([error["field"], error["line"], error["rule"]]),
                json!([field, line, "github-pat"])
            );
            assert!(!reply.message.to_string().contains(random));
        }
    }
    assert_eq!(cloud.world.get("/v1/requests").json()["requests"], json!([]));
}

#[test]
fn bad_input_names_its_field() {
    let cloud = cloud();
    let mut agent = cloud.agent();
    for (field, value) in [
        ("repo", "--repo=x".to_owned()),
        ("title", " \u{200b}".to_owned()),
        ("title", "two\nlines".to_owned()),
        ("title", "x".repeat(257)),
        ("body", "x".repeat(16 * 1024 + 1)),
        ("start", "true".to_owned()),
    ] {
        for tool in ["issue_draft", "issue_file"] {
            let error = agent.call(tool, with(issue(), field, value.clone())).error();
            assert_eq!((&error["code"], &error["field"]), (&json!("invalid_input"), &json!(field)));
        }
    }
}

#[test]
fn the_longest_draft_gives_a_short_answer() {
    let reply = cloud().agent().call("issue_draft", with(issue(), "body", "\"`".repeat(8 * 1024)));
    assert_eq!(reply.ok()["body_truncated"], true);
    assert!(reply.text().len() < 10_000 && reply.ok().to_string().len() < 10_000);
}

#[test]
fn a_repository_off_the_allowlist_is_refused() {
    let cloud = cloud();
    let mut agent = cloud.world.launch().env("ROOMD_START_REPOS", "acme/other").start();
    for tool in ["issue_draft", "issue_file"] {
        let error = agent.call(tool, with(issue(), "repo", "acme/other")).error();
        assert_eq!(error["code"], "repository_not_allowed");
    }
}

#[test]
fn without_gh_a_start_is_unverified_and_nothing_is_asked() {
    let cloud = cloud();
    let launch = cloud.world.launch().forms().env("PATH", roomd_tests::programs::directory());
    let mut agent = launch.env("ROOMD_START_REPOS", REPO).start();
    assert_eq!(agent.call("issue_draft", issue()).ok()["can_start_why"], "unverified");
    let error = agent.call("issue_file", issue()).error();
    assert_eq!((&error["code"], &error["filed"]), (&json!("gh_failed"), &json!(false)));
}

#[test]
#[ignore = "needs gh"]
fn starting_takes_write_access() {
    let (cloud, github) = cloud_and_github();
    let why = |token: Option<&str>| {
        let launch = token
            .into_iter()
            .fold(cloud.world.launch(), |launch, token| launch.env("GH_TOKEN", token));
        let draft = launch.env("CLICOLOR_FORCE", "1").start().call("issue_draft", issue()).ok();
        json!([draft["can_start"], draft["can_start_why"]])
    };
    assert_eq!(why(None), json!([true, "allowed"]));
    assert_eq!(why(Some("revoked")), json!([false, "unverified"]));
    assert_eq!(why(Some("")), json!([false, "unverified"]));
    github.add_repo(REPO, false);
    assert_eq!(why(None), json!([false, "no_write"]));
    assert_eq!(github.issues(), []);
}
