//! The words of a desktop notification.

use roomd_proto::event::{Announcement, Event};
use roomd_proto::job::State;

use crate::core::view::inert;

const LISTED_EVENTS: usize = 4;
const TITLE_CHARS: usize = 80;

#[derive(Debug, PartialEq)]
pub struct Notice {
    /// Only roomd's own words.
    pub summary: String,
    /// Plain text. It holds titles, which are untrusted.
    pub body: String,
}

impl Notice {
    /// `None` if there is nothing to say.
    pub fn of(burst: &[Event]) -> Option<Self> {
        let mut items: Vec<Item> = Vec::new();
        for item in burst.iter().filter_map(Item::of) {
            // Only the last state of a job or group is still true.
            items.retain(|earlier| !earlier.is_about_the_same(&item));
            items.push(item);
        }
        items.sort_by_key(Item::urgency);
        if let [only] = &items[..] {
            return Some(Self { summary: only.count(1), body: only.details() });
        }

        let alike = items.chunk_by(|one, other| one.urgency() == other.urgency());
        let counts: Vec<String> = alike.map(|alike| alike[0].count(alike.len())).collect();
        let line = |item: &Item| format!("{}: {}", item.state_words(), item.details());
        let mut lines: Vec<String> = items.iter().take(LISTED_EVENTS).map(line).collect();
        if items.len() > LISTED_EVENTS {
            lines.push(format!("and {} more", items.len() - LISTED_EVENTS));
        }
        (!items.is_empty()).then(|| Self { summary: counts.join(", "), body: lines.join("\n") })
    }
}

/// In the order in which a notice lists them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Consent,
    Group,
    Job,
}

struct Item<'a> {
    kind: Kind,
    about: &'a Announcement,
}

impl<'a> Item<'a> {
    fn of(event: &'a Event) -> Option<Self> {
        match event {
            Event::Consent(about) => Some(Self { kind: Kind::Consent, about }),
            Event::Group(about) => Some(Self { kind: Kind::Group, about }),
            Event::Job(about) => Some(Self { kind: Kind::Job, about }),
            Event::Request(_) | Event::Thread(_) | Event::Task(_) => None,
        }
    }

    fn is_about_the_same(&self, other: &Self) -> bool {
        self.kind == other.kind && self.about.subject() == other.about.subject()
    }

    /// Lower comes first. It is equal for items of one kind and state.
    fn urgency(&self) -> (Kind, bool, u8) {
        (self.kind, self.about.state == State::Completed, self.about.state as u8)
    }

    fn state_words(&self) -> &'static str {
        match (self.kind, self.about.state) {
            (Kind::Consent, _) => "waiting for your consent",
            (_, State::NeedsInput) => "waiting for you",
            (_, State::Unknown) => "in an unknown state",
            (_, state) => state.into(),
        }
    }

    /// Such as `2 jobs failed`.
    fn count(&self, count: usize) -> String {
        let noun = match self.kind {
            Kind::Consent => "request",
            Kind::Group => "group",
            Kind::Job => "job",
        };
        let plural = if count == 1 { "" } else { "s" };
        format!("{count} {noun}{plural} {}", self.state_words())
    }

    fn details(&self) -> String {
        let Announcement { title, name, thread_id, .. } = self.about;
        let label = title.as_deref().or(name.as_deref()).or(thread_id.as_deref());
        let label = inert::excerpt(label.unwrap_or(self.about.subject()), TITLE_CHARS);
        match self.kind {
            Kind::Consent => format!("{label}. Run: roomd approve"),
            Kind::Group | Kind::Job => label.into_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn about(id: &str, state: State) -> Announcement {
        let (request_id, title) = (Some(id.to_owned()), Some(format!("Fix {id}")));
        Announcement { state, request_id, title, ..Announcement::default() }
    }

    #[test]
    fn a_burst_is_counted_and_lists_what_needs_the_person_first() {
        let job = |id, state| Event::Job(about(id, state));
        let rows = [
            (vec![job("a", State::Failed)], "1 job failed", "Fix a"),
            (vec![job("a", State::Paused), job("a", State::Completed)], "1 job completed", "Fix a"),
            (vec![job("a\n\u{1b}b", State::NeedsInput)], "1 job waiting for you", "Fix a b"),
            (
                vec![
                    job("a", State::Completed),
                    job("b", State::Failed),
                    job("c", State::Completed),
                    Event::Group(about("d", State::Failed)),
                    Event::Consent(about("e", State::NeedsInput)),
                ],
                "1 request waiting for your consent, 1 group failed, 1 job failed, 2 jobs completed",
                "waiting for your consent: Fix e. Run: roomd approve\n\
                 failed: Fix d\nfailed: Fix b\ncompleted: Fix a\nand 1 more",
            ),
        ];
        for (burst, summary, body) in rows {
            let expected = Notice { summary: summary.into(), body: body.into() };
            assert_eq!(Notice::of(&burst), Some(expected));
        }
        assert_eq!(Notice::of(&[]), None);
    }
}
