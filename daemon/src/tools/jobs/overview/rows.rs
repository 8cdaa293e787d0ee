//! The jobs of an overview, sorted into their groups.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use futures::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::Instant;

use crate::backends::cloudroom::is_outage;
use crate::core::clock::Millis;
use crate::core::view::inert;
use crate::core::{Call, Result};
use crate::jobs::list::{ListPage, ListQuery, ListedJob, urgency};
use crate::jobs::{
    Gaps, GroupId, JobId, JobReport, JobStatus, Jobs, Member, NamedJob, State, TaskId, group,
};
use crate::tools::jobs::changes::Changes;
use crate::tools::jobs::list::{self, LONGEST_PAGE};

/// After this long, a job is shown as it was last known.
const READ_TIME: Duration = Duration::from_secs(1);
const TEXT_CHARS: usize = 160;

/// A group with its jobs, or a single job that has no group.
#[derive(Serialize, Deserialize)]
pub struct Section {
    pub group: Option<GroupRow>,
    pub jobs: Vec<JobRow>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct GroupRow {
    pub id: GroupId,
    pub total: usize,
    pub completed: usize,
    /// Those that have ended in any other way.
    pub unsuccessful: usize,
    /// Changes with the state of any of its jobs.
    pub revision: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct JobRow {
    /// What a wait takes.
    pub id: String,
    /// Its request, if it is a job of a group.
    pub member_id: Option<String>,
    pub thread_id: Option<String>,
    /// Its name in its group, or else its title.
    pub label: String,
    pub model: Option<String>,
    pub state: State,
    /// What it is doing, or why it failed or is held up.
    pub remark: Option<String>,
    /// The names of the jobs that have to complete first.
    pub waits_on: Vec<String>,
    pub started_at: Option<Millis>,
    pub duration_ms: Option<Millis>,
    pub changes: Changes,
    /// Changes whenever its transcript has.
    pub revision: u64,
    #[serde(skip)]
    updated_at: Millis,
}

/// Also says whether there are more jobs than these, and where the list did not look.
pub(super) async fn read(
    jobs: &Jobs,
    call: &Call,
    filter: &list::Input,
) -> Result<(Vec<Section>, bool, Gaps)> {
    let (query, sent) = filter.query(jobs, call).await?;
    let query = ListQuery { limit: LONGEST_PAGE + 1, ..query };
    let ListPage { jobs: mut listed, gaps, .. } = list_despite_outage(jobs, &query).await?;
    let has_more = listed.len() > LONGEST_PAGE && filter.group.is_none();
    listed.truncate(LONGEST_PAGE);

    let core = call.caller.core;
    let mut ids = BTreeSet::from_iter(filter.group.clone());
    if ids.is_empty() {
        let threads = listed.iter().map(|job| job.id.to_string()).collect();
        ids.extend(group::of_threads(core, threads).await?);
        ids.extend(if query.only.is_some() {
            sent.open_groups
        } else {
            group::open_ids(core).await?
        });
    }
    let (mut sections, mut grouped) = (Vec::new(), HashSet::new());
    for id in ids {
        // It fails for a group on another server.
        let Ok(members) = jobs.members(&id).await else { continue };
        grouped.extend(members.iter().filter_map(|member| member.thread_id.clone()));
        let shows_unlisted = |member: &Member| shows_unlisted(member, &query);
        sections.push(Section::of_group(id, &members, &listed, shows_unlisted));
    }
    if filter.group.is_none() {
        let is_grouped =
            |job: &ListedJob| matches!(&job.id, JobId::Thread(id) if grouped.contains(id));
        let single = |job| Section { group: None, jobs: vec![JobRow::of_listed(job)] };
        sections.extend(listed.iter().filter(|job| !is_grouped(job)).map(single));
    }
    sections.retain(|section| !section.jobs.is_empty());

    // During an outage, nothing more can be learned than the list has.
    if !gaps.stale {
        let deadline = Instant::now() + READ_TIME;
        let rows = sections.iter_mut().flat_map(|section| &mut section.jobs);
        join_all(rows.filter(|row| row.is_open()).map(|row| row.look(jobs, deadline))).await;
    }
    sections.sort_by_cached_key(Section::rank);
    Ok((sections, has_more, gaps))
}

/// Consents and groups are worth showing even if Cloudroom has never answered.
async fn list_despite_outage(jobs: &Jobs, query: &ListQuery) -> Result<ListPage> {
    match jobs.list(query).await {
        Err(outage) if is_outage(&outage) => {
            let mut empty = ListPage::default();
            empty.gaps.note_outage(&outage);
            Ok(empty)
        }
        listed => listed,
    }
}

impl Section {
    fn of_group(
        id: GroupId,
        members: &[Member],
        listed: &[ListedJob],
        shows_unlisted: impl Fn(&Member) -> bool,
    ) -> Self {
        let (mut jobs, mut states) = (Vec::new(), Vec::new());
        for (index, member) in members.iter().enumerate() {
            let thread = member.thread_id.clone().map(JobId::Thread);
            let thread = listed.iter().find(|job| Some(&job.id) == thread.as_ref());
            let mut row = match thread {
                // The thread may have had a reply since, and then the row follows that.
                Some(thread) if was_last_in_thread(members, index) => JobRow::of_listed(thread),
                _ => JobRow::of_member(member, members, thread),
            };
            states.push(row.state);
            if thread.is_none() && !shows_unlisted(member) {
                continue;
            }
            if let Some(ending) = member.ending.as_ref().filter(|ending| ending.state == row.state)
            {
                row.remark = ending.error.as_deref().map(short);
            }
            row.label = member.name.to_string();
            row.member_id = Some(member.request_id.to_string());
            jobs.push(row);
        }

        let completed = states.iter().filter(|state| **state == State::Completed).count();
        let group = GroupRow {
            total: members.len(),
            completed,
            unsuccessful: states.iter().filter(|state| state.is_final()).count() - completed,
            revision: hash(json!(states).to_string()),
            id,
        };
        Self { group: Some(group), jobs }
    }

    /// The most urgent first. Among those that go on the order is steady, so that rows do not jump.
    fn rank(&self) -> (i64, Reverse<Millis>, String) {
        let urgency = self.jobs.iter().map(|job| urgency(job.state)).min().unwrap_or_default();
        let time = |job: &JobRow| match job.started_at {
            Some(started_at) if self.group.is_none() => started_at,
            _ => job.updated_at,
        };
        let id = self.jobs.first().map(|job| job.key().to_owned()).unwrap_or_default();
        (urgency, Reverse(self.jobs.iter().map(time).max().unwrap_or_default()), id)
    }
}

/// Whether this job has run and ended, and no other of its group has run in its thread since.
fn was_last_in_thread(members: &[Member], index: usize) -> bool {
    let member = &members[index];
    let runs_in_thread = |other: &Member| {
        other.thread_id == member.thread_id && other.status().state != State::Cancelled
    };
    let is_open = |other: &Member| runs_in_thread(other) && other.ending.is_none();
    runs_in_thread(member)
        && !members.iter().any(is_open)
        && !members[index + 1..].iter().any(runs_in_thread)
}

/// Whether to show a job whose thread is not in the list: it may have none yet.
fn shows_unlisted(member: &Member, query: &ListQuery) -> bool {
    let state = member.status().state;
    let is_named = |words: &str| member.name.contains(words) || member.group.contains(words);
    (member.thread_id.is_none() || !state.is_final())
        && !query.is_archived
        && query.states.includes(state)
        && (query.repo.is_none() || query.repo == member.repo)
        && query.words.as_deref().is_none_or(is_named)
}

impl JobRow {
    /// Stays the same for as long as the row is listed.
    pub fn key(&self) -> &str {
        self.member_id.as_ref().unwrap_or(&self.id)
    }

    pub fn is_task(&self) -> bool {
        self.id.starts_with(TaskId::PREFIX)
    }

    fn is_open(&self) -> bool {
        let is_sent = self.thread_id.is_some() || self.is_task();
        is_sent && !self.state.is_final() && self.state != State::Unknown
    }

    fn of_listed(job: &ListedJob) -> Self {
        let id = job.id.to_string();
        Self {
            thread_id: matches!(job.id, JobId::Thread(_)).then(|| id.clone()),
            label: short(job.title.as_deref().unwrap_or(&id)),
            id,
            model: job.model.as_deref().map(short),
            state: job.state,
            remark: job.hold_up.as_deref().map(short),
            duration_ms: job.duration_ms,
            changes: Changes::without_branch(job.work.as_ref()),
            revision: hash(job.updated_at),
            updated_at: job.updated_at,
            ..Self::default()
        }
    }

    fn of_member(member: &Member, group: &[Member], thread: Option<&ListedJob>) -> Self {
        let status = member.status();
        let has_completed = |name: &str| {
            group.iter().any(|job| *job.name == *name && job.status().state == State::Completed)
        };
        let names = member.waits_on.iter().map(|dependency| dependency.name.clone());
        let model = member.model.as_deref().or(thread.and_then(|job| job.model.as_deref()));
        Self {
            id: member.request_id.to_string(),
            thread_id: member.thread_id.as_ref().map(ToString::to_string),
            model: model.map(short),
            state: status.state,
            remark: remark(&status),
            waits_on: names.filter(|name| !has_completed(name)).collect(),
            duration_ms: status.duration_ms,
            updated_at: member.created_at,
            ..Self::default()
        }
    }

    /// Adds what only the job's backend knows.
    async fn look(&mut self, jobs: &Jobs, deadline: Instant) {
        let job = NamedJob { id: self.id.clone(), member: None };
        let JobReport { status, work, started_at, last_event, .. } =
            jobs.look(&job, deadline).await;
        self.state = status.state;
        self.remark = remark(&status);
        self.started_at = started_at;
        self.duration_ms = status.duration_ms;
        self.changes = Changes::without_branch(work.as_ref());
        self.revision = hash((last_event, &self.remark));
    }
}

fn remark(status: &JobStatus) -> Option<String> {
    let open_work = status.waiting_on.first().map(|work| format!("waits on {}", work.kind.name()));
    status.error.clone().or(open_work).or(status.activity.clone()).as_deref().map(short)
}

fn short(text: &str) -> String {
    inert::excerpt(text, TEXT_CHARS).into()
}

fn hash(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}
