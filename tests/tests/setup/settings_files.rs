//! Settings files as people save them.

use roomd_tests::{Run, programs};
use serde_json::Value;

use crate::machine::{assert_says, bare};

const FILE: &str = ".config/roomd/env";

fn settings_from(text: &str) -> Value {
    let world = bare();
    world.write(FILE, text);
    let mut report: Value =
        serde_json::from_str(&world.roomd(&["doctor", "--json"]).stdout).unwrap();
    let settings = report["settings"].as_array_mut().unwrap().drain(..);
    settings.filter(|setting| setting["source"] == format!("~/{FILE}")).collect()
}

#[test]
fn a_file_gives_the_same_settings_however_it_was_saved() {
    let clean = settings_from("CLOUDROOM_GITHUB_REPO=acme/widgets\nCLOUDROOM_TIMEOUT_MS=9000\n");
    assert_eq!(clean.as_array().unwrap().len(), 2, "{clean}");
    for text in [
        "\u{feff}CLOUDROOM_GITHUB_REPO=acme/widgets\r\nCLOUDROOM_TIMEOUT_MS=9000",
        "# work\n\nexport CLOUDROOM_GITHUB_REPO=\"acme/widgets\"\n  CLOUDROOM_TIMEOUT_MS = '9000' # ms\n",
        "CLOUDROOM_GITHUB_REPO\u{a0}= acme/widgets \t\nCLOUDROOM_TIMEOUT_MS=1\nCLOUDROOM_TIMEOUT_MS=9000\n",
    ] {
        assert_eq!(settings_from(text), clean, "{text:?}");
    }
}

#[test]
fn lines_for_other_programs_are_ignored_as_node_ignores_them() {
    let world = bare();
    let text = b"app.profile=dev\nmy-name=1\n[section]\nGREETING=\"hi\" there\nCITY=K\xf6ln\n\
        # caf\xe9\nQUOTE=\"open\nCLOUDROOM_GITHUB_REPO=\"acme/widgets\"\n";
    world.write("shared.env", text);

    let greeting = world.launch().arg("--env-file=shared.env").spawn().handshake();
    assert_says(&greeting.result().to_string(), &["acme/widgets"]);
}

#[test]
fn a_file_in_utf16_is_refused_for_its_encoding() {
    let world = bare();
    let text = "\u{feff}ROOMD_CONFIRM_SPAWN=*\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    world.write(FILE, Vec::from_iter(text));

    let said = Run::of(&mut world.command(programs::room_mcp())).failed();
    assert_says(&said, &[FILE, "UTF-8"]);
}

#[test]
fn a_line_that_cannot_be_read_is_named_and_never_quoted() {
    for text in [
        &b"A=1\nCLOUDRON_API_TOKEN: hunter2\n"[..],
        b"A=1\r\nCLOUDRON_API_TOKEN=\"hunter2\r\nB=2",
        b"CLOUDRON_API_TOKEN=a\nhunter2\n",
        b"A=1\nCLOUDRON_API_TOKEN=hunter2 # caf\xe9\n",
    ] {
        let world = bare();
        world.write(FILE, text);

        let shim = Run::of(&mut world.command(programs::room_mcp()));
        let doctor = world.roomd(&["doctor"]);
        assert!(!doctor.status.success());
        for said in [shim.failed(), doctor.stdout, world.roomd(&["setup", "pi"]).failed()] {
            assert_says(&said, &[FILE, "line 2"]);
            assert!(!said.contains("hunter2"), "{said}");
        }
    }
}
