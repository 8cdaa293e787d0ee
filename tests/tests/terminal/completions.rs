//! Real shells completing ids.

use roomd_tests::cloudroom::CloudThread;
use roomd_tests::terminal::Terminal;
use roomd_tests::{Cloud, Run, World};

use crate::titled;

fn with_a_thread() -> (Cloud, CloudThread) {
    let cloud = Cloud::new();
    let thread = titled(&cloud, "Notes: $(touch pwned)\nforged");
    cloud.world.roomd(&["ls"]).ok();
    (cloud, thread)
}

/// What bash offers for the last word.
fn bash_offers(world: &World, words: &[&str]) -> String {
    let script = r#"eval "$(roomd completions bash)"
        COMP_WORDS=(roomd "$@") COMP_CWORD=$#
        handler=$(complete -p roomd | sed 's/.*-F \([^ ]*\).*/\1/')
        "$handler" roomd "${COMP_WORDS[$#]}" "${COMP_WORDS[$# - 1]}"
        echo "${COMPREPLY[*]}""#;
    let offered = Run::of(world.command("bash").args(["-c", script, "bash"]).args(words)).ok();
    offered.trim_end().to_owned()
}

#[test]
fn bash_completes_ids_and_starts_no_daemon_for_it() {
    let (cloud, thread) = with_a_thread();
    let world = &cloud.world;
    assert_eq!(bash_offers(world, &["show", ""]), format!("last {}", thread.id));
    assert_eq!(bash_offers(world, &["logs", "-f", "thr"]), thread.id);
    assert_eq!(bash_offers(world, &["logs", "--fol"]), "--follow");
    assert_eq!(bash_offers(world, &["tell", "--mode", "st"]), "steer");
    assert_eq!(bash_offers(world, &["spawn", "thr"]), "");
    assert!(!world.home().join("pwned").exists());

    world.terminate_daemon();
    assert_eq!(bash_offers(world, &["show", ""]), "last");
    assert_eq!(world.daemon_pid(), None);
}

#[test]
#[ignore = "needs fish"]
fn fish_completes_ids_with_their_titles() {
    let (cloud, thread) = with_a_thread();
    let script = "roomd completions fish | source; complete -C 'roomd wait thr'";
    let offered = Run::of(cloud.world.command("fish").args(["--no-config", "-c", script])).ok();
    assert_eq!(offered, format!("{}\tcompleted Notes: $(touch pwned) forged\n", thread.id));
}

#[test]
#[ignore = "needs zsh"]
fn zsh_completes_ids() {
    let (cloud, thread) = with_a_thread();
    let world = &cloud.world;
    world.write(".zfunc/_roomd", world.roomd(&["completions", "zsh"]).ok());
    world.write(".zshrc", "fpath+=(~/.zfunc); autoload compinit; compinit -u; PS1='ready> '");
    let mut zsh = Terminal::start(world, world.command("zsh").arg("-i").env("TERM", "xterm"));
    zsh.expect("ready> ");
    zsh.type_text("roomd show thr\t");
    zsh.expect(&thread.id[3..]);
    assert!(!world.home().join("pwned").exists());
}
