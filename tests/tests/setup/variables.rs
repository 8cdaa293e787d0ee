//! `roomd setup --env` for a variable that has a value already.

use roomd_tests::World;
use serde_json::{Value, json};

use crate::machine::{assert_says, bare, read_json, shim, snapshot};

const FILE: &str = ".cursor/mcp.json";
const REPOS: &str = "CLOUDROOM_ALLOWED_GITHUB_REPOS";

fn set_up(world: &World, assignment: &str) -> String {
    world.roomd(&["setup", "cursor", "--env", assignment]).ok()
}

fn allowed(world: &World) -> Value {
    read_json(world, FILE)["mcpServers"]["room"]["env"][REPOS].take()
}

#[test]
fn a_replaced_value_is_shown_with_the_way_to_keep_it() {
    let world = bare();
    assert!(!set_up(&world, &format!("{REPOS}=acme/widgets")).contains(REPOS));

    let said = set_up(&world, &format!("{REPOS}=acme/gadgets"));
    assert_says(&said, &["was `acme/widgets`", "now `acme/gadgets`", "REPOS+=OWNER/NAME"]);

    for outcome in ["updated", "unchanged"] {
        assert_says(&set_up(&world, &format!("{REPOS}+=acme/widgets")), &[outcome]);
        assert_eq!(allowed(&world), "acme/gadgets,acme/widgets");
    }
}

#[test]
fn a_list_in_the_settings_file_is_extended_and_not_hidden() {
    let world = bare();
    world.write(".config/roomd/env", format!("{REPOS}=acme/a, acme/b\n"));
    assert_says(&set_up(&world, &format!("{REPOS}+=acme/c")), &["was `acme/a, acme/b`"]);
    assert_eq!(allowed(&world), "acme/a,acme/b,acme/c");
}

#[test]
fn one_command_cannot_drop_its_own_first_value() {
    let world = bare();
    let (first, second) = (format!("{REPOS}=acme/a"), format!("{REPOS}=acme/b"));
    let said = world.roomd(&["setup", "cursor", "--env", &first, "--env", &second]).failed();
    assert_says(&said, &["twice", "+="]);
    assert!(snapshot(&world).is_empty());
}

#[test]
fn an_old_value_that_is_secret_is_neither_shown_nor_copied() {
    let world = bare();
    world.write(".config/roomd/env", "HTTPS_PROXY=http://me:hunter2@localhost:3128\n");
    let refusal = world.roomd(&["setup", "cursor", "--env", "HTTPS_PROXY+=x"]).failed();
    assert_says(&refusal, &["secret"]);

    let entry = json!({"command": shim(), "env": {"GH_TOKEN": "hunter2"}});
    world.write(FILE, json!({"mcpServers": {"room": entry}}).to_string());
    let said = set_up(&world, "GH_TOKEN=");
    assert_says(&said, &["(hidden)", "now unset"]);
    assert!(!(said + &refusal).contains("hunter2"));
}

#[test]
fn a_value_written_as_a_number_counts() {
    let world = bare();
    let entry = json!({"command": shim(), "env": {"CLOUDROOM_TIMEOUT_MS": 9000}});
    world.write(FILE, json!({"mcpServers": {"room": entry}}).to_string());
    assert_says(&set_up(&world, "CLOUDROOM_TIMEOUT_MS=8000"), &["was `9000`"]);
}
