//! Timing, memory, and the rows that report them.

use std::fmt;
use std::time::{Duration, Instant};

/// A slow case stops early, once it has had this long and a few runs.
const TIME_PER_CASE: Duration = Duration::from_millis(1500);
const FEWEST_RUNS: usize = 10;

#[derive(Clone, Copy)]
pub struct Timing {
    pub median: f64,
    pub p99: f64,
}

impl Timing {
    pub fn of(mut times: Vec<Duration>) -> Self {
        times.sort();
        let at = |share: f64| millis(times[((times.len() - 1) as f64 * share).round() as usize]);
        Self { median: at(0.5), p99: at(0.99) }
    }
}

impl fmt::Display for Timing {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let digits = if self.median < 0.1 {
            3
        } else if self.median < 10.0 {
            2
        } else {
            0
        };
        write!(out, "{:.digits$} ({:.digits$})", self.median, self.p99)
    }
}

/// Up to `runs` of a case that times itself, so that its set-up is left out. The first is dropped.
pub fn sample(runs: usize, mut case: impl FnMut() -> Duration) -> Timing {
    case();
    let (began, mut times) = (Instant::now(), Vec::new());
    while times.len() < runs && (times.len() < FEWEST_RUNS || began.elapsed() < TIME_PER_CASE) {
        times.push(case());
    }
    Timing::of(times)
}

pub fn time<T>(work: impl FnOnce() -> T) -> Duration {
    timed(work).0
}

pub fn timed<T>(work: impl FnOnce() -> T) -> (Duration, T) {
    let began = Instant::now();
    let result = work();
    (began.elapsed(), result)
}

pub fn millis(span: Duration) -> f64 {
    span.as_secs_f64() * 1000.0
}

/// A field of Linux's memory summary, such as `Pss` or `Rss`, summed, in MiB. NaN on other systems.
pub fn memory(field: &str, pids: &[u32]) -> f64 {
    pids.iter().map(|pid| process_figure(*pid, "smaps_rollup", field)).sum::<f64>() / 1024.0
}

/// The highest RSS that the process has had, in MiB.
pub fn peak_memory(pid: u32) -> f64 {
    process_figure(pid, "status", "VmHWM") / 1024.0
}

pub fn written_bytes(pid: u32) -> f64 {
    process_figure(pid, "io", "wchar")
}

fn process_figure(pid: u32, file: &str, field: &str) -> f64 {
    let read = || {
        let text = std::fs::read_to_string(format!("/proc/{pid}/{file}")).ok()?;
        let line = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
        line.split_whitespace().next()?.parse().ok()
    };
    read().unwrap_or(f64::NAN)
}

pub fn table(head: &[&str]) {
    println!("| {} |\n|{}", head.join(" | "), "---|".repeat(head.len()));
}

pub fn row(measure: &str, figure: impl fmt::Display, target: &str) {
    println!("| {measure} | {figure} | {target} |");
}
