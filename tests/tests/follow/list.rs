//! Finding work again.

use roomd_tests::cloudroom::{Background, NewThread, PERSONAL};
use roomd_tests::{Agent, Cloud, eventually};
use serde_json::{Value, json};

use crate::support::{Follows, held_thread, text};

fn ids(agent: &mut Agent, arguments: Value) -> Vec<String> {
    let listed = agent.call("thread_list", arguments).ok();
    listed["threads"].as_array().unwrap().iter().map(|row| text(&row["thread_id"])).collect()
}

#[test]
fn those_that_need_the_person_come_first() {
    Cloud::each(|cloud| {
        let [asking, running, failed, done] = [(); 4].map(|()| held_thread(cloud));
        cloud.cloudroom.add_thread_with(NewThread { local: true, ..Default::default() });
        held_thread(cloud).archive();
        for thread in [&asking, &running, &failed] {
            thread.send("work");
        }
        asking.ask("approval");
        failed.fail("broke");

        let mut agent = cloud.agent();
        let listed = ids(&mut agent, json!({}));
        assert_eq!((&listed[..2], listed.len()), (&[asking.id.clone(), running.id.clone()][..], 4));
        for (state, thread) in
            [("needs_input", asking), ("running", running), ("failed", failed), ("completed", done)]
        {
            assert_eq!(ids(&mut agent, json!({ "state": state })), [thread.id]);
        }
    });
}

#[test]
fn search_finds_titles_prompts_and_answers_as_plain_text() {
    Cloud::each(|cloud| {
        let [english, korean, chinese] = [(); 3].map(|()| held_thread(cloud));
        english.set_title("Café billing");
        for (thread, prompt, answer) in [
            (&english, "Rename parse_date AND (more)", "Migrations are \"ready\"*"),
            (&korean, "결제 모듈의 오류를 고쳐줘", "테스트가 통과했습니다"),
            (&chinese, "修复登录页面的bug", "已经完成部署"),
        ] {
            thread.send(prompt);
            thread.complete(answer);
        }
        let mut agent = cloud.agent();
        for (query, thread) in [
            ("cafe", &english),
            ("BILLING migration", &english),
            ("parse_date AND (", &english),
            ("\"ready\"* -", &english),
            ("오류", &korean),
            ("결제 통과", &korean),
            ("登录", &chinese),
            ("部署 bug", &chinese),
        ] {
            assert_eq!(ids(&mut agent, json!({ "query": query })), [&*thread.id], "{query}");
        }
        for query in ["billing OR 오류", "录登", "NEAR(a b)", "words:cafe", "\"", "*"] {
            assert_eq!(ids(&mut agent, json!({ "query": query })), [""; 0], "{query}");
        }
    });
}

#[test]
fn the_allowlist_covers_what_another_agent_has_cached() {
    let cloud = Cloud::new();
    let private = cloud.cloudroom.add_thread(&cloud.cloudroom.add_project("acme/private"));
    let personal = cloud.cloudroom.add_thread(PERSONAL);
    cloud.cloudroom.add_thread(&cloud.cloudroom.add_project_with_remote("elsewhere", None));
    let (mut insider, mut outsider) = (cloud.agent_allowing("acme/private"), cloud.agent());

    assert_eq!(ids(&mut insider, json!({ "query": "around" })).len(), 2);
    assert_eq!(ids(&mut insider, json!({ "github_repo": "Acme/Private" })), [private.id]);
    assert_eq!(ids(&mut outsider, json!({ "query": "around" })), [personal.id]);
    let refusal = outsider.call("thread_list", json!({ "github_repo": "acme/private" })).error();
    assert_eq!(refusal["code"], "repository_not_allowed");
}

#[test]
fn pages_cover_every_thread_once_and_stay_small() {
    let cloud = Cloud::new();
    let mut all = cloud.cloudroom.seed_threads(PERSONAL, 450, 1);
    all[..100].iter().for_each(|id| cloud.cloudroom.thread(id).set_title(&"긴|`".repeat(60)));
    let (mut agent, mut seen, mut cursor) = (cloud.agent(), Vec::new(), Value::Null);
    loop {
        let reply = agent.call("thread_list", json!({ "limit": 100, "cursor": cursor }));
        assert!(
            reply.text().len() < 10_000 && reply.ok().to_string().len() < 10_000,
            "{}",
            reply.text().len()
        );
        seen.extend(
            reply.ok()["threads"].as_array().unwrap().iter().map(|row| text(&row["thread_id"])),
        );
        cursor = reply.ok()["next_cursor"].take();
        if cursor.is_null() {
            break;
        }
    }
    seen.sort();
    all.sort();
    assert_eq!(seen, all);
    assert_eq!(agent.call("thread_list", json!({ "cursor": "page 2" })).error()["field"], "cursor");
}

