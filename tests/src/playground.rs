//! A throwaway home with a sample clone and a simulated Cloudroom, for a person to try roomd in.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, iter};

use rustix::process::Signal;
use serde_json::json;

use crate::cloudroom::{Harness, Plan};
use crate::git::Entry::File;
use crate::git::Repository;
use crate::process::Process;
use crate::{Cloud, programs};

pub const REPO: &str = "acme/shop";

/// What a shell needs from the person's environment. Nothing else of it is passed on.
const TERMINAL_VARIABLES: [&str; 7] =
    ["TERM", "COLORTERM", "NO_COLOR", "LANG", "LC_ALL", "TZ", "USER"];

pub struct Playground {
    pub cloud: Cloud,
    pub repo: Repository,
}

impl Playground {
    pub fn start() -> Self {
        let cloud = Cloud::new();
        let world = &cloud.world;
        let repo = Repository::named(
            world,
            REPO,
            &[
                File("README.md", "# Shop\n\nA sample repository.\n"),
                File("packages/cart/index.js", "exports.total = (items) => items.length;\n"),
                File("packages/search/index.js", "exports.find = (word) => [word];\n"),
                File("packages/tax/index.js", "exports.rate = 0.2;\n"),
                File("packages/ui/index.js", "exports.title = 'Shop';\n"),
            ],
        );
        cloud.cloudroom.edit_catalog(|catalog| *catalog = Harness::realistic());
        cloud.cloudroom.set_plan(Plan { name: "pro", used: 120.0, limit: 1000.0, extra: 0.0 });
        cloud.cloudroom.add_project(REPO);
        cloud.cloudroom.add_origin(REPO, &repo.remote);
        world.set("CLOUDROOM_ALLOWED_GITHUB_REPOS", REPO).set("CLOUDROOM_GITHUB_REPO", REPO);
        for name in TERMINAL_VARIABLES {
            if let Some(value) = env::var_os(name) {
                world.set(name, value);
            }
        }
        let playground = Self { cloud, repo };
        playground.add_programs();
        playground.add_plans();
        playground.add_agent_entry();
        playground
    }

    /// Any program, set to run in the sample clone.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = self.cloud.world.command(program);
        command.current_dir(&self.repo.clone);
        command
    }

    /// An MCP server that any agent can start, from anywhere.
    pub fn server_program(&self) -> PathBuf {
        self.cloud.world.home().join("bin/playground-mcp")
    }

    /// A settings file that names that server.
    pub fn server_settings(&self) -> PathBuf {
        self.cloud.world.home().join("mcp.json")
    }

    fn add_programs(&self) {
        let world = &self.cloud.world;
        // A service manager would act on the person's own login, whatever the home folder.
        for manager in ["systemctl", "launchctl"] {
            self.write_script(manager, "echo 'The playground installs no service.' >&2\nexit 1");
        }
        let outer = env::var_os("PATH").unwrap_or_default();
        let own = [world.home().join("bin"), programs::directory().to_owned()];
        let path = env::join_paths(own.into_iter().chain(env::split_paths(&outer)));
        world.set("PATH", path.expect("a PATH"));

        world.write(".bashrc", "PS1='playground:\\W\\$ '\nsource <(roomd completions bash)\n");
        let zsh = "PS1='playground:%1~%# '\nautoload -U compinit && compinit -u\n";
        world.write(".zshrc", format!("{zsh}source <(roomd completions zsh)\n"));
    }

    fn add_plans(&self) {
        let plans = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/plans");
        for plan in fs::read_dir(plans).expect("the example plans").flatten() {
            let copy = format!("plans/{}", plan.file_name().display());
            self.cloud.world.write(&copy, fs::read(plan.path()).expect("a plan"));
        }
    }

    fn add_agent_entry(&self) {
        let quoted = |text: String| format!("'{}'", text.replace('\'', r"'\''"));
        let shim = self.command(programs::room_mcp());
        let variables = shim
            .get_envs()
            .filter_map(|(name, value)| Some(format!("{}={}", name.display(), value?.display())));
        let words = variables.chain(iter::once(shim.get_program().display().to_string()));
        let words: Vec<String> = words.map(quoted).collect();
        let clone = quoted(self.repo.clone.display().to_string());
        self.write_script(
            "playground-mcp",
            &format!("cd {clone} && exec env -i {}", words.join(" ")),
        );
        let servers = json!({"mcpServers": {"playground": {"command": self.server_program()}}});
        self.cloud.world.write("mcp.json", format!("{servers:#}\n"));
    }

    fn write_script(&self, name: &str, body: &str) {
        self.cloud.world.write_script(&format!("bin/{name}"), body);
    }
}

impl Drop for Playground {
    /// A shim or a command that is left running would start a new daemon, and make the folder again.
    fn drop(&mut self) {
        let daemon = self.cloud.world.daemon();
        let home = format!("HOME={}", self.cloud.world.home().display());
        for process in Process::with_variable(&home).into_iter().filter(|it| Some(*it) != daemon) {
            process.signal(Signal::KILL);
        }
    }
}
