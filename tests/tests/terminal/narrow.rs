//! Tables on a narrow terminal.

use roomd_tests::terminal::Terminal;
use roomd_tests::{Cloud, World};

use crate::running;

fn on_50_columns(world: &World, arguments: &[&str]) -> String {
    let mut command = world.command("sh");
    command.args(["-c", r#"stty cols 50 rows 50; exec roomd "$@""#, "sh"]).args(arguments);
    Terminal::start(world, command.env("NO_COLOR", "1")).finish().1
}

#[test]
fn tables_fit_50_columns() {
    let cloud = Cloud::new();
    cloud.cloudroom.add_project("acme-corporation/online-shop");
    cloud.world.set("CLOUDROOM_GITHUB_REPO", "acme-corporation/online-shop");
    let long = "Fix the flaky checkout test, and say why it failed";
    let [asking, done] = ["A", "B"].map(|name| running(&cloud, &format!("{long} {name}")));
    asking.0.set_title(long);
    asking.0.ask("approval");
    done.0.complete(long);

    let commands: [(&[&str], &str); 6] = [
        (&["wait", &asking.1, &done.1], "needs_input"),
        (&["ls"], "Fix the flaky"),
        (&["show", &done.0.id], "MESSAGE"),
        (&["requests"], &done.0.id),
        (&["call"], "thread_spawn"),
        (&["models"], "codex"),
    ];
    for (arguments, expected) in commands {
        let shown = on_50_columns(&cloud.world, arguments);
        assert!(shown.contains(expected), "{arguments:?}:\n{shown}");
        // A live view is drawn first, and then erased.
        let last_drawn = shown.rsplit("\u{1b}[?7h").next().unwrap();
        for line in last_drawn.lines() {
            assert!(line.chars().count() <= 50, "{arguments:?}: {line}\n{last_drawn}");
        }
    }
}