#[test]
fn a_list_follows_changes_and_costs_nothing_between_them() {
    let cloud = Cloud::new();
    let (old, mut agent) = (held_thread(&cloud), cloud.agent());
    assert_eq!(ids(&mut agent, json!({})), [&*old.id]);

    let (_, own) = agent.spawn("find the needle");
    assert_eq!(ids(&mut agent, json!({ "query": "needle" })), [&*own]);
    old.send("a needle here too");
    eventually("the other prompt is found", || {
        ids(&mut agent, json!({ "query": "needle" })) == [old.id.clone(), own.clone()]
    });
    old.delete();
    eventually("the deleted thread is gone, at no cost", || {
        cloud.cloudroom.forget_requests();
        ids(&mut agent, json!({})) == [own.clone()] && cloud.cloudroom.count_all() == 0
    });
}

#[test]
fn a_search_finds_the_same_threads_near_the_top_of_the_list_and_far_down() {
    let cloud = Cloud::new();
    let mut wanted = Vec::new();
    for number in 0..180 {
        let thread = cloud.cloudroom.add_thread(PERSONAL);
        let word = ["Refactor", "refactoring", "RÉFACTORS", "prefactor", "refacto"][number % 5];
        thread.set_title(&format!("{word} part{number}"));
        wanted.extend((number % 5 < 3).then_some(thread.id));
    }
    wanted.sort();
    // Enough further texts with the word to make it a common one.
    let common = cloud.cloudroom.thread(&wanted[0]);
    (0..1600).for_each(|_| drop(common.send("refactor part")));
    let mut agent = cloud.agent();
    for query in ["refactor", "réfactor", "part REFACTOR"] {
        let listed = cloud.world.roomd(&["ls", query, "--all", "--json"]).ok();
        let listed: Value = serde_json::from_str(&listed).unwrap();
        let threads = listed["threads"].as_array().unwrap().iter();
        let mut found: Vec<_> = threads.map(|thread| text(&thread["thread_id"])).collect();
        found.sort();
        assert_eq!(found, wanted, "{query}");
    }
    assert_eq!(ids(&mut agent, json!({ "query": "refactor part0" })).len(), 1);
}

#[test]
fn a_huge_word_spoils_no_search_for_its_neighbours() {
    let cloud = Cloud::new();
    let thread = cloud.cloudroom.add_thread(PERSONAL);
    thread.send(&format!("zebra zebrx{}", "ж".repeat(17_000)));
    let mut agent = cloud.agent();
    for query in ["zebra", "zebr"] {
        assert_eq!(ids(&mut agent, json!({ "query": query })), [&*thread.id], "{query}");
    }
}

#[test]
fn a_lost_change_notice_does_not_leave_a_thread_running_for_ever() {
    for arguments in [json!({}), json!({ "state": "completed" })] {
        let cloud = Cloud::new();
        let (thread, mut agent) = (held_thread(&cloud), cloud.agent());
        thread.send("work");
        let running = json!({ "state": "running" });
        eventually("the list is served from the cache", || {
            cloud.cloudroom.forget_requests();
            ids(&mut agent, running.clone()) == [&*thread.id] && cloud.cloudroom.count_all() == 0
        });

        cloud.cloudroom.drop_notices();
        thread.complete("Quietly.");
        // The daemon's clock cannot be moved on, so the entry is made older instead.
        let cache = rusqlite::Connection::open(cloud.world.paths().cache()).unwrap();
        cache.execute("UPDATE threads SET as_of = as_of - 31000", []).unwrap();

        let listed = agent.call("thread_list", arguments).ok();
        assert_eq!(listed["threads"][0]["state"], "completed", "{listed}");
        assert!(cloud.cloudroom.notices_dropped() > 0);
    }
}

#[test]
fn an_idle_thread_with_background_work_stays_first_when_its_entry_has_expired() {
    let cloud = Cloud::new();
    let (thread, mut agent) = (held_thread(&cloud), cloud.agent());
    thread.send("work");
    thread.start_background(Background::Command, "npm test");
    thread.complete("The suite is running.");
    for _ in 0..3 {
        cloud.cloudroom.add_thread(PERSONAL).send("newer");
    }
    let first = json!({ "limit": 1 });
    eventually("its events are read", || {
        ids(&mut agent, json!({ "state": "running" })) == [&*thread.id]
    });

    let cache = rusqlite::Connection::open(cloud.world.paths().cache()).unwrap();
    cache.execute("UPDATE threads SET as_of = as_of - 31000", []).unwrap();
    assert_eq!(ids(&mut agent, first), [&*thread.id]);
}
