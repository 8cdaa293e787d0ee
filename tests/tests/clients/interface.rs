//! A real agent's interactive interface, on a pseudo-terminal.

use std::thread;

use roomd_tests::World;
use roomd_tests::process::Process;
use roomd_tests::terminal::Terminal;
use rustix::process::Signal;

use crate::agents::CodingAgent;

const ROWS: u16 = 50;
const COLUMNS: u16 = 120;

/// Dropping it ends the agent and all that it started, such as Codex's shared server.
pub struct Interface(Terminal);

impl Interface {
    /// Gives the prompt on the command line, so that no key is ever pressed.
    pub fn start(world: &World, agent: &CodingAgent, prompt: &str) -> Self {
        // In a session of its own, the agent cannot reach the terminal that runs the tests.
        let launcher = format!("stty rows {ROWS} cols {COLUMNS} && exec setsid --ctty \"$@\"");
        let mut command = world.command("sh");
        command.args(["-c", &launcher, "sh", agent.name]).args(agent.interactive).arg(prompt);
        command.env("TERM", "xterm-256color").current_dir(world.home().join("work"));
        Self(Terminal::start(world, &mut command))
    }

    pub fn screen(&self) -> String {
        let mut parser = vt100::Parser::new(ROWS, COLUMNS, 0);
        parser.process(&self.0.printed());
        parser.screen().contents()
    }
}

impl Drop for Interface {
    fn drop(&mut self) {
        if thread::panicking() {
            println!("The agent's screen:\n{}", self.screen());
        }
        let started = Process::find(self.0.pid()).map(Process::descendants);
        for process in started.into_iter().flatten() {
            process.signal(Signal::KILL);
        }
    }
}
