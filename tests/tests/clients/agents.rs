//! How each real coding agent is run offline, against the scripted model.

use std::process::Command;

use roomd_tests::World;
use roomd_tests::model::Model;
use serde_json::json;

pub struct CodingAgent {
    /// Its program, and its name in `roomd setup`.
    pub name: &'static str,
    /// What it puts before the name of one of roomd's tools.
    pub prefix: &'static str,
    /// Points it at the model and turns off its updates and telemetry.
    pub configure: fn(&World, &Model),
    /// What comes before the prompt of a headless run.
    arguments: &'static [&'static str],
}

impl CodingAgent {
    pub fn command(&self, world: &World, prompt: &str) -> Command {
        let mut command = world.command(self.name);
        command.args(self.arguments).arg(prompt).current_dir(world.home().join("work"));
        command
    }
}

pub const PI: CodingAgent = CodingAgent {
    name: "pi",
    prefix: "mcp__room__",
    arguments: &["--no-session", "-p"],
    configure: |world, model| {
        let provider = json!({
            "baseUrl": format!("{}/v1", model.url()),
            "api": "openai-completions",
            "apiKey": "dummy",
            "models": [{"id": "scripted"}],
        });
        let settings = json!({"defaultProvider": "lab", "defaultModel": "scripted"});
        world.write(".pi/agent/models.json", json!({"providers": {"lab": provider}}).to_string());
        world.write(".pi/agent/settings.json", settings.to_string());
        world.set("PI_OFFLINE", "1");
    },
};

pub const CODEX: CodingAgent = CodingAgent {
    name: "codex",
    prefix: "mcp__room.",
    // With nobody to ask, Codex refuses writes. And it waits only a second for a server, which a
    // loaded machine can exceed.
    arguments: &[
        "exec",
        "--skip-git-repo-check",
        "--config=mcp_servers.room.default_tools_approval_mode='approve'",
        "--config=mcp_servers.room.required=true",
    ],
    configure: |world, model| {
        let settings = format!(
            "model = 'scripted'\nmodel_provider = 'lab'\ncheck_for_update_on_startup = false\n\
             [analytics]\nenabled = false\n\
             [model_providers.lab]\nname = 'lab'\nbase_url = '{}/v1'\nwire_api = 'responses'\n",
            model.url()
        );
        world.write(".codex/config.toml", settings);
    },
};

pub const CLAUDE: CodingAgent = CodingAgent {
    name: "claude",
    prefix: "mcp__room__",
    arguments: &["--allowedTools=mcp__room", "-p"],
    configure: |world, model| {
        world.set("ANTHROPIC_BASE_URL", model.url()).set("ANTHROPIC_API_KEY", "dummy");
        world.set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        world.set("DISABLE_TELEMETRY", "1").set("DISABLE_AUTOUPDATER", "1");
    },
};

pub const GEMINI: CodingAgent = CodingAgent {
    name: "gemini",
    prefix: "mcp_room_",
    arguments: &["--model=gemini-2.5-flash", "--approval-mode=yolo", "-p"],
    configure: |world, model| {
        let settings = json!({
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": false},
            "general": {"enableAutoUpdate": false},
        });
        let trusted = json!({world.home().to_str().unwrap(): "TRUST_FOLDER"});
        world.write(".gemini/settings.json", settings.to_string());
        world.write(".gemini/trustedFolders.json", trusted.to_string());
        world.set("GOOGLE_GEMINI_BASE_URL", model.url()).set("GEMINI_API_KEY", "dummy");
    },
};

pub const OPENCODE: CodingAgent = CodingAgent {
    name: "opencode",
    prefix: "room_",
    arguments: &["run"],
    configure: |world, model| {
        let provider = json!({
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": format!("{}/v1", model.url()), "apiKey": "dummy"},
            "models": {"scripted": {}},
        });
        let settings = json!({"model": "lab/scripted", "provider": {"lab": provider}});
        world.write(".config/opencode/opencode.json", settings.to_string());
        for feature in ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"] {
            world.set(&format!("OPENCODE_DISABLE_{feature}"), "1");
        }
        world.set("npm_config_offline", "true");
    },
};

/// Puts the pinned agents on the world's `PATH`, and gives them a folder to work in.
pub fn prepare(world: &World, agent: &CodingAgent) -> Model {
    roomd_tests::tools::program(agent.name);
    let model = Model::start();
    world.set("PATH", roomd_tests::tools::search_path());
    world.set("TMPDIR", world.write("tmp/.keep", "").parent().unwrap());
    world.write("work/.keep", "");
    (agent.configure)(world, &model);
    model
}
