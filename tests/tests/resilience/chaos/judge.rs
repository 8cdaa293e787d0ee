//! Compares what agents were told with what the simulator ran.

use std::collections::{BTreeMap, HashMap};

use roomd_tests::Reply;
use roomd_tests::cloudroom::{Instruction, Stop};

use crate::announcements::HookFault;
use crate::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Spawn,
    Tell,
    TellWithoutId,
    /// A tell whose turn lasts until its remote agent ends it.
    SlowTell,
    Steer,
    Compact,
    Switch,
    Stop,
    /// One job of a batch.
    Batch,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ReportedOutcome {
    Done,
    /// This error, with `outcome_unknown: false`.
    NotDone(String),
    Unknown,
}

/// One write, and the last that its agent heard of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub kind: Kind,
    /// Its text, or the thread of a stop. No two writes share one.
    pub mark: String,
    pub has_notes: bool,
    pub told: ReportedOutcome,
}

#[derive(Debug, PartialEq)]
pub enum Breach {
    RanTwice(Report),
    AcknowledgedButLost(Report),
    DeniedButRan(Report),
    /// It ran without its attachment, or with another.
    WrongFiles(Report),
    /// Its batch was acknowledged, and Cloudroom has become healthy. With roomd's report.
    BatchJobNotCompleted(String),
    Hook(HookFault),
    /// A wait gave a state or an answer that the record does not bear out.
    FalseEnding {
        reported: String,
        record: String,
    },
    /// The job with this text ended, and no wait said so in time.
    EndingNotReported(String),
}

impl ReportedOutcome {
    pub fn of(reply: &Reply) -> Self {
        if !reply.is_error() {
            return Self::Done;
        }
        let error = reply.error();
        match error["outcome_unknown"].as_bool().expect("every error says") {
            true => Self::Unknown,
            false => Self::NotDone(error["code"].as_str().unwrap().to_owned()),
        }
    }
}

pub fn judge(reports: &[Report], instructions: &[Instruction], stops: &[Stop]) -> Vec<Breach> {
    let mut runs: HashMap<&str, usize> = HashMap::new();
    let ran = instructions.iter().filter(|sent| sent.ran());
    let by_mark: HashMap<_, _> = ran.clone().map(|run| (notes::own_prompt(run), run)).collect();
    for mark in ran.map(notes::own_prompt).chain(stops.iter().map(|stop| &*stop.thread_id)) {
        *runs.entry(mark).or_default() += 1;
    }
    let has_wrong_files = |report: &Report| {
        let run = by_mark.get(&*report.mark);
        run.is_some_and(|run| !notes::has_right_files(run, report.has_notes))
    };
    let breach = |report: &Report| match (runs.get(&*report.mark), &report.told) {
        (Some(2..), _) => Some(Breach::RanTwice(report.clone())),
        (None, ReportedOutcome::Done) => Some(Breach::AcknowledgedButLost(report.clone())),
        (Some(_), ReportedOutcome::NotDone(_)) => Some(Breach::DeniedButRan(report.clone())),
        _ => has_wrong_files(report).then(|| Breach::WrongFiles(report.clone())),
    };
    reports.iter().filter_map(breach).collect()
}

/// Prints how the writes came out. A daemon that refused or doubted most would pass the judge.
pub fn summarise(reports: &[Report]) {
    let mut by_kind: BTreeMap<Kind, BTreeMap<&str, usize>> = BTreeMap::new();
    for Report { kind, told, .. } in reports {
        let outcome = match told {
            ReportedOutcome::Done => "done",
            ReportedOutcome::NotDone(code) => code,
            ReportedOutcome::Unknown => "unknown",
        };
        *by_kind.entry(*kind).or_default().entry(outcome).or_default() += 1;
    }
    by_kind.iter().for_each(|(kind, outcomes)| println!("{kind:?}: {outcomes:?}"));
    let done = reports.iter().filter(|report| report.told == ReportedOutcome::Done).count();
    println!("{done} of {} writes acknowledged", reports.len());
    let has_sent_notes =
        |report: &&Report| report.has_notes && report.told == ReportedOutcome::Done;
    let (in_batches, alone): (Vec<_>, Vec<_>) =
        reports.iter().filter(has_sent_notes).partition(|report| report.kind == Kind::Batch);
    println!(
        "{} of those had an attachment, and {} more in batches",
        alone.len(),
        in_batches.len()
    );
    assert!(!alone.is_empty() && !in_batches.is_empty(), "no attachment or no batch got through");
    assert!(done > reports.len() / 2, "too few writes got through for the run to show anything");
}

#[test]
fn judge_catches_a_lost_write_a_false_denial_and_a_lost_attachment() {
    let cloud = Cloud::new();
    idle_thread(&cloud).send("Ran");
    let report = |mark: &str, told| Report {
        kind: Kind::Tell,
        mark: mark.to_owned(),
        has_notes: false,
        told,
    };
    let lost = report("Never ran", ReportedOutcome::Done);
    let denied = report("Ran", ReportedOutcome::NotDone("timeout".into()));
    let bare = Report { has_notes: true, ..report("Ran", ReportedOutcome::Done) };
    assert_eq!(
        judge(&[lost.clone(), denied.clone(), bare.clone()], &cloud.cloudroom.instructions(), &[]),
        [Breach::AcknowledgedButLost(lost), Breach::DeniedButRan(denied), Breach::WrongFiles(bare)]
    );
}
