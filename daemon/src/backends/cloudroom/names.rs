//! The inputs of the thread tools, as types whose every value is valid.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

use crate::checked_text;
use crate::core::input::keep_if;
use crate::core::{self, Error};
pub use crate::jobs::ThreadId;

pub const PERSONAL_PROJECT: &str = "proj_personal";

pub const PROMPT_BYTES: usize = 48_000;

/// Not empty, at most `limit` long, and only ASCII letters, digits and `others`.
fn is_made_of(text: &str, others: &str, limit: usize) -> bool {
    let is_allowed =
        |character: char| character.is_ascii_alphanumeric() || others.contains(character);
    (1..=limit).contains(&text.len()) && text.chars().all(is_allowed)
}

fn is_id(text: &str, prefix: &str) -> bool {
    text.strip_prefix(prefix).is_some_and(|rest| is_made_of(rest, "_-", 128 - prefix.len()))
}

checked_text!(ProjectId, |text| {
    keep_if(
        is_id(&text, "proj_"),
        text,
        "must be proj_ and then letters, digits, _ or -, at most 128 in all",
    )
});

checked_text!(Prompt, |text| match &text {
    _ if text.len() > PROMPT_BYTES => Err("must be at most 48,000 bytes of UTF-8"),
    _ if text.contains('\0') => Err("must not contain a NUL character"),
    _ if text.chars().all(|character| character.is_whitespace() || character == '\u{feff}') =>
        Err("must not be blank"),
    _ => Ok(text),
});

checked_text!(Title, |text| {
    let title = text.trim();
    let holds = (1..=200).contains(&title.chars().count())
        && !title.contains(|c: char| c.is_ascii_control());
    keep_if(holds, title.to_owned(), "must be 1 to 200 characters, with no control characters")
});

checked_text!(Provider, |text| {
    let holds = is_made_of(&text, "-", 128)
        && text.starts_with(|first: char| first.is_ascii_lowercase())
        && !text.contains(|character: char| character.is_ascii_uppercase());
    keep_if(
        holds,
        text,
        "must be a lowercase letter and then lowercase letters, digits or -, at most 128 in all",
    )
});

checked_text!(Model, |text| {
    let holds = is_made_of(&text, "._:/@+-[]", 256) && text.starts_with(char::is_alphanumeric);
    keep_if(
        holds,
        text,
        "must be a letter or digit and then letters, digits or . _ : / @ + - [ ], at most 256 in all",
    )
});

checked_text!(Branch, |text| {
    let is_forbidden =
        |c: char| c.is_whitespace() || c.is_ascii_control() || "\\~^:?*[".contains(c);
    let is_bad_segment =
        |part: &str| part.is_empty() || part.starts_with('.') || part.ends_with(".lock");
    let is_bad = text.chars().count() > 256
        || text == "@"
        || text.starts_with('-')
        || text.ends_with('.')
        || text.contains("..")
        || text.contains("@{")
        || text.contains(is_forbidden)
        || text.split('/').any(is_bad_segment);
    keep_if(!is_bad, text, "must be a valid Git branch name of at most 256 characters")
});

impl Branch {
    /// Cloudroom starts from fewer names than git allows.
    pub fn check_as_base(&self) -> core::Result<()> {
        if !is_made_of(self, "_./-", 255) {
            let rule = "must be ASCII letters, digits or _ . / -, at most 255 in all, for Cloudroom to take it";
            return Err(Error::invalid("base_branch", rule));
        }
        Ok(())
    }
}

checked_text!(
    /// `owner/name`, in lower case.
    GithubRepo,
    |text| {
        let repo = text.to_ascii_lowercase();
        let holds = repo.split_once('/').is_some_and(|(owner, name)| {
            let owner_holds = is_made_of(owner, "-", 39) && owner.trim_matches('-') == owner;
            owner_holds && is_made_of(name, "_.-", 100) && !matches!(name, "." | "..") && !name.ends_with(".git")
        });
        keep_if(holds, repo, "must be a GitHub owner/name, not a URL or a path, and with no .git ending")
    }
);

