//! One thread's events. The log is not append-only: pruning leaves gaps and a rewind reuses `seq`.

use std::borrow::Cow;
use std::collections::HashSet;

use serde::Deserialize;
use serde_json::{Value, json};

use super::history::History;
use super::now;

const USAGE_TYPES: [&str; 2] = ["thread/tokenUsage/updated", "thread/contextWindowUsage/updated"];

/// The rows that hold the conversation, which are all that a fork takes along.
const FORKED_TYPES: &[&str] = &[
    "client/turn/requested",
    "turn/started",
    "turn/input/accepted",
    "item/completed",
    "item/backgroundTask/completed",
    "turn/completed",
    "thread/compacted",
];

#[derive(Clone)]
pub struct Row {
    /// Never reused, unlike `seq`.
    pub serial: u64,
    pub seq: u64,
    pub kind: Cow<'static, str>,
    pub created_at: u64,
    pub turn_id: Option<String>,
    /// JSON, kept as text so that serving it is a copy.
    pub data: String,
}

#[derive(Default)]
pub struct Log {
    /// Seeded rows, which come first and are computed when read.
    history: History,
    rows: Vec<Row>,
    last_serial: u64,
}

/// Which rows to read. Both bounds are exclusive.
pub struct Filter<'a> {
    pub after: u64,
    pub before: u64,
    /// Empty means all.
    pub types: &'a [&'a str],
}

impl Filter<'_> {
    pub const ALL: Filter<'static> = Filter { after: 0, before: u64::MAX, types: &[] };
}

impl Log {
    pub fn seeded(history: History) -> Self {
        Log { last_serial: history.len, history, rows: Vec::new() }
    }

    /// The `seq` that ends the turn which holds row `within`, or else the last finished turn.
    pub fn turn_end(&self, within: Option<u64>) -> Option<u64> {
        let ends = Filter { types: &["turn/completed"], ..Filter::ALL };
        let Some(within) = within else { return self.read(&ends).next_back().map(|row| row.seq) };
        let starts = Filter { after: 0, before: within + 1, types: &["turn/started"] };
        let turn_id = self.read(&starts).next_back()?.turn_id.clone();
        self.read(&ends).find(|row| row.turn_id == turn_id).map(|row| row.seq)
    }

    /// The conversation up to row `end`, numbered from 1.
    pub fn copy_for_fork(&self, end: u64) -> Log {
        let kept = Filter { after: 0, before: end + 1, types: FORKED_TYPES };
        let renumber = |(row, seq): (Cow<Row>, u64)| Row { serial: seq, seq, ..row.into_owned() };
        let rows: Vec<_> = self.read(&kept).zip(1..).map(renumber).collect();
        Log { last_serial: rows.len() as u64, rows, history: History::default() }
    }

    pub fn last_seq(&self) -> u64 {
        self.rows.last().map_or(self.history.len, |row| row.seq)
    }

    pub fn append(&mut self, kind: &str, turn_id: Option<&str>, data: &Value) -> u64 {
        let seq = self.last_seq() + 1;
        self.last_serial += 1;
        self.rows.push(Row {
            serial: self.last_serial,
            seq,
            kind: kind.to_owned().into(),
            created_at: now(),
            turn_id: turn_id.map(str::to_owned),
            data: data.to_string(),
        });
        seq
    }

    /// Gives the newest row a later `seq`, as if the rows between had been pruned.
    pub fn renumber_last(&mut self, seq: u64) {
        self.rows.last_mut().expect("a stored row").seq = seq;
    }

    pub fn move_into_past(&mut self, millis: u64) {
        self.rows.iter_mut().for_each(|row| row.created_at -= millis);
    }

    pub fn read<'a>(&'a self, filter: &'a Filter) -> impl DoubleEndedIterator<Item = Cow<'a, Row>> {
        let wanted = |kind: &str| filter.types.is_empty() || filter.types.contains(&kind);
        let seeded = (filter.after.saturating_add(1)..filter.before.min(self.history.len + 1))
            .filter(move |&seq| wanted(History::kind(seq)))
            .map(|seq| Cow::Owned(self.history.row(seq)));
        let start = self.rows.partition_point(|row| row.seq <= filter.after);
        let end = self.rows.partition_point(|row| row.seq < filter.before).max(start);
        let stored = self.rows[start..end].iter().filter(move |row| wanted(&row.kind));
        seeded.chain(stored.map(Cow::Borrowed))
    }

    /// The first value that `pick` finds in the data of rows of one type, newest first.
    pub fn latest<T>(&self, kind: &str, pick: impl Fn(Value) -> Option<T>) -> Option<T> {
        let filter = Filter { types: &[kind], ..Filter::ALL };
        self.read(&filter).rev().find_map(|row| pick(serde_json::from_str(&row.data).ok()?))
    }

    pub fn delete(&mut self, seq: u64) {
        self.rows.retain(|row| row.seq != seq);
    }

    pub fn delete_from(&mut self, seq: u64) {
        self.rows.retain(|row| row.seq < seq);
        self.history.len = self.history.len.min(seq.saturating_sub(1));
    }

    /// Deletes all deltas but the first of each item completed after `seq`.
    pub fn prune_deltas(&mut self, after: u64) {
        let mut recent = self.rows.split_off(self.rows.partition_point(|row| row.seq <= after));
        let completions = recent.iter().filter(|row| row.kind == "item/completed");
        let completed: HashSet<_> = completions.filter_map(Row::item_id).collect();
        let mut seen = HashSet::new();
        recent.retain(|row| {
            let is_delta = row.kind.ends_with("/delta") || row.kind.ends_with("Delta");
            match is_delta.then(|| row.item_id()).flatten() {
                Some(item) if completed.contains(&item) => seen.insert(item),
                _ => true,
            }
        });
        self.rows.append(&mut recent);
    }

    /// Deletes usage rows outside the last `window` events, except the latest of each type.
    pub fn prune_usage(&mut self, window: u64) {
        let horizon = self.last_seq().saturating_sub(window);
        for kind in USAGE_TYPES {
            let latest = self.rows.iter().rfind(|row| row.kind == kind).map(|row| row.seq);
            self.rows
                .retain(|row| row.kind != kind || row.seq > horizon || Some(row.seq) == latest);
        }
    }
}

impl Row {
    pub fn to_json_text(&self, thread_id: &str) -> String {
        let Row { serial, seq, kind, created_at, data, .. } = self;
        let scope = match &self.turn_id {
            Some(turn_id) => format!(r#"{{"kind":"turn","turnId":{}}}"#, json!(turn_id)),
            None => r#"{"kind":"thread"}"#.to_owned(),
        };
        let id = format!("evt_{}{serial:x}", thread_id.trim_start_matches("thr_"));
        let head = format!(r#""id":"{id}","threadId":"{thread_id}","seq":{seq}"#);
        let kind = json!(kind);
        format!(
            r#"{{{head},"type":{kind},"createdAt":{created_at},"scope":{scope},"data":{data}}}"#
        )
    }

    fn item_id(&self) -> Option<String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Data {
            item_id: Option<String>,
            item: Option<Item>,
        }
        #[derive(Deserialize)]
        struct Item {
            id: String,
        }
        let data: Data = serde_json::from_str(&self.data).ok()?;
        data.item_id.or(data.item.map(|item| item.id))
    }
}
