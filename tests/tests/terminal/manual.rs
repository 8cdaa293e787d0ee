//! The manual keeps up with the program.

use roomd_tests::World;

use crate::text;

const COMMAND_LINE: &str = include_str!("../../../docs/command-line.md");
const HTTP: &str = include_str!("../../../docs/http.md");

#[test]
fn every_command_is_in_the_manual() {
    let help = World::new().roomd(&["--help"]).ok();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let listed = listed.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    let commands: Vec<&str> = listed.filter_map(|line| line.split_whitespace().next()).collect();
    assert!(commands.contains(&"spawn") && commands.contains(&"serve"), "{help}");
    for command in commands {
        let is_row = |end| COMMAND_LINE.contains(&format!("| `roomd {command}{end}"));
        assert!(is_row(' ') || is_row('`'), "docs/command-line.md lacks roomd {command}");
    }
}

#[test]
fn the_manual_has_every_route_and_no_other() {
    let world = World::new();
    world.roomd(&["requests"]).ok();
    let routes = world.get("/").json()["routes"].take();
    let mut served: Vec<String> =
        routes.as_array().unwrap().iter().map(|route| text(&route["path"])).collect();
    let rows = HTTP.lines().filter_map(|line| line.strip_prefix("| `GET "));
    let mut described: Vec<&str> =
        rows.filter_map(|row| row.split('`').next()).filter(|path| *path != "/").collect();
    served.sort();
    described.sort();
    assert_eq!(described, served);
}
