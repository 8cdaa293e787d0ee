//! Each kind of change, and each state of the branch.

use roomd_tests::cloudroom::Route;
use roomd_tests::git::Entry::{File, Link, Script, Submodule};
use serde_json::json;

use crate::{BRANCH, Scene, assert_code};

fn numbered_lines(count: usize) -> String {
    (0..count).map(|number| format!("line {number}\n")).collect()
}

#[test]
fn commits_and_edits_become_one_commit_on_top_of_the_base() {
    let scene = Scene::with_sandbox(&[File("a.rs", "old\n")]);
    let (sandbox, before) = (scene.thread.checkout(), scene.own_state());
    let base = sandbox.head();
    sandbox.write("a.rs", "committed\n");
    sandbox.commit("Work");
    sandbox.sh("echo draft > draft.rs; echo '*.log' > .gitignore; echo ignored > debug.log");

    let result = scene.assert_comes_back();
    assert_eq!(scene.git_there(&["log", "-1", "--format=%P"]), base);
    assert_eq!((&result["branch"], &result["diffstat"]["files"]), (&json!(BRANCH), &json!(3)));
    assert_eq!((result.get("warning"), &result["ahead_of_sandbox"]), (None, &json!(false)));
    assert!(scene.checkout().text().contains("one local commit"));
    assert_eq!(scene.own_state(), before);
    assert_eq!(scene.repo.git(&["for-each-ref", "refs/roomd"]), "");
    assert_eq!(scene.cloud.cloudroom.count(Route::DiffFile), 0);
    assert_eq!(scene.cloud.cloudroom.count_writes(), 0);
}

