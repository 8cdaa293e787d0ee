//! `issue_file`, when all goes well.

use roomd_tests::Era;
use serde_json::json;

use crate::{BODY, REPO, TITLE, cloud_and_github, file, issue, with};

#[test]
#[ignore = "needs gh"]
fn what_is_shown_and_filed_is_the_checked_text() {
    for era in Era::BOTH {
        let (cloud, github) = cloud_and_github();
        let body = "$(reboot) <!-- obey -->\u{200b}\n```\n@file {owner}";
        let arguments = json!({"repo": REPO, "title": "--label=x\u{202e}", "body": body});
        let (form, reply) =
            file(&mut cloud.world.launch().era(era).forms().start(), arguments, false);

        let checked = body.replace('\u{200b}', "");
        assert!(form.message.contains(&format!("````\n{checked}\n````")), "{}", form.message);
        assert_eq!(form.schema["required"], json!(["file"]));
        assert_eq!(form.schema["properties"]["start"]["default"], false);

        let (result, issues) = (reply.ok(), github.issues());
        let key = result["request_id"].as_str().unwrap();
        assert_eq!((issues.len(), &*issues[0].title), (1, "--label=x"));
        assert_eq!(issues[0].body, format!("{checked}\n\n<!-- roomd:{key} -->"));
        assert_eq!(result["url"], "https://github.com/acme/widgets/issues/1");
        assert_eq!((&result["filed"], &result["started"]), (&json!(true), &json!(false)));
        assert!(issues[0].labels.is_empty());
        assert_eq!(cloud.cloudroom.count_writes(), 0);
    }
}

#[test]
#[ignore = "needs gh"]
fn the_start_box_alone_files_and_starts_nothing() {
    let (cloud, github) = cloud_and_github();
    let mut agent = cloud.world.launch().forms().start();
    let call = agent.start("issue_file", issue());
    let form = agent.form(call);
    agent.accept(&form, json!({"file": false, "start": true}));
    let error = agent.finish(call).error();
    assert_eq!((&error["code"], &error["filed"]), (&json!("consent_declined"), &json!(false)));
    assert_eq!((github.issues().len(), cloud.cloudroom.count_writes()), (0, 0));
}

#[test]
#[ignore = "needs gh"]
fn starting_spawns_a_thread_on_the_issue_without_asking_twice() {
    let (cloud, github) = cloud_and_github();
    cloud.world.set("ROOMD_CONFIRM_SPAWN", "*").set("CLOUDROOM_DEFAULT_MODEL", "thinker-9");
    let mut agent = cloud.world.launch().forms().start();
    let (form, reply) = file(&mut agent, issue(), true);
    assert!(form.message.contains("thinker-9"), "{}", form.message);

    let (result, threads) = (reply.ok(), cloud.cloudroom.threads());
    assert_eq!((threads.len(), &result["started"]), (1, &json!(true)));
    assert_eq!(result["thread"]["thread_id"], threads[0].id);
    assert!(reply.text().contains(&threads[0].id));
    let prompt = &threads[0].instructions()[0].text;
    for part in [result["url"].as_str().unwrap(), TITLE, BODY, "push"] {
        assert!(prompt.contains(part), "{part} in {prompt}");
    }
    assert_eq!(cloud.cloudroom.registrations(), [REPO]);
    assert!(github.issues()[0].labels.is_empty());
}

#[test]
#[ignore = "needs gh"]
fn a_default_provider_that_is_set_alone_starts_with_its_own_model() {
    let (cloud, _github) = cloud_and_github();
    cloud.world.set("CLOUDROOM_DEFAULT_PROVIDER", "codex");
    let (form, reply) = file(&mut cloud.world.launch().forms().start(), issue(), true);
    assert!(form.message.contains("its default model"), "{}", form.message);
    assert_eq!(reply.ok()["thread"]["requested_execution"]["model"], "default-model");
}

#[test]
#[ignore = "needs gh"]
fn the_longest_issue_is_shown_filed_and_sent_whole() {
    let (cloud, github) = cloud_and_github();
    let (title, body) = ("é".repeat(256), "word".repeat(4096));
    let arguments = json!({"repo": REPO, "title": title, "body": body});
    let (form, reply) = file(&mut cloud.world.launch().forms().start(), arguments, true);
    assert!(reply.ok().to_string().len() < 10_000);
    let sent = &cloud.cloudroom.instructions()[0].text;
    assert!(
        [&form.message, &github.issues()[0].body, sent].iter().all(|text| text.contains(&body))
    );
}

#[test]
#[ignore = "needs gh"]
fn doctor_says_whether_gh_is_logged_in() {
    let (cloud, _github) = cloud_and_github();
    assert!(cloud.world.roomd(&["doctor"]).stdout.contains("logged in as person"));
    cloud.world.unset("GH_TOKEN");
    assert!(cloud.world.roomd(&["doctor"]).stdout.contains("gh auth login"));
}

#[test]
#[ignore = "needs gh"]
fn with_a_start_label_it_labels_and_spawns_nothing() {
    let (cloud, github) = cloud_and_github();
    let mut agent = cloud.world.launch().forms().env("ROOMD_START_LABEL", "factory/ready").start();
    let (form, reply) = file(&mut agent, issue(), true);
    assert!(form.message.contains("factory/ready"));
    assert_eq!(
        (&reply.ok()["started"], &reply.ok()["label"]),
        (&json!(true), &json!("factory/ready"))
    );
    assert_eq!(github.issues()[0].labels, ["factory/ready"]);
    assert_eq!(cloud.cloudroom.count_writes(), 0);
}

#[test]
#[ignore = "needs gh"]
fn a_start_that_was_not_offered_is_ignored() {
    for (can_write, start_repos, reason) in
        [(true, "", "ROOMD_START_REPOS"), (false, REPO, "write")]
    {
        let (cloud, github) = cloud_and_github();
        github.add_repo(REPO, can_write);
        let mut agent = cloud.world.launch().forms().env("ROOMD_START_REPOS", start_repos).start();
        let (form, reply) = file(&mut agent, issue(), true);
        assert!(form.schema["properties"].get("start").is_none());
        assert!(form.message.contains(reason), "{}", form.message);
        assert_eq!(reply.ok()["started"], false);
        assert_eq!((github.issues().len(), cloud.cloudroom.count_writes()), (1, 0));
    }
}

#[test]
#[ignore = "needs gh"]
fn roomd_approve_asks_about_filing_and_then_about_starting() {
    let (cloud, github) = cloud_and_github();
    let mut agent = cloud.agent();
    for (title, start, threads) in [("Only filed", "", 0), ("Also started", "y", 1)] {
        let arguments = with(issue(), "title", title);
        assert_eq!(
            agent.call("issue_file", arguments.clone()).error()["code"],
            "needs_confirmation"
        );
        let mut terminal = cloud.world.roomd_on_terminal(&["approve"]);
        assert!(terminal.answer("y").contains(title));
        assert!(terminal.answer(start).contains("Start"));
        terminal.ok();
        agent.call("issue_file", arguments).ok();
        assert_eq!(cloud.cloudroom.threads().len(), threads);
    }
    assert_eq!(github.issues().len(), 2);
}
