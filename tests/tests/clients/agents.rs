//! How each real coding agent is run offline, against the scripted model.

use std::fs;
use std::process::Command;

use roomd_tests::model::{Conversation, Model, Reply};
use roomd_tests::{Cloud, World};
use serde_json::{Value, json};

pub struct CodingAgent {
    /// Its program, and its name in `roomd setup`.
    pub name: &'static str,
    /// What it puts before the name of one of roomd's tools.
    prefix: &'static str,
    /// The file with its entry, in the home folder.
    settings_file: &'static str,
    /// Points it at the model and turns off its updates and telemetry.
    pub configure: fn(&World, &Model),
    /// What comes before the prompt of a headless run.
    arguments: &'static [&'static str],
    /// What comes before the first prompt of its interactive interface.
    pub interactive: &'static [&'static str],
    /// Answers in advance what that interface would ask the person. It runs after `roomd setup`.
    pub skip_questions: fn(&World),
}

impl CodingAgent {
    pub fn command(&self, world: &World, prompt: &str) -> Command {
        let mut command = world.command(self.name);
        command.args(self.arguments).arg(prompt).current_dir(world.home().join("work"));
        command
    }

    /// What its model calls one of roomd's tools.
    pub fn tool(&self, name: &str) -> String {
        [self.prefix, name].concat()
    }

    /// The calls that spawn a job and then wait with these arguments.
    pub fn hand_off(&self, request_id: &str, job: &str, wait_arguments: Value) -> Vec<Reply> {
        let [spawn, wait] = ["thread_spawn", "thread_wait"].map(|name| self.tool(name));
        // Claude Code keeps a server's tools behind its tool search until the model asks for them.
        let search = Reply::call("ToolSearch", json!({"query": format!("select:{spawn},{wait}")}));
        let mut calls = Vec::from_iter((self.name == "claude").then_some(search));
        calls.push(Reply::call(&spawn, json!({"request_id": request_id, "prompt": job})));
        calls.push(Reply::call(&wait, wait_arguments));
        calls
    }

    pub fn calls_before_wait(&self) -> usize {
        self.hand_off("", "", Value::Null).len() - 1
    }

    pub fn edit_settings(&self, world: &World, edit: impl FnOnce(String) -> String) {
        let text = fs::read_to_string(world.home().join(self.settings_file)).unwrap();
        world.write(self.settings_file, edit(text));
    }
}

/// A script that makes these calls and then says `ending`.
pub fn in_order(calls: Vec<Reply>, ending: &'static str) -> impl FnMut(&Conversation) -> Reply {
    // Agents also ask for titles and the like, with no tools on offer.
    move |seen| match calls.get(seen.tool_results.len()) {
        Some(call) if !seen.tools.is_empty() => call.clone(),
        _ => Reply::say(ending),
    }
}

pub const PI: CodingAgent = CodingAgent {
    name: "pi",
    prefix: "mcp__room__",
    arguments: &["--no-session", "-p"],
    settings_file: ".pi/agent/mcp.json",
    interactive: &[],
    skip_questions: |_| {},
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
    settings_file: ".codex/config.toml",
    interactive: &[],
    skip_questions: |world| {
        let folder = world.home().join("work");
        CODEX.edit_settings(world, |text| {
            let entry = "[mcp_servers.room]\n";
            let choices = "required = true\ndefault_tools_approval_mode = 'approve'\n";
            let trust = format!("[projects.'{}']\ntrust_level = 'trusted'\n", folder.display());
            text.replace(entry, &[entry, choices].concat()) + &trust
        });
    },
    configure: |world, model| {
        let settings = format!(
            "model = 'scripted'\nmodel_provider = 'lab'\ncheck_for_update_on_startup = false\n\
             [analytics]\nenabled = false\n\
             [model_providers.lab]\nname = 'lab'\nbase_url = '{}/v1'\nwire_api = 'responses'\n",
            model.url()
        );
        world.write(".codex/config.toml", settings);
        let no_updates = json!({"updater": {"autoUpdateEnabled": false}});
        world.write(".codex/app-server-daemon/settings.json", no_updates.to_string());
    },
};

pub const CLAUDE: CodingAgent = CodingAgent {
    name: "claude",
    prefix: "mcp__room__",
    arguments: &["--allowedTools=mcp__room", "-p"],
    settings_file: ".claude.json",
    interactive: &["--allowedTools=mcp__room", "--permission-mode=default"],
    skip_questions: |world| {
        let folder = world.home().join("work");
        CLAUDE.edit_settings(world, |text| {
            let mut settings: Value = serde_json::from_str(&text).unwrap();
            settings["hasCompletedOnboarding"] = json!(true);
            settings["customApiKeyResponses"] = json!({"approved": ["dummy"], "rejected": []});
            settings["projects"][folder.to_str().unwrap()]["hasTrustDialogAccepted"] = json!(true);
            settings.to_string()
        });
    },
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
    settings_file: ".gemini/settings.json",
    interactive: &["--prompt-interactive"],
    skip_questions: |_| {},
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
    settings_file: ".config/opencode/opencode.json",
    interactive: &["--prompt"],
    skip_questions: |_| {},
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

/// Prepares the agent, and has `roomd setup` register the shim with it.
pub fn set_up(cloud: &Cloud, agent: &CodingAgent) -> Model {
    let model = prepare(&cloud.world, agent);
    // Only the entry says where Cloudroom is, as Codex would not pass the variable on.
    let server = format!("CLOUDROOM_SERVER_URL={}", cloud.cloudroom.url());
    cloud.world.roomd(&["setup", agent.name, "--env", &server]).ok();
    model
}
