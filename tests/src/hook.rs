//! A `ROOMD_HOOK` made of shell commands, and what it has heard.

use std::fs;

use serde_json::{Deserializer, Value};

use crate::World;

/// A hook that keeps each event that it is given.
pub const RECORD: &str = "cat >>heard";

/// The hook runs these shell commands. This replaces the world's settings file.
pub fn set_hook(world: &World, commands: &str) {
    world.write_script("my hook", commands);
    world.write(".config/roomd/env", "ROOMD_HOOK=~/my hook\n");
}

/// The events that [`RECORD`] has kept, oldest first.
pub fn heard(world: &World) -> Vec<Value> {
    let text = fs::read(world.home().join("heard")).unwrap_or_default();
    Deserializer::from_slice(&text).into_iter().map_while(Result::ok).collect()
}
