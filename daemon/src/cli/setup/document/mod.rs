//! A client's settings file, edited so that all but the changed members stay as they were written.

mod json;
mod surrogates;
mod toml;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{fs, iter};

use anyhow::{Context, anyhow, ensure};
use serde_json::Value;

const BYTE_ORDER_MARK: char = '\u{feff}';

#[derive(Clone, Copy)]
pub enum Syntax {
    Json,
    /// With comments and trailing commas.
    Jsonc,
    Toml,
}

/// A syntax tree. Members are named by the keys that lead to them from the top.
trait Tree {
    fn value(&self) -> Value;
    /// Makes the tables on the way. `None` if something other than a table is in the way.
    fn set(&mut self, tables: &[&str], key: &str, value: &Value) -> Option<()>;
    fn remove(&mut self, tables: &[&str], key: &str) -> Option<()>;
    fn text(&self) -> String;
}

/// Never quotes the file, which may hold other servers' secrets.
struct Malformed {
    line: usize,
    problem: String,
}

pub struct Document {
    path: PathBuf,
    /// `None` if there is no file yet.
    original: Option<String>,
    tree: Box<dyn Tree>,
}

impl Document {
    pub fn open(path: &Path, syntax: Syntax) -> anyhow::Result<Self> {
        let original = match fs::read_to_string(path) {
            Ok(text) => Some(text),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error).context(format!("cannot read {}", path.display())),
        };
        Self::parse(path, original, syntax)
    }

    pub fn blank(path: &Path, syntax: Syntax) -> anyhow::Result<Self> {
        Self::parse(path, None, syntax)
    }

    fn parse(path: &Path, original: Option<String>, syntax: Syntax) -> anyhow::Result<Self> {
        let text = original.as_deref().unwrap_or_default().trim_start_matches(BYTE_ORDER_MARK);
        let tree = match syntax {
            Syntax::Json => json::parse(text, false),
            Syntax::Jsonc => json::parse(text, true),
            Syntax::Toml => toml::parse(text),
        };
        let tree = tree.map_err(|Malformed { line, problem }| {
            anyhow!("{}, line {line}: {problem}. Correct the file first", path.display())
        })?;
        Ok(Self { path: path.to_owned(), original, tree })
    }

    /// Whether a client's own program can be trusted to rewrite this file. Some replace a link
    /// with a copy, change the line ends, or take a file that they cannot read for an empty one.
    pub fn is_plain(&self) -> bool {
        let unusual =
            |text: &String| text.trim().is_empty() || text.contains(['\r', BYTE_ORDER_MARK]);
        !self.path.is_symlink() && !self.original.as_ref().is_some_and(unusual)
    }

    pub fn ensure_writable(&self) -> anyhow::Result<()> {
        let read_only = fs::metadata(&self.path).is_ok_and(|file| file.permissions().readonly());
        ensure!(!read_only, "{} is read-only; --print shows what to add", self.path.display());
        Ok(())
    }

    pub fn get(&self, keys: &[&str]) -> Option<Value> {
        let top = self.tree.value();
        keys.iter().try_fold(&top, |table, key| table.get(key)).cloned()
    }

    /// Gives a member this value, or removes it.
    pub fn put(&mut self, keys: &[&str], wanted: Option<&Value>) -> anyhow::Result<()> {
        let present = self.get(keys);
        self.patch(keys, present.as_ref(), wanted);
        ensure!(
            self.get(keys).as_ref() == wanted,
            "{}: cannot change `{}`, as a key on the way is repeated or is not a table",
            self.path.display(),
            keys.join(".")
        );
        Ok(())
    }

    /// Descends to the members that differ, so that comments among the others stay.
    fn patch(&mut self, keys: &[&str], present: Option<&Value>, wanted: Option<&Value>) {
        let Some((key, tables)) = keys.split_last() else { return };
        match (present, wanted) {
            _ if present == wanted => {}
            (Some(Value::Object(present)), Some(Value::Object(wanted))) => {
                let dropped = present.keys().filter(|key| !wanted.contains_key(*key));
                for member in wanted.keys().chain(dropped) {
                    let inner = Vec::from_iter(keys.iter().copied().chain(iter::once(&**member)));
                    self.patch(&inner, present.get(member), wanted.get(member));
                }
            }
            (_, Some(value)) => _ = self.tree.set(tables, key, value),
            (_, None) => _ = self.tree.remove(tables, key),
        }
    }

    pub fn text(&self) -> String {
        let original = self.original.as_deref().unwrap_or_default();
        let mut text = self.tree.text();
        if original.contains("\r\n") && !text.contains("\r\n") {
            text = text.replace('\n', "\r\n");
        }
        if original.starts_with(BYTE_ORDER_MARK) {
            text.insert(0, BYTE_ORDER_MARK);
        }
        text
    }

    pub fn save(&self) -> anyhow::Result<()> {
        self.ensure_writable()?;
        write_file(&self.path, &self.text())
    }
}

/// Replaces a file in one step. A link to it and its mode survive.
pub fn write_file(path: &Path, text: &str) -> anyhow::Result<()> {
    let write = || -> io::Result<()> {
        let Ok(target) = fs::canonicalize(path) else {
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            return fs::write(path, text);
        };
        let mut draft = tempfile::NamedTempFile::new_in(target.parent().unwrap_or(&target))?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().set_permissions(fs::metadata(&target)?.permissions())?;
        draft.as_file().sync_all()?;
        draft.persist(&target)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
