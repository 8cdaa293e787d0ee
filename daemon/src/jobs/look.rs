//! Where a job stands now, for a caller that does not wait.

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::{JobId, JobReport, JobStatus, Jobs, NamedJob, State, Watch};
use crate::core::Result;

impl Jobs {
    /// Gives what was last known if the job cannot be read by the `deadline`.
    pub async fn look(&self, job: &NamedJob, deadline: Instant) -> JobReport {
        let find = async {
            let id = job.id.parse()?;
            match timeout_at(deadline, self.read(&id)).await {
                Ok(found) => found,
                Err(_) => self.first_report(&id, true).await,
            }
        };
        let mut report = find.await.unwrap_or_else(|error| JobReport {
            request_id: job.id.parse().ok(),
            status: JobStatus::because(State::Unknown, error.to_string()),
            ..JobReport::default()
        });
        job.describe(&mut report);
        report
    }

    /// Takes as long as the read needs, and fails if the job is unknown or not the caller's.
    pub async fn read(&self, id: &JobId) -> Result<JobReport> {
        self.first_report(id, false).await
    }

    async fn first_report(&self, id: &JobId, is_last_look: bool) -> Result<JobReport> {
        let (sender, mut reports) = watch::channel(JobReport::default());
        let post = |report| drop(sender.send_replace(report));
        let watch = Watch { post: &post, key: None, may_be_resumed: false, is_last_look };
        tokio::select! {
            outcome = self.follow(id, &watch) => outcome?,
            _ = reports.changed() => {}
        }
        Ok(sender.send_replace(JobReport::default()))
    }
}
