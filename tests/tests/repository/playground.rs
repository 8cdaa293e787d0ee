//! `cargo playground`, with a script in the place of the person.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use roomd_tests::{Run, programs};

const SCRIPT: &str = r#"set -e
echo "home is $HOME"
test -z "$CLOUDRON_API_TOKEN"
roomd spawn --wait 'Fix the flaky checkout test'
roomd checkout last
cat ../shop.thr_*/notes/*
roomd run ~/plans/fan-out.toml
if roomd service install; then exit 1; fi
roomd events >/dev/null 2>&1 &
echo '{"jsonrpc": "2.0", "id": 1, "method": "ping"}' | (cd / && env -i ~/bin/playground-mcp)
"#;

#[test]
fn the_playground_leads_to_a_checkout_and_leaves_nothing_behind() {
    let outside = tempfile::tempdir().unwrap();
    let (home, temporary) = (outside.path().join("home"), outside.path().join("tmp"));
    let script = outside.path().join("script");
    fs::write(&script, SCRIPT).unwrap();
    fs::create_dir(&home).unwrap();
    fs::create_dir(&temporary).unwrap();

    let mut playground = Command::new(programs::named("playground"));
    playground.env("SHELL", "/bin/sh").env("TMPDIR", &temporary);
    playground.env("XDG_CONFIG_HOME", &home).env("ROOMD_STATE_DIR", &home);
    playground.env("CLOUDRON_API_TOKEN", "the person's own");
    let printed = Run::of(playground.stdin(File::open(script).unwrap())).ok();

    assert!(printed.contains("Cloudroom and its agents are simulated"), "{printed}");
    assert!(printed.contains("> Fix the flaky checkout test"), "{printed}");
    let is_empty = |folder: &Path| fs::read_dir(folder).unwrap().next().is_none();
    assert!(is_empty(&home) && is_empty(&temporary), "{printed}");
}
