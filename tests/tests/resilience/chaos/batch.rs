//! The batches of the chaos run. Once one is acknowledged, the daemon owes each of its jobs.

use super::judge::{Breach, Kind, Report, ReportedOutcome};
use super::watcher::{Findings, REPORT_WITHIN};
use crate::announcements::Ending;
use crate::*;

/// The call, and the last that its agent heard of it.
pub struct Batch {
    pub call: Value,
    pub told: ReportedOutcome,
    /// The result, if it was acknowledged.
    pub accepted: Option<Value>,
}

/// A spawn with notes, a second one that waits for it, and a follow-up without notes.
pub fn compose(world: &World, text: &str) -> Value {
    let job = |name: &str| json!({"name": name, "prompt": format!("{text} {name}")});
    let jobs = [
        notes::attach(world, job("first")),
        notes::attach(world, with(job("second"), "after", json!(["first"]))),
        with(job("third"), "tell", "first"),
    ];
    json!({"request_id": new_request_id(), "jobs": jobs})
}

impl Batch {
    /// A report for each job. Cloudroom has to be healthy, since this waits for the jobs.
    pub fn settle(&self, agent: &mut Agent, findings: &mut Findings) -> Vec<Report> {
        let wait_ms = REPORT_WITHIN.as_millis() as u64;
        self.settle_within(wait_ms, agent, findings)
    }

    fn settle_within(
        &self,
        wait_ms: u64,
        agent: &mut Agent,
        findings: &mut Findings,
    ) -> Vec<Report> {
        let jobs = self.call["jobs"].as_array().unwrap().iter();
        let report = |job: &Value| Report {
            kind: Kind::Batch,
            mark: job["prompt"].as_str().unwrap().to_owned(),
            has_notes: job["files"].is_array(),
            told: self.told.clone(),
        };
        let mut reports: Vec<Report> = jobs.map(report).collect();
        let Some(accepted) = &self.accepted else { return reports };

        let ids = accepted["jobs"].as_array().unwrap().iter().map(|job| job["request_id"].clone());
        let wait = json!({"ids": Value::from_iter(ids), "wait_ms": wait_ms});
        let waited = agent.call(WAIT, wait).ok();
        let rows = waited["results"].as_array().unwrap();
        assert_eq!(rows.len(), reports.len(), "{waited:#}");
        for (report, row) in reports.iter_mut().zip(rows) {
            if row["state"] == "completed" {
                findings.endings.push(Ending::new(&row["request_id"], &row["state"]));
            } else {
                findings.breaches.push(Breach::BatchJobNotCompleted(row.to_string()));
                report.told = ReportedOutcome::Unknown;
            }
        }
        if rows.iter().all(|row| row["state"] == "completed") {
            findings.endings.push(Ending::new(&accepted["group"], &json!("completed")));
        }
        reports
    }
}

#[test]
fn settling_catches_the_jobs_of_a_batch_that_have_not_completed() {
    let cloud = Cloud::new();
    notes::allow(&cloud.world);
    cloud.cloudroom.set_turns(Turns::Hold);
    let (mut agent, call) = (notes::launch(&cloud.world).start(), compose(&cloud.world, "Work"));
    let accepted = Some(agent.call(BATCH, call.clone()).ok());

    let mut findings = Findings::default();
    Batch { call, told: ReportedOutcome::Done, accepted }.settle_within(
        0,
        &mut agent,
        &mut findings,
    );
    assert_eq!((findings.breaches.len(), findings.endings.len()), (3, 0), "{findings:?}");
}