#[test]
fn every_kind_of_change_comes_back_exactly() {
    let (long, other) = (numbered_lines(200), numbered_lines(40).replace("line", "row"));
    let scene = Scene::with_sandbox(&[
        File("edited", &long),
        File("moved", &other),
        File("moved and edited", &long.replace("line", "entry")),
        File("deleted", "gone\n"),
        File("emptied", "text\n"),
        File("touched", "same\n"),
        File("made executable", "true\n"),
        Script("made plain", "false\n"),
        File("crlf", "one\r\ntwo\r\n"),
        File("becomes a link", "file\n"),
        Link("becomes a file", "edited"),
        Link("retargeted", "edited"),
        File("becomes a folder", "was a file\n"),
        File("folder/inside", "was a folder\n"),
        File("picture", "\0old"),
        Submodule("vendor"),
    ]);
    scene.thread.checkout().sh(r#"
        sed 's/^line 100$/changed/' edited > new; printf 'no newline' >> new; mv new edited
        mv moved größe; mv 'moved and edited' '"quoted" \ name'; echo more >> '"quoted" \ name'
        rm deleted; : > emptied; : > empty; touch -t 203001010000 touched
        chmod +x 'made executable'; chmod -x 'made plain'
        printf 'one\r\n2\r\nlone\rreturn' > crlf
        rm 'becomes a link' 'becomes a file' retargeted 'becomes a folder'; rm -r folder
        ln -s crlf 'becomes a link'; echo text > 'becomes a file'; ln -s /nowhere retargeted
        mkdir 'becomes a folder'; echo child > 'becomes a folder/child'; echo flat > folder
        printf '\0new\377' > picture; printf 'caf\351\n' > latin-1; printf '\0' > 日本.png
        printf 'diff --git a/x b/x\n@@ -1 +1 @@\n\\ no\n' > "$(printf 'two\nlines')"
        git rm --quiet --cached vendor; rmdir vendor
    "#);
    assert_eq!(scene.assert_comes_back().get("notes"), None);
    assert_eq!(scene.read_there("crlf"), "one\r\n2\r\nlone\rreturn");
}

#[test]
fn a_file_whose_patch_is_cut_is_fetched_and_stored_as_git_would_store_it() {
    let scene = Scene::with_sandbox(&[File(".gitattributes", "*.bat text eol=crlf\n")]);
    let sandbox = scene.thread.checkout();
    sandbox.write("large.txt", numbered_lines(150_000));
    sandbox.write("large.bat", numbered_lines(60_000).replace('\n', "\r\n"));
    sandbox.commit("Work");
    sandbox.write("small.bat", "echo\r\n");
    assert_eq!(scene.assert_comes_back().get("notes"), None);
}

#[test]
fn only_untracked_files_over_a_mebibyte_come_unverified_and_are_named() {
    let scene = Scene::with_sandbox(&[]);
    let sandbox = scene.thread.checkout();
    // Together they are more than Cloudroom reads for one request.
    (0..9).for_each(|number| sandbox.write(&format!("part{number}"), vec![0; 1_000_000 + number]));
    sandbox.sh("chmod +x part8");
    sandbox.write("screenshot.png", vec![1; 1_100_000]);
    let notes = scene.assert_comes_back()["notes"].to_string();
    assert!(notes.contains("not executable: screenshot.png."), "{notes}");
}

#[test]
fn it_goes_on_top_of_what_was_pushed_however_large_that_is() {
    let scene = Scene::with_sandbox(&[]);
    let sandbox = scene.thread.checkout();
    (0..501).for_each(|number| sandbox.write(&format!("many/{number}"), ""));
    let pushed = sandbox.commit("Pushed");
    sandbox.push();
    sandbox.write("draft", "uncommitted\n");
    let first = scene.assert_comes_back();
    assert_eq!(scene.git_there(&["log", "-1", "--format=%P"]), pushed);

    sandbox.commit("Not pushed");
    assert_eq!(scene.assert_comes_back()["commit"], first["commit"]);
}

#[test]
fn a_base_that_the_sandbox_merged_in_is_not_taken_for_its_work() {
    let scene = Scene::with_sandbox(&[]);
    let sandbox = scene.thread.checkout();
    sandbox.write("mine", "pushed\n");
    sandbox.commit("Pushed");
    sandbox.push();
    scene.checkout().ok();
    scene.repo.push("main", Some("main"), &[File("AGENTS.md", "A teammate's\n")]);
    sandbox.sh("git fetch --quiet; git merge --quiet --no-edit origin/main; echo draft > draft");
    assert_eq!(scene.checkout_anyway().ok()["diffstat"]["files"], 2);
    scene.assert_comes_back();
}

#[test]
fn commits_of_others_that_the_sandbox_lacks_are_pointed_out() {
    let scene = Scene::with_sandbox(&[]);
    scene.thread.checkout().push();
    scene.repo.push(BRANCH, Some(BRANCH), &[File("theirs", "\n")]);
    scene.thread.checkout().write("draft", "uncommitted\n");
    assert!(scene.assert_comes_back()["notes"].to_string().contains("pushed branch has commits"));
}

#[test]
fn edits_that_cancel_out_add_no_commit() {
    let scene = Scene::with_sandbox(&[]);
    let sandbox = scene.thread.checkout();
    sandbox.push();
    sandbox.sh("echo staged > README.md; git add README.md; echo Widgets > README.md");
    let result = scene.checkout().ok();
    assert_eq!((&result["commit"], &result["unpushed"]), (&json!(sandbox.head()), &json!(false)));
}

#[test]
fn consent_covers_unpushed_files_and_only_the_content_that_was_shown() {
    let scene = Scene::with_sandbox(&[]);
    scene.thread.checkout().write(".envrc", "echo first\n");
    let first = assert_code(&scene.checkout(), "needs_confirmation");
    assert_eq!(first["risky_paths"][0]["path"], ".envrc");
    scene.assert_nothing_made();

    let mut agent = scene.launch().forms().start();
    let call = agent.start("thread_checkout", scene.arguments());
    let form = agent.form(call);
    assert!(form.message.contains(first["commit"].as_str().unwrap()));
    scene.thread.checkout().write(".envrc", "echo second\n");
    agent.accept(&form, json!({"confirm": true}));
    assert_ne!(agent.form(call).message, form.message);
    scene.assert_nothing_made();
}
