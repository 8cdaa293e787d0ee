//! A world whose agents are pointed at a simulated Cloudroom.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Deserializer;

use crate::cloudroom::{Cloudroom, Variant};
use crate::{Agent, World, programs};

const CLI_LOG: &str = "room-cli-runs.jsonl";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Http,
    Cli,
}

pub struct Cloud {
    // First, so that the daemon is gone before the simulator gives up its port.
    pub world: World,
    pub cloudroom: Cloudroom,
    pub transport: Transport,
}

/// One run of the simulated `room-cli`.
#[derive(Debug, Deserialize)]
pub struct CliRun {
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: PathBuf,
    pub pid: u32,
}

impl Cloud {
    /// The usual set-up: HTTP to a newer server.
    pub fn new() -> Self {
        Self::with(Transport::Http, Variant::Newer)
    }

    /// The CLI is of the server's variant, until [`Self::use_cli`].
    pub fn with(transport: Transport, variant: Variant) -> Self {
        let (world, cloudroom) = (World::new(), Cloudroom::start(variant));
        world.set("CLOUDROOM_SERVER_URL", cloudroom.url());
        let cloud = Cloud { world, cloudroom, transport };
        if transport == Transport::Cli {
            cloud.world.set("ROOMD_TRANSPORT", "cli");
            cloud.world.set("CLOUDROOM_CLI_PATH", programs::room_cli());
            cloud.world.set("SIM_CLI_LOG", cloud.world.home().join(CLI_LOG));
            cloud.use_cli(variant);
        }
        cloud
    }

    /// Runs a test on both transports and both variants, each time from scratch.
    pub fn each(test: impl Fn(&Cloud)) {
        Self::each_variant(Transport::Http, &test);
        Self::each_variant(Transport::Cli, &test);
    }

    /// Runs a test on both variants. The output of a failed test ends with the one that failed.
    pub fn each_variant(transport: Transport, test: impl Fn(&Cloud)) {
        for variant in Variant::ALL {
            println!("--- {transport:?} transport, {variant:?} Cloudroom");
            test(&Cloud::with(transport, variant));
        }
    }

    /// Chooses the variant of `room-cli` for agents started from now on.
    pub fn use_cli(&self, variant: Variant) {
        let (name, value) = variant.cli_setting();
        self.world.set(name, value);
    }

    pub fn is_http(&self) -> bool {
        self.transport == Transport::Http
    }

    pub fn is_newer(&self) -> bool {
        self.cloudroom.variant() == Variant::Newer
    }

    /// An agent that may use Personal only.
    pub fn agent(&self) -> Agent {
        self.world.agent()
    }

    /// An agent that may also use these repositories, written `a/b,c/d`.
    pub fn agent_allowing(&self, repos: &str) -> Agent {
        self.world.launch().env("CLOUDROOM_ALLOWED_GITHUB_REPOS", repos).start()
    }

    /// Every run of `room-cli` so far, in order of starting.
    pub fn cli_runs(&self) -> Vec<CliRun> {
        let log = fs::read(self.world.home().join(CLI_LOG)).unwrap_or_default();
        Deserializer::from_slice(&log).into_iter().map_while(Result::ok).collect()
    }
}

impl Default for Cloud {
    fn default() -> Self {
        Self::new()
    }
}

/// A fresh `request_id`.
pub fn new_request_id() -> String {
    uuid::Uuid::new_v4().to_string()
}
