//! A real agent's interactive interface, on a pseudo-terminal.

use std::thread;

use roomd_tests::World;
use roomd_tests::process::Process;
use roomd_tests::screen::Screen;
use rustix::process::Signal;

use crate::agents::CodingAgent;

const ROWS: u16 = 50;
const COLUMNS: u16 = 120;

/// Dropping it ends the agent and all that it started, such as Codex's shared server.
pub struct Interface {
    pub screen: Screen,
}

impl Interface {
    /// Gives the prompt on the command line, so that no key is ever pressed.
    pub fn start(world: &World, agent: &CodingAgent, prompt: &str) -> Self {
        let mut command = world.command(agent.name);
        command.args(agent.interactive).arg(prompt).current_dir(world.home().join("work"));
        Self { screen: Screen::start(world, &command, COLUMNS, ROWS) }
    }
}

impl Drop for Interface {
    fn drop(&mut self) {
        if thread::panicking() {
            println!("The agent's screen:\n{}", self.screen.text());
        }
        let started = Process::find(self.screen.terminal.pid()).map(Process::descendants);
        for process in started.into_iter().flatten() {
            process.signal(Signal::KILL);
        }
    }
}
