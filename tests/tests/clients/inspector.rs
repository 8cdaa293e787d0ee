//! The MCP Inspector's check that every tool's schema is portable.

use roomd_tests::cloudron::Cloudron;
use roomd_tests::{Cloud, Run, World, programs, tools};

/// As the daemon itself lists them, so that a new toolset cannot be forgotten here.
fn every_toolset(world: &World) -> String {
    let refusal = Run::of(world.command(programs::room_mcp()).env("ROOMD_TOOLSETS", "?")).failed();
    refusal.split_once("may list only:").unwrap().1.trim().to_owned()
}

#[test]
#[ignore = "needs the MCP Inspector"]
fn the_strict_schema_check_has_no_warning_in_either_era() {
    let (Cloud { world, cloudroom, .. }, cloudron) = (&Cloud::new(), Cloudron::start());
    world.set("PATH", tools::search_path());
    // The Inspector passes on few variables, so these go in the settings file.
    let (toolsets, url) = (every_toolset(world), cloudroom.url());
    let ours = [("ROOMD_TOOLSETS", &*toolsets), ("CLOUDROOM_SERVER_URL", &*url)];
    let lines =
        ours.into_iter().chain(cloudron.env()).map(|(name, value)| format!("{name}={value}\n"));
    world.write(".config/roomd/env", String::from_iter(lines));
    let expected = world.agent().tool_names().len();

    for era in ["legacy", "modern"] {
        let mut inspector = world.command(tools::program("mcp-inspector"));
        inspector.arg("--cli").arg(programs::room_mcp()).args(["--protocol-era", era]);
        let run = Run::of(inspector.args(["--method", "tools/list", "--strict"]));

        // Warnings go to stderr, and leave the exit status at 0.
        assert_eq!(run.stderr, "", "{era}");
        assert_eq!(run.json()["tools"].as_array().unwrap().len(), expected, "{era}");
    }
}
