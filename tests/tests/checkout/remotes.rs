//! Finding the remote, and the environment in which git runs.

use std::fs;

use roomd_tests::git::Entry::File;

use crate::{BRANCH, Scene, assert_code};

impl Scene {
    /// Renames `origin`, gives it this URL, and has git find the bare repository under it.
    fn respell(&self, url: &str) {
        self.repo.git(&["remote", "rename", "origin", "hub"]);
        self.repo.git(&["remote", "set-url", "hub", url]);
        let rule = format!("url.{}.insteadOf", self.repo.remote.display());
        self.repo.git(&["config", &rule, url]);
    }

    /// An `ssh` that knows the alias `work`, and serves the bare repositories itself.
    fn with_stand_in_ssh(&self) -> String {
        let body = r#"
            if [ "$1" = -G ]; then
                [ "$3" = work ] && echo "hostname github.com" || echo "hostname $3"
                exit
            fi
            for last; do :; done
            cd "$HOME/github" && eval "git ${last#git-}""#;
        self.script("bin/ssh", body);
        self.repo.git(&["config", "protocol.ssh.allow", "always"]);
        self.path_with_own_programs()
    }
}

#[test]
fn the_remote_is_found_whatever_its_name_and_spelling() {
    for url in [
        "git@github.com:acme/widgets.git",
        "github.com:/Acme/Widgets",
        "ssh://git@github.com/acme/widgets.git",
        "ssh://git@ssh.github.com:443/acme/widgets",
        "https://me:secret@GitHub.com/ACME/widgets/",
        "git://github.com/acme/widgets.git",
    ] {
        let scene = Scene::new();
        scene.push_a_fix();
        scene.respell(url);
        scene.repo.git(&["remote", "add", "origin", "https://github.com/me/widgets.git"]);
        scene.checkout().ok();
        assert_eq!(
            scene.git_there(&["rev-parse", "--abbrev-ref", "@{u}"]),
            format!("hub/{BRANCH}")
        );
    }
}

#[test]
fn a_shorthand_or_an_ssh_alias_leads_to_the_remote() {
    for (url, is_found) in
        [("gh:acme/widgets", true), ("work:acme/widgets.git", true), ("other:acme/widgets", false)]
    {
        let scene = Scene::new();
        scene.push_a_fix();
        scene.repo.git(&["config", "url.git@github.com:.insteadOf", "gh:"]);
        scene.repo.git(&["remote", "set-url", "origin", url]);
        let mut agent = scene.launch().env("PATH", scene.with_stand_in_ssh()).start();
        let reply = scene.checkout_by(&mut agent);
        assert_eq!(!reply.is_error(), is_found, "{url}: {}", reply.text());
    }
}

#[test]
fn a_look_alike_remote_or_no_repository_is_refused() {
    for url in ["https://github.com.evil.example/acme/widgets", "https://gitlab.com/acme/widgets"] {
        let scene = Scene::new();
        scene.push_a_fix();
        scene.respell(url);
        let error = assert_code(&scene.checkout(), "wrong_repository");
        assert!(error["guidance"].as_str().unwrap().contains("gh repo clone acme/widgets"));
        assert_code(&scene.checkout_by(&mut scene.cloud.agent()), "wrong_repository");
        scene.assert_nothing_made();
    }
}

#[test]
fn git_runs_with_the_callers_settings_and_not_another_agents() {
    let scene = Scene::new();
    scene.push_a_fix();
    let url = "https://me:hunter2@github.com/acme/widgets.git";
    scene.repo.git(&["remote", "set-url", "origin", url]);
    let rule = format!("url.{}.insteadOf", scene.repo.remote.display());
    let launch = scene.launch().env("GIT_CONFIG_COUNT", "1").env("GIT_CONFIG_KEY_0", rule);
    let mut equipped = launch.env("GIT_CONFIG_VALUE_0", url).start();

    assert_code(&scene.checkout(), "git_failed");
    scene.checkout_by(&mut equipped).ok();
}

#[test]
fn an_inherited_git_dir_changes_nothing() {
    let scene = Scene::new();
    let commit = scene.push_a_fix();
    let decoy = scene.cloud.world.home().join("decoy");
    scene.repo.git(&[
        "clone",
        "--quiet",
        "https://github.com/acme/widgets.git",
        decoy.to_str().unwrap(),
    ]);
    let state = || {
        let files = [".git/index", ".git/config"].map(|file| fs::read(decoy.join(file)).unwrap());
        (files, scene.repo.git_in(&decoy, &["for-each-ref"]), scene.own_state())
    };
    let before = state();

    let mut launch = scene.launch().env("GIT_NAMESPACE", "other");
    for (name, path) in [
        ("GIT_DIR", ".git"),
        ("GIT_COMMON_DIR", ".git"),
        ("GIT_WORK_TREE", ""),
        ("GIT_INDEX_FILE", ".git/index"),
        ("GIT_OBJECT_DIRECTORY", ".git/objects"),
        ("GIT_CONFIG", ".git/config"),
    ] {
        launch = launch.env(name, decoy.join(path));
    }
    scene.checkout_by(&mut launch.start()).ok();
    assert_eq!(scene.git_there(&["rev-parse", "HEAD"]), commit);
    assert_eq!(scene.git_there(&["status", "--porcelain"]), "");
    assert_eq!(state(), before);
}

#[test]
fn a_refspec_that_mirrors_branches_moves_none_of_the_persons() {
    let scene = Scene::new();
    scene.repo.git(&["branch", "develop"]);
    scene.repo.git(&["config", "remote.origin.fetch", "+refs/heads/*:refs/heads/*"]);
    scene.push_to("develop", "main", &[File("README.md", "Theirs\n")]);
    scene.checkout().ok();
    assert_eq!(scene.repo.git(&["rev-parse", "develop"]), scene.repo.git(&["rev-parse", "main"]));
}
