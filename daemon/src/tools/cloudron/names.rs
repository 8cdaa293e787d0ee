//! The names and ids that a caller gives, checked as they are parsed.

use crate::checked_text;
use crate::core::input::keep_if;
use crate::core::view::inert;

checked_text!(
    /// The id of a task, service, backup or App Store app.
    Id,
    |text| {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:@+".contains(&byte);
        let starts_well = text.starts_with(|first: char| first.is_ascii_alphanumeric());
        let is_valid = starts_well && text.len() <= 200 && text.bytes().all(is_allowed);
        keep_if(is_valid, text, "must be an id: up to 200 letters, digits and - _ . : @ +")
    }
);

checked_text!(
    /// A domain or a host in lower case. An app's id has this shape too.
    Host,
    |text| {
        let host = text.trim().trim_end_matches('.').to_ascii_lowercase();
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
        let is_label = |label: &str| (1..=63).contains(&label.len()) && label.bytes().all(is_allowed);
        let is_valid = host.len() <= 253 && host.split('.').all(is_label);
        keep_if(is_valid, host, "must be a plain name such as example.com, with no scheme or path")
    }
);

checked_text!(
    /// What a person calls a user, a group or a backup site.
    Name,
    |text| {
        let name = text.trim().to_owned();
        let is_valid = (1..=254).contains(&name.len()) && inert::line(&name) == name;
        keep_if(is_valid, name, "must be one line of 1 to 254 bytes, without hidden characters")
    }
);
