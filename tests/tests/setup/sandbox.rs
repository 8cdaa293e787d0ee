//! Gemini CLI's sandbox, in which the shim cannot work.

use roomd_tests::Cloud;
use serde_json::json;

use crate::doctor::Report;
use crate::machine::isolate_cloud;

#[test]
fn setup_and_doctor_name_what_turns_the_sandbox_on() {
    let Cloud { world, .. } = &isolate_cloud(Cloud::new());
    for (setting, variable, source) in [
        (json!(true), "", Some("`tools.sandbox` in ~/.gemini/settings.json")),
        (json!("docker"), "", Some("tools.sandbox")),
        (json!(false), "podman", Some("GEMINI_SANDBOX turns")),
        (json!(true), "False", None),
        (json!(null), "", None),
    ] {
        world.write(".gemini/settings.json", json!({"tools": {"sandbox": setting}}).to_string());
        world.set("GEMINI_SANDBOX", variable);
        let said = world.roomd(&["setup", "gemini"]).ok();
        let report = Report::of(world, &[]);
        match source {
            Some(source) => {
                assert!(said.contains(source), "{said}");
                report.expect("gemini", "warning", &[source, "GEMINI_SANDBOX=false"]);
            }
            None => assert!(!said.contains("sandbox") && !report.text().contains("sandbox")),
        }
    }
}
