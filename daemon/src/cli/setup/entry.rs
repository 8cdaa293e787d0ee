//! A client's entry for an MCP server: whose it is, and what it should become.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use roomd_proto::paths;
use serde_json::{Map, Value, json};

use super::assignment::Assignment;
use super::clients::{Client, CommandFormat, Need};
use super::long_waits::LONG_WAIT;
use crate::core::wait_limits::MAX_WAIT;

pub const SHIM: &str = "room-mcp";
pub const REPLACE_ENV_FILE: &str = "Put its settings in ~/.config/roomd/env and run `roomd setup` \
    again, or name its new place with `roomd setup --env-file FILE`";
const ADAPTER: &str = "cloudroom-mcp";
const NODE_LAUNCHERS: [&str; 6] = ["node", "nodejs", "npx", "pnpx", "bun", "bunx"];
/// Node's options whose value is the next word, which is then not the script.
const OPTIONS_WITH_VALUE: [&str; 4] = ["-r", "--require", "--import", "--loader"];
const FOLDER_KEY: &str = "cwd";

/// What an entry starts.
#[derive(Default)]
pub struct Launch {
    pub program: String,
    pub arguments: Vec<String>,
    pub variables: BTreeMap<String, String>,
    /// The folder that it is started in, if the entry gives its absolute path.
    pub folder: Option<PathBuf>,
    /// The shell's variables that the client passes on, unless it passes on all.
    pub forwarded: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Roomd,
    NodeAdapter,
    Other,
}

/// What the person asked for.
pub struct Wanted {
    pub shim: String,
    pub env_file: Option<String>,
    pub variables: Vec<Assignment>,
}

impl CommandFormat {
    pub fn variables_key(self) -> &'static str {
        match self {
            Self::Split => "env",
            Self::Joined => "environment",
        }
    }
}

impl Launch {
    pub fn read(client: &Client, entry: &Value) -> Self {
        let mut words = [&entry["command"], &entry["args"]].into_iter().flat_map(strings);
        let variables =
            entry[client.command_format.variables_key()].as_object().into_iter().flatten();
        Self {
            program: words.next().unwrap_or_default(),
            arguments: words.collect(),
            variables: variables
                .filter_map(|(name, value)| Some((name.clone(), text_of(value)?)))
                .collect(),
            folder: entry[FOLDER_KEY].as_str().map(PathBuf::from).filter(|it| it.is_absolute()),
            forwarded: client.forwards_only.map(|key| strings(&entry[key]).into_iter().collect()),
        }
    }

    pub fn owner(&self) -> Owner {
        let program = self.program.rsplit('/').next().unwrap_or_default();
        if program == SHIM {
            Owner::Roomd
        } else if program == ADAPTER || NODE_LAUNCHERS.contains(&program) && self.runs_adapter() {
            Owner::NodeAdapter
        } else {
            Owner::Other
        }
    }

    /// By the package's name, or, for a clone in a folder of any name, by its `package.json`.
    fn runs_adapter(&self) -> bool {
        self.split_arguments().1.first().is_some_and(|script| {
            let manifest = fs::read(self.resolve(script).with_file_name("package.json"));
            let manifest: Value =
                serde_json::from_slice(&manifest.unwrap_or_default()).unwrap_or_default();
            let package = manifest["name"].as_str().unwrap_or_default();
            [script, package].iter().any(|name| name.split(['/', '@']).any(|part| part == ADAPTER))
        })
    }

    pub fn resolve(&self, path: &str) -> PathBuf {
        match &self.folder {
            // A client may expand a variable or a tilde into an absolute path.
            Some(folder) if !path.starts_with(['$', '{', '~']) => folder.join(path),
            _ => PathBuf::from(path),
        }
    }

    fn starts_beside_script(&self) -> bool {
        let script = self.split_arguments().1.first().map(|script| self.resolve(script));
        self.folder.is_some() && script.is_some_and(|it| it.parent() == self.folder.as_deref())
    }

    /// The settings files that the entry names, as the shim and Node both spell that.
    pub fn env_files(&self) -> Vec<&str> {
        self.split_arguments().0
    }

    /// A settings file that the entry names, and that was moved or deleted.
    pub fn missing_env_file(&self) -> Option<&str> {
        let is_missing = |file: &Path| file.is_absolute() && matches!(file.try_exists(), Ok(false));
        // A client may expand a variable in the path.
        let mut literal = self.env_files().into_iter().filter(|file| !file.contains(['$', '{']));
        literal.find(|file| is_missing(Path::new(file)))
    }

