//! How options say how long ago something was.

use std::time::Duration;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, ZonedDateTime};

use crate::core::clock::{self, Millis};

pub fn parse_age(text: &str) -> Result<Duration, &'static str> {
    let span = text.parse::<Span>().ok();
    let time = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
    time.and_then(|time| time.try_into().ok()).ok_or("must be a time such as 90m, 12h, 7d or 2w")
}

/// A day in the local time zone, or an age.
pub fn parse_since(text: &str) -> Result<Millis, &'static str> {
    let today = ZonedDateTime::now().date();
    let day = match text {
        "today" => Some(today),
        "yesterday" => today.yesterday().ok(),
        _ => text.parse::<Date>().ok(),
    };
    let start = day.and_then(|day| day.to_zoned_datetime(TimeZone::system()).ok());
    let start = start.map(|start| start.timestamp().as_millisecond());
    let since = start.or_else(|| parse_age(text).ok().map(clock::ago));
    since.ok_or("must be today, yesterday, a date such as 2027-01-15, or a time such as 12h or 7d")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_needs_a_unit_of_fixed_length() {
        for (text, hours) in [
            ("12h", Some(12)),
            ("7d", Some(168)),
            ("2w", Some(336)),
            ("1 day", Some(24)),
            ("7", None),
            ("1mo", None),
            ("-1d", None),
        ] {
            assert_eq!(parse_age(text).ok(), hours.map(Duration::from_hours), "{text}");
        }
    }
}
