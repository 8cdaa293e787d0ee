//! The rows of `thread_list` for one group, in the group's order. Jobs that wait their turn have no
//! thread yet, so the rows come from the journal and not from Cloudroom's list.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::Instant;

use super::list_row::Row;
use crate::core::Result;
use crate::core::view::inert;
use crate::jobs::group::MAX_JOBS;
use crate::jobs::list::{ListQuery, SortKey};
use crate::jobs::{Gaps, GroupId, JobId, JobReport, Jobs, NamedJob};

/// After this long, a job is shown as it was last known.
const READ_TIME: Duration = Duration::from_secs(5);

pub async fn rows(
    jobs: &Jobs,
    group: &GroupId,
    query: &ListQuery,
) -> Result<(Vec<(SortKey, Row)>, Gaps)> {
    let members = (0..).zip(jobs.members(group).await?);
    let (keys, members): (Vec<SortKey>, Vec<NamedJob>) = members
        .map(|(position, member)| (SortKey::new(position, 0, 0), NamedJob::from(member)))
        .filter(|(key, _)| query.after.is_none_or(|after| *key > after))
        .unzip();
    let deadline = Instant::now() + READ_TIME;
    let reports = join_all(members.iter().map(|job| jobs.look(job, deadline))).await;

    let (found, mut gaps) = search(jobs, &reports, query).await?;
    if let Some(stale) = reports.iter().find_map(|report| report.stale.as_ref()) {
        (gaps.stale, gaps.as_of) = (true, stale.as_of);
        gaps.stale_reason = Some(inert::excerpt(&stale.reason, 200).into());
    }
    let is_wanted = |report: &JobReport| {
        let has_words = |words: &str| {
            report.name.as_deref() == Some(words.trim())
                || report.thread_id.clone().is_some_and(|id| found.contains(&JobId::Thread(id)))
        };
        query.states.includes(report.status.state)
            && (query.repo.is_none() || query.repo == report.repo)
            && query.words.as_deref().is_none_or(has_words)
    };
    let wanted = keys.into_iter().zip(&reports).filter(|(_, report)| is_wanted(report));
    Ok((wanted.map(|(key, report)| (key, Row::of_member(report))).collect(), gaps))
}

/// The threads of these jobs that have the query's words.
async fn search(
    jobs: &Jobs,
    reports: &[JobReport],
    query: &ListQuery,
) -> Result<(HashSet<JobId>, Gaps)> {
    if query.words.is_none() {
        return Ok(Default::default());
    }
    let threads = reports.iter().filter_map(|report| report.thread_id.as_deref());
    let search = ListQuery {
        only: Some(Arc::new(threads.map(str::to_owned).collect())),
        words: query.words.clone(),
        limit: MAX_JOBS + 1,
        ..ListQuery::default()
    };
    let page = jobs.list(&search).await?;
    Ok((page.jobs.into_iter().map(|job| job.id).collect(), page.gaps))
}