impl GithubRepo {
    /// Only the two spellings that Cloudroom itself takes for GitHub count.
    pub fn of_remote(remote: &str) -> Option<Self> {
        let remote = remote.trim().to_ascii_lowercase();
        let path =
            remote.strip_prefix("https://github.com/").or(remote.strip_prefix("git@github.com:"))?;
        let path = path.strip_suffix('/').unwrap_or(path);
        path.strip_suffix(".git").unwrap_or(path).parse().ok()
    }
}

impl ProjectId {
    pub fn personal() -> Self {
        Self(PERSONAL_PROJECT.to_owned())
    }

    pub fn is_personal(&self) -> bool {
        self.0 == PERSONAL_PROJECT
    }
}

// In rising order of effort.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    EnumString,
    IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", parse_err_ty = Rule, parse_err_fn = not_a_level)]
pub enum ReasoningLevel {
    None,
    // Cloudroom has no such level, but journals hold requests that name it.
    #[schemars(skip)]
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Ultracode,
    Max,
    Ultra,
}

impl ReasoningLevel {
    /// Fails for a level that no new request may have.
    pub fn check(self) -> core::Result<()> {
        if self == Self::Minimal {
            return Err(Error::invalid("reasoning_level", LEVEL_RULE));
        }
        Ok(())
    }
}

type Rule = &'static str;

const LEVEL_RULE: Rule = "must be one of: none, low, medium, high, xhigh, ultracode, max, ultra";

fn not_a_level(_: &str) -> Rule {
    LEVEL_RULE
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    IntoStaticStr,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Mode {
    #[default]
    Queue,
    Steer,
    Auto,
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn only_githubs_own_remotes_name_a_repository() {
        for remote in [
            "https://github.com/Acme/W.git",
            "git@github.com:acme/w",
            "https://github.com/acme/w.git/",
        ] {
            assert_eq!(GithubRepo::of_remote(remote).as_deref(), Some("acme/w"), "{remote}");
        }
        for remote in [
            "http://github.com/acme/w",
            "https://token@github.com/acme/w",
            "https://github.com:8443/acme/w",
            "https://github.com/acme/w?x=1",
            "https://github.com/acme/w/tree",
            "https://github.com.example.test/acme/w",
        ] {
            assert_eq!(GithubRepo::of_remote(remote), None, "{remote}");
        }
    }

    proptest! {
        #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_accepted_name_is_an_option_or_leaves_its_path_segment(text in "(thr_|proj_|-)?[aZ0/._?#%@ \n\\\\é-]{0,6}") {
            let in_paths = [text.parse::<ThreadId>().is_ok(), text.parse::<ProjectId>().is_ok()];
            let in_argv = [text.parse::<Provider>().is_ok(), text.parse::<Model>().is_ok(), text.parse::<Branch>().is_ok()];
            prop_assert!(!in_paths.contains(&true) || !text.contains(['/', '.', '?', '#', '%', '\\']));
            let is_accepted = in_paths.contains(&true) || in_argv.contains(&true);
            prop_assert!(!is_accepted || !(text.is_empty() || text.starts_with('-') || text.contains([' ', '\n'])));
        }

        #[test]
        fn a_repository_is_the_same_by_name_and_by_remote(text in "[aZ0-]{0,3}/[aZ0._-]{0,3}(\\.git)?") {
            if let Ok(repo) = text.parse::<GithubRepo>() {
                prop_assert_eq!(GithubRepo::of_remote(&format!("https://github.com/{text}.git")), Some(repo));
            }
        }

        #[test]
        fn an_accepted_prompt_is_unchanged(text in "\\PC{0,8}\\s{0,2}") {
            if let Ok(prompt) = text.parse::<Prompt>() {
                prop_assert_eq!(&*prompt, text);
            }
        }
    }
}
