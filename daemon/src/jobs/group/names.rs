//! The id of a group, and the name of a job within it.

use crate::checked_text;
use crate::core::input::keep_if;
use crate::core::journal::RequestId;
use crate::core::write::digest;
use crate::jobs::{JobId, TaskId, ThreadId};

const LABEL_CHARS: usize = 24;

checked_text!(GroupId, |text| {
    let is_allowed = |character: char| matches!(character, 'a'..='z' | '0'..='9' | '-');
    let rest = text.strip_prefix(GroupId::PREFIX).unwrap_or_default();
    let is_valid = text.len() <= 64
        && rest.starts_with(|first: char| first.is_ascii_alphanumeric())
        && rest.chars().all(is_allowed);
    keep_if(is_valid, text, "must be the id of a group, such as grp_esm-7f3a")
});

checked_text!(
    /// Safe in a path and in a branch's name, and never mistaken for an id.
    JobName,
    |text| {
        let is_allowed = |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
        let is_well_formed = text.len() <= 40
            && text.starts_with(|first: char| first.is_ascii_alphanumeric())
            && text.chars().all(is_allowed)
            && !text.contains("..")
            && !text.ends_with('.')
            && !text.ends_with(".lock");
        if !is_well_formed {
            return Err("must be a letter or digit and then letters, digits, _, - or inner dots, at most 40 in all");
        }
        let prefixes = [GroupId::PREFIX, ThreadId::PREFIX, TaskId::PREFIX];
        let is_like_id = prefixes.iter().any(|prefix| text.starts_with(prefix)) || text.parse::<JobId>().is_ok();
        keep_if(!is_like_id, text, "must not look like the id of a request, thread, task or group")
    }
);

impl GroupId {
    pub const PREFIX: &str = "grp_";

    /// The ids that a new group may have, shortest first. It takes the first that is free.
    pub fn candidates(
        label: Option<&str>,
        batch: &RequestId,
    ) -> impl Iterator<Item = Self> + use<> {
        let label = label.unwrap_or_default().to_ascii_lowercase();
        let words = label.split(|character: char| !character.is_ascii_alphanumeric());
        let mut slug = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
        slug.truncate(LABEL_CHARS);
        let slug = if slug.is_empty() { "batch" } else { slug.trim_end_matches('-') }.to_owned();
        let digits = digest(&*batch.lowercase());
        (4..=32).map(move |length| Self(format!("{}{slug}-{}", Self::PREFIX, &digits[..length])))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_label_gives_a_valid_id() {
        let batch = "7f0cea8d-ee09-44c6-8e27-7eb398be9ce7".parse().unwrap();
        for (label, start) in [
            (Some("esm"), "grp_esm-"),
            (Some("  ES modules: part 2!"), "grp_es-modules-part-2-"),
            (Some("日本語"), "grp_batch-"),
            (Some("a very long label, that is cut"), "grp_a-very-long-label-that-i-"),
            (None, "grp_batch-"),
        ] {
            let first = GroupId::candidates(label, &batch).next().unwrap();
            assert_eq!(first.strip_prefix(start).map(str::len), Some(4), "{first}");
            assert!(GroupId::candidates(label, &batch).all(|id| id.parse::<GroupId>().is_ok()));
        }
    }

    #[test]
    fn a_name_is_neither_an_id_nor_a_path() {
        for name in ["cart", "gpt-5.1", "2", "Fix_it"] {
            assert!(name.parse::<JobName>().is_ok(), "{name}");
        }
        let request = "7f0cea8d-ee09-44c6-8e27-7eb398be9ce7";
        for name in ["", "a b", "a/b", "-a", "a..b", "a.", "a.lock", "thr_a", "grp_a", request] {
            assert!(name.parse::<JobName>().is_err(), "{name}");
        }
    }
}