    /// Splits the arguments into settings files and operands. Other options are Node's, and are dropped.
    fn split_arguments(&self) -> (Vec<&str>, Vec<&str>) {
        let (mut files, mut operands) = (Vec::new(), Vec::new());
        let mut words = self.arguments.iter().map(String::as_str);
        while let Some(word) = words.next() {
            let (option, attached) = word.split_once('=').unzip();
            let mut file = || attached.or_else(|| words.next());
            match option.unwrap_or(word) {
                "--env-file" => files.extend(file()),
                "--env-file-if-exists" => files.extend(file().filter(|f| self.resolve(f).exists())),
                option if OPTIONS_WITH_VALUE.contains(&option) => _ = file(),
                option if option.starts_with('-') => {}
                _ => operands.push(word),
            }
        }
        (files, operands)
    }
}

/// The entry that starts the shim, keeping all that still applies of the present one.
pub fn wanted(client: &Client, present: Option<&Value>, wanted: &Wanted) -> anyhow::Result<Value> {
    let launch = present.map(|entry| Launch::read(client, entry)).unwrap_or_default();
    let kept = || present.and_then(Value::as_object).cloned().unwrap_or_default();
    let reading = |file: &str| vec![format!("--env-file={file}")];
    let (mut entry, arguments) = match launch.owner() {
        Owner::Roomd => (kept(), launch.arguments.clone()),
        Owner::NodeAdapter => {
            let mut entry = kept();
            // The shim would take the adapter's clone for the agent's project.
            if launch.starts_beside_script() {
                entry.shift_remove(FOLDER_KEY);
            }
            match launch.env_files()[..] {
                [] => (entry, Vec::new()),
                [file] => (entry, reading(&launch.resolve(file).to_string_lossy())),
                _ => bail!("the entry names several --env-file files; merge them into one first"),
            }
        }
        Owner::Other => (Map::new(), Vec::new()),
    };
    let arguments = match (&wanted.env_file, launch.missing_env_file()) {
        (Some(file), _) => reading(file),
        (None, Some(missing)) if launch.owner() != Owner::Other => {
            let has_moved = paths::settings_file()?.exists();
            ensure!(has_moved, "the entry reads {missing}, which is gone. {REPLACE_ENV_FILE}");
            Vec::new()
        }
        (None, _) => arguments,
    };

    match client.command_format {
        CommandFormat::Split => {
            entry.insert("command".into(), json!(wanted.shim));
            if !arguments.is_empty() || entry.contains_key("args") {
                entry.insert("args".into(), json!(arguments));
            }
        }
        CommandFormat::Joined => {
            entry.insert("command".into(), json!([vec![wanted.shim.clone()], arguments].concat()));
        }
    }
    for (key, need) in client.needs {
        entry.entry(*key).or_insert_with(|| need.value());
    }

    let mut entry = Value::Object(entry);
    let mut variables = Vec::from_iter(client.withheld_root());
    if client.timeout.allows_long_waits() && !Launch::read(client, &entry).sets_longest_wait() {
        variables.push((MAX_WAIT.name.to_owned(), LONG_WAIT.as_millis().to_string()));
    }
    let key = client.command_format.variables_key();
    set_variables(&mut entry, key, &variables);
    for assignment in &wanted.variables {
        let value = assignment.value_for(&Launch::read(client, &entry))?;
        set_variables(&mut entry, key, &[(assignment.name.clone(), value)]);
    }
    let longest_wait = Launch::read(client, &entry).longest_wait().unwrap_or(LONG_WAIT);
    client.timeout.cover(&mut entry, longest_wait);
    Ok(entry)
}

/// An empty value removes the variable.
fn set_variables(entry: &mut Value, key: &str, changes: &[(String, String)]) {
    let mut variables = entry.get(key).and_then(Value::as_object).cloned().unwrap_or_default();
    for (name, value) in changes {
        match value.as_str() {
            "" => variables.shift_remove(name),
            value => variables.insert(name.clone(), value.into()),
        };
    }
    if !variables.is_empty() || entry.get(key).is_some() {
        entry[key] = variables.into();
    }
}

impl Need {
    fn value(&self) -> Value {
        match self {
            Self::Text(text) => json!(text),
            Self::List(items) => json!(items),
        }
    }
}

/// Some clients take a number or a boolean for a variable's value.
fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

pub fn is_turned_off(entry: &Value) -> bool {
    entry["enabled"] == false || entry["disabled"] == true
}

fn strings(value: &Value) -> Vec<String> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().filter_map(Value::as_str).map(str::to_owned).collect()
}
