//! `cargo demo`, which checks each of its own results.

use std::process::Command;

use roomd_tests::{Run, programs};

#[test]
fn the_demo_runs_to_its_end_and_says_that_cloudroom_is_simulated() {
    let printed = Run::of(&mut Command::new(programs::named("demo"))).ok();
    assert!(printed.contains("Cloudroom is simulated"), "{printed}");
    assert!(printed.ends_with("Every result was as expected.\n"), "{printed}");
}
