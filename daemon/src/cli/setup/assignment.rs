//! `--env NAME=VALUE` and `--env NAME+=VALUE`.

use anyhow::{bail, ensure};

use super::entry::Launch;
use super::settings::is_secret;
use crate::backends::cloudroom::settings::{ALLOWED_REPOS, GITHUB_REPO};

pub struct Assignment {
    pub name: String,
    /// An empty one removes the variable.
    value: String,
    /// The value's items are added to the list that the variable has.
    appends: bool,
}

impl Assignment {
    pub fn new(name: &str, value: String) -> Self {
        Self { name: name.to_owned(), value, appends: false }
    }

    /// Parsed here, because clap's own message would quote a secret.
    pub fn parse_all(texts: &[String]) -> anyhow::Result<Vec<Self>> {
        let mut all: Vec<Self> = Vec::new();
        for text in texts {
            let next = Self::parse(text)?;
            let name = &next.name;
            ensure!(
                next.appends || all.iter().all(|earlier| earlier.name != *name),
                "--env sets {name} twice. For a list, use commas or {name}+=VALUE. Nothing was changed"
            );
            all.push(next);
        }
        Ok(all)
    }

    fn parse(text: &str) -> anyhow::Result<Self> {
        let (left, value) = text.split_once('=').unwrap_or_default();
        let name = left.strip_suffix('+').unwrap_or(left);
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        {
            bail!("--env takes NAME=VALUE or NAME+=VALUE. Nothing was changed");
        }
        refuse_secret(name, value)?;
        Ok(Self { name: name.to_owned(), value: value.to_owned(), appends: name != left })
    }

    /// The value that this entry is to have.
    pub fn value_for(&self, entry: &Launch) -> anyhow::Result<String> {
        if !self.appends {
            return Ok(self.value.clone());
        }
        // The entry hides a settings file's value, so it has to repeat those items.
        let present = entry.own_value(&self.name).unwrap_or_default();
        refuse_secret(&self.name, &present)?;
        let mut items = Vec::new();
        for item in present.split(',').chain(self.value.split(',')).map(str::trim) {
            if !item.is_empty() && !items.contains(&item) {
                items.push(item);
            }
        }
        Ok(items.join(","))
    }

    /// Says which value an entry has lost, if it had one.
    pub fn describe_change(&self, before: &Launch, after: &Launch) -> Option<String> {
        let name = &self.name;
        let (old, new) = (before.own_value(name)?, after.own_value(name));
        if new.as_ref() == Some(&old) {
            return None;
        }
        let shown =
            |value: &str| String::from(if is_secret(name, value) { "(hidden)" } else { value });
        let Some(new) = new else {
            return Some(format!("{name} was `{}`, and is now unset.", shown(&old)));
        };
        let change = format!("{name} was `{}`, and is now `{}`.", shown(&old), shown(&new));
        let drops_repository =
            !self.appends && (name == ALLOWED_REPOS.name || name == GITHUB_REPO.name);
        if !drops_repository {
            return Some(change);
        }
        Some(format!("{change} To allow one more, use `--env {}+=OWNER/NAME`.", ALLOWED_REPOS.name))
    }
}

fn refuse_secret(name: &str, value: &str) -> anyhow::Result<()> {
    ensure!(
        !is_secret(name, value),
        "{name} looks like a secret, and clients' files get shared and synced. Put it in \
         ~/.config/roomd/env, which every agent reads. Nothing was changed"
    );
    Ok(())
}
