//! From the ids that a caller gave, with groups among them, to single jobs.

use super::{GroupId, JobId, JobReport, Jobs, Member, State};
use crate::core::{Error, Result};

/// One job that a caller has named, by itself or through its group.
pub struct NamedJob {
    /// As [`JobId`] reads it. It may be malformed, which is left for whoever follows it to find.
    pub id: String,
    /// Set if it was named through its group.
    pub member: Option<Member>,
}

impl Jobs {
    /// The journal does not know of every ending: a thread may have failed to start, for one.
    pub async fn present_state(&self, member: &Member) -> Result<State> {
        if member.unsent.is_some() || member.ending.is_some() {
            return Ok(member.status().state);
        }
        Ok(self.read(&JobId::Request(member.request_id.clone())).await?.status.state)
    }

    /// Replaces each group by the jobs that it has now, in their order. Fails if a group is unknown.
    pub async fn expand(&self, ids: &[String]) -> Result<Vec<NamedJob>> {
        let (mut jobs, mut groups) = (Vec::new(), Vec::new());
        for id in ids.iter().map(|id| JobId::trim(id)) {
            if !id.starts_with(GroupId::PREFIX) {
                jobs.push(NamedJob { id: id.to_owned(), member: None });
                continue;
            }
            let group: GroupId = id.parse().map_err(|rule| Error::invalid("ids", rule))?;
            if !groups.contains(&group) {
                jobs.extend(self.members(&group).await?.into_iter().map(NamedJob::from));
                groups.push(group);
            }
        }
        Ok(jobs)
    }
}

impl From<Member> for NamedJob {
    fn from(member: Member) -> Self {
        Self { id: member.request_id.to_string(), member: Some(member) }
    }
}

impl NamedJob {
    /// Adds what its group knows of the job, which is all there is until it has been sent.
    pub fn describe(&self, report: &mut JobReport) {
        let Some(member) = &self.member else { return };
        report.group = Some(member.group.clone());
        report.name = Some(member.name.to_string());
        report.has_source = member.waits_on.iter().any(|dependency| dependency.is_source);
        report.title = report.title.take().or_else(|| member.title.clone());
        report.model = report.model.take().or_else(|| member.model.clone());
        report.repo = report.repo.take().or_else(|| member.repo.clone());
    }
}
