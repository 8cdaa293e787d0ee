//! The two service managers: their files, how a path is written in them, and their commands.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, ensure};
use roomd_proto::paths::{self, Paths};
use roomd_shim::launch::Retry;
use roomd_shim::service::Service;

use crate::cli::program;

const LABEL: &str = "dev.roomd.daemon";
const SERVICE: &str = include_str!("../../../systemd/roomd.service");
const SOCKET: &str = include_str!("../../../systemd/roomd.socket");
/// Under the home folder, since the state folder may be the reason why the daemon cannot start.
const LAUNCHD_STDERR: &str = "Library/Logs/roomd-stderr.log";

const PLIST: &str = include_str!("../../../launchd/dev.roomd.daemon.plist");

/// How `systemctl --user` finds its manager. Some agents do not pass these on to the shim.
const BUS_VARIABLES: [&str; 2] = ["XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"];

#[derive(Clone, Copy, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Manager {
    Systemd,
    Launchd,
}

/// A manager's files, filled in for one program and one state folder.
pub struct Units {
    pub manager: Manager,
    program: PathBuf,
    /// The first is the one that names the program.
    pub files: Vec<(PathBuf, String)>,
    state_line: String,
}

impl Manager {
    pub const NATIVE: Self = if cfg!(target_os = "macos") { Self::Launchd } else { Self::Systemd };

    pub fn units(self, program: &Path, paths: &Paths) -> anyhow::Result<Units> {
        let (folder, templates): (_, &[_]) = match self {
            Self::Systemd => {
                (".config/systemd/user", &[("roomd.service", SERVICE), ("roomd.socket", SOCKET)])
            }
            Self::Launchd => ("Library/LaunchAgents", &[("dev.roomd.daemon.plist", PLIST)]),
        };
        let values = [
            ("PROGRAM", self.escape(program)?),
            ("STATE", self.escape(paths.state())?),
            ("STDERR", self.escape(&paths::home()?.join(LAUNCHD_STDERR))?),
            ("SOCKET", self.escape(paths.socket())?),
        ];
        // In one pass, so that a path which looks like a placeholder stays a path.
        let fill = |template: &str| -> String {
            let value_of = |part| values.iter().find(|(name, _)| *name == part);
            template.split('@').map(|part| value_of(part).map_or(part, |(_, text)| text)).collect()
        };
        let folder = paths::home()?.join(folder);
        let state_line = templates[0].1.lines().find(|line| line.contains("@STATE@"));
        Ok(Units {
            manager: self,
            program: program.to_owned(),
            files: templates.iter().map(|(name, text)| (folder.join(name), fill(text))).collect(),
            state_line: fill(state_line.unwrap_or_default().trim()),
        })
    }

    fn escape(self, path: &Path) -> anyhow::Result<String> {
        // systemd refuses these in a program's path however they are escaped.
        let quotes = if matches!(self, Self::Systemd) { "\"'\\" } else { "" };
        let barred = |c: char| c.is_control() || quotes.contains(c);
        let text = path.to_str().filter(|text| !text.contains(barred));
        let text = text.with_context(|| {
            format!("{self} cannot take a path with a quote, backslash or control code: {path:?}")
        })?;
        Ok(match self {
            Self::Systemd => text.replace('%', "%%"),
            Self::Launchd => text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        })
    }

    fn tool(self) -> anyhow::Result<PathBuf> {
        let name = match self {
            Self::Systemd => "systemctl",
            Self::Launchd => "launchctl",
        };
        which::which(name).with_context(|| format!("`{name}` is not on the PATH"))
    }

    fn run(self, arguments: &[&str]) -> anyhow::Result<()> {
        program::run(&self.tool()?, arguments).map(drop)
    }

    /// Fails where there is no session of this manager, as in a container or over plain `ssh`.
    pub fn reach(self) -> anyhow::Result<()> {
        match self {
            Self::Systemd => self.run(&["--user", "show", "--property=Version"]),
            Self::Launchd => self.run(&["print", &domain()]),
        }
    }

    /// Whether the manager would start the daemon, or has.
    pub fn is_loaded(self) -> bool {
        let asked = match self {
            Self::Systemd => self.run(&["--user", "is-active", "roomd.socket"]),
            Self::Launchd => self.run(&["print", &target()]),
        };
        asked.is_ok()
    }

    pub fn logs(self, paths: &Paths) -> String {
        match self {
            Self::Systemd => "journalctl --user -u roomd".to_owned(),
            Self::Launchd => format!("~/{LAUNCHD_STDERR} and {}", paths.log().display()),
        }
    }
}

impl Units {
    pub fn main_file(&self) -> &Path {
        &self.files[0].0
    }

    pub fn are_installed(&self) -> bool {
        self.main_file().exists()
    }

    pub fn are_current(&self) -> bool {
        self.files.iter().all(|(path, text)| fs::read_to_string(path).is_ok_and(|old| old == *text))
    }

    /// There is one service per user, and its shims must not be left waiting for it.
    pub fn ensure_same_state(&self) -> anyhow::Result<()> {
        ensure!(
            fs::read_to_string(self.main_file()).map_or(true, |old| old.contains(&self.state_line)),
            "{} serves another state folder. Run `roomd service uninstall` with the \
             ROOMD_STATE_DIR that it names",
            self.main_file().display()
        );
        Ok(())
    }

    /// What a shim needs to have the manager start the daemon.
    pub fn record(&self) -> anyhow::Result<Service> {
        let arguments = match self.manager {
            // Not `start`, which does nothing for a socket whose file was deleted.
            Manager::Systemd => ["--user", "restart", "roomd.socket"].map(String::from).to_vec(),
            Manager::Launchd => vec!["kickstart".to_owned(), target()],
        };
        let set = |name: &str| Some((name.to_owned(), env::var(name).ok()?));
        Ok(Service {
            unit: self.main_file().to_owned(),
            daemon: self.program.clone(),
            tool: self.manager.tool()?,
            arguments,
            variables: BUS_VARIABLES.into_iter().filter_map(set).collect(),
        })
    }

    pub fn load(&self) -> anyhow::Result<()> {
        let manager = self.manager;
        match manager {
            Manager::Systemd => {
                manager.run(&["--user", "daemon-reload"])?;
                // It starts at login too, so that a batch goes on after a reboot.
                manager.run(&["--user", "enable", "roomd.service"])?;
                manager.run(&["--user", "enable", "--now", "roomd.socket"])
            }
            Manager::Launchd => {
                manager.run(&["enable", &target()])?;
                manager.run(&["bootstrap", &domain(), &self.main_file().to_string_lossy()])
            }
        }
    }

    pub fn unload(&self) -> anyhow::Result<()> {
        let manager = self.manager;
        match manager {
            Manager::Systemd => {
                manager.run(&["--user", "stop", "roomd.socket", "roomd.service"])?;
                manager.run(&["--user", "disable", "roomd.socket", "roomd.service"])
            }
            Manager::Launchd if manager.is_loaded() => {
                manager.run(&["bootout", &target()])?;
                // That returns early, and the label cannot be used again until the job has gone.
                let mut retry = Retry::new();
                while manager.is_loaded() && retry.pause() {}
                Ok(())
            }
            Manager::Launchd => Ok(()),
        }
    }
}

fn domain() -> String {
    format!("gui/{}", roomd_proto::sys::uid())
}

fn target() -> String {
    format!("{}/{LABEL}", domain())
}
