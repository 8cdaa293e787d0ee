//! `roomd diff` for `git apply`, and on a terminal.

use std::fs;
use std::path::Path;
use std::process::Command;

use roomd_tests::git::Entry::{File, Link};
use roomd_tests::terminal::Terminal;
use roomd_tests::{Run, programs};

use crate::Scene;

impl Scene {
    fn diff_command(&self, folder: &Path, arguments: &[&str]) -> Command {
        let mut command = self.cloud.world.command(programs::roomd());
        command.current_dir(folder).args(["diff", &self.thread.id]).args(arguments);
        command
    }

    /// The tree that applying `roomd diff --patch`, run in `folder`, to `main` gives.
    #[track_caller]
    pub fn tree_after_patch(&self, folder: &Path, paths: &[&str]) -> String {
        let output = self.diff_command(folder, paths).arg("--patch").output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let patch = self.cloud.world.write("work.patch", output.stdout);
        self.repo.git(&["read-tree", "origin/main"]);
        self.repo.git(&[
            "apply",
            "--cached",
            "--allow-empty",
            "--whitespace=nowarn",
            patch.to_str().unwrap(),
        ]);
        self.repo.git(&["write-tree"])
    }
}

#[test]
fn a_patch_of_text_needs_no_clone() {
    let scene = Scene::with_sandbox(&[File("a", "one\r\ntwo\r\n"), File("b", "moved\n")]);
    let sandbox = scene.thread.checkout();
    sandbox.sh(r"printf 'one\r\n\033[2J' > a; mv b größe; : > empty; ln -s a link; chmod +x a");
    assert_eq!(scene.tree_after_patch(scene.cloud.world.home(), &[]), sandbox.tree());
}

#[test]
fn binary_files_are_added_in_a_clone_and_never_left_out() {
    let scene = Scene::with_sandbox(&[File("src/picture", "\0old")]);
    let sandbox = scene.thread.checkout();
    sandbox.sh(r"printf '\0new\377' > src/picture; printf 'caf\351\n' > src/latin-1");
    let only_src = sandbox.tree();
    sandbox.write("other", "text\n");
    let folder = scene.repo.clone.join("src");
    assert_eq!(scene.tree_after_patch(&folder, &[]), sandbox.tree());
    assert_eq!(scene.tree_after_patch(&folder, &["."]), sandbox.tree());
    assert_eq!(scene.tree_after_patch(&folder, &["./src/"]), only_src);
    scene.assert_nothing_made();

    let outside = Run::of(&mut scene.diff_command(scene.cloud.world.home(), &["--patch"]));
    assert_eq!(outside.stdout, "");
    assert!(outside.failed().contains("has to be made in a clone"));
}

#[test]
fn a_folder_can_take_the_place_of_a_renamed_link() {
    let scene = Scene::with_sandbox(&[Link("docs", "README.md")]);
    let sandbox = scene.thread.checkout();
    sandbox.sh("mv docs old-docs; mkdir docs; echo text > docs/index.md");
    assert_eq!(scene.tree_after_patch(&scene.repo.clone, &[]), sandbox.tree());
}

#[test]
fn a_terminal_gets_colours_through_the_pager_and_no_escape_of_the_sandboxs() {
    let scene = Scene::with_sandbox(&[]);
    scene.thread.checkout().write("README.md", "Gadgets\u{1b}[2J\n");
    let home = scene.cloud.world.home();
    let on_terminal = |pager: &str, arguments: &[&str], no_color: &str| {
        let mut command = scene.diff_command(home, arguments);
        command.env("PAGER", pager).env("TERM", "xterm").env("NO_COLOR", no_color);
        Terminal::start(&scene.cloud.world, &mut command).ok()
    };
    let (red, green) = ("\u{1b}[31m-Widgets", "\u{1b}[32m+Gadgets[2J");

    for arguments in [&[][..], &["--patch"]] {
        assert_eq!(on_terminal("cat > paged", arguments, ""), "");
        let paged = fs::read_to_string(home.join("paged")).unwrap();
        assert!(paged.contains(red) && paged.contains(green), "{paged:?}");
        assert!(!paged.contains("\u{1b}[2J") && paged.contains("1 hidden character"));
    }
    assert!(on_terminal("cat > paged", &["--no-pager"], "").contains(green));
    assert!(on_terminal("no-such-pager", &[], "").contains(green));
    let plain = on_terminal("", &[], "1");
    assert!(plain.contains("+Gadgets") && !plain.contains('\u{1b}'), "{plain:?}");
}
