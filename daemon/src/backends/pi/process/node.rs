//! The Node that runs Pi. One that is too old makes Pi die with a stack trace that does not say so.

use std::time::Duration;

use crate::backends::pi::error::Code;
use crate::backends::pi::task::clip;
use crate::core::child::Program;
use crate::core::{Caller, Error, Result};

const OLDEST: [u32; 2] = [22, 19];

/// The version of the `node` on the caller's `PATH`, if Pi can run on it.
pub async fn version(caller: &Caller) -> Result<String> {
    let unusable = |found: String| {
        let message = format!("Pi needs Node 22.19 or newer, and this agent's `node` {found}.");
        Error::new(Code::NodeUnusable, message)
    };
    let node = Program::new("node", caller.child_environment(), caller.core.paths.state());
    let output = node.args(["--version"]).run(Duration::from_secs(20)).await;
    let output = output.map_err(|failure| unusable(failure.to_string()))?;
    let version = clip(String::from_utf8_lossy(&output.stdout).trim(), 40);
    let numbers = version.trim_start_matches('v').split('.').map_while(|n| n.parse::<u32>().ok());
    if numbers.lt(OLDEST) { Err(unusable(format!("is {version}"))) } else { Ok(version) }
}
