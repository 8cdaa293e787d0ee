//! An agent hands over random dependency graphs, while the daemon is killed and Cloudroom drops,
//! delays, hangs, fails, restarts and loses change notices. The seed fixes the graphs, but not how
//! the processes interleave.

mod controls;
mod graph;
mod judge;

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};
use std::{env, thread};

use roomd_tests::cloudroom::{Fate, Variant};
use roomd_tests::{DEADLINE, Era, Transport};
use rustix::process::Signal;

use self::graph::{Graph, Outcome, answer_of};
use self::judge::{Breach, Evidence, threads_running_at};
use crate::notes::own_prompt;
use crate::*;

/// Low enough that the graphs compete for it.
const MAX_RUNNING: usize = 4;

/// How many graphs are handed over at a time.
const WAVE: usize = 5;

/// When no job starts for this long, the next strike comes anyway.
const STALL: Duration = Duration::from_millis(500);

#[test]
fn short_run_on_an_older_cloudroom_keeps_every_graph_in_order() {
    assert_eq!(run(Variant::Older, WAVE), []);
}

#[test]
fn short_run_on_a_newer_cloudroom_keeps_every_graph_in_order() {
    assert_eq!(run(Variant::Newer, WAVE), []);
}

#[test]
#[ignore = "takes minutes"]
fn manual_full_run_on_an_older_cloudroom_keeps_every_graph_in_order() {
    assert_eq!(run(Variant::Older, 100), []);
}

#[test]
#[ignore = "takes minutes"]
fn manual_full_run_on_a_newer_cloudroom_keeps_every_graph_in_order() {
    assert_eq!(run(Variant::Newer, 100), []);
}

fn run(variant: Variant, count: usize) -> Vec<Breach> {
    let seed = env::var("CHAOS_SEED").map_or(1, |seed| seed.parse().expect("a number"));
    println!("--- {variant:?} Cloudroom, {count} random graphs, seed {seed}");
    let (mut rng, began) = (fastrand::Rng::with_seed(seed), Instant::now());
    let mut graphs: Vec<Graph> = (0..count).map(|number| Graph::random(number, &mut rng)).collect();
    graphs.push(Graph::with_a_hold());
    let cloud = &Cloud::with(Transport::Http, variant);
    cloud.cloudroom.stop_logging_requests();
    let mut fleet = Fleet::new(cloud);
    let mut havoc = Havoc { cloud, graphs: &[], rng: rng.fork(), kills: 0, restarts: 0 };

    chaos::inject_faults(cloud, &mut rng);
    let mut handed_over = 0;
    for wave in graphs.chunks(WAVE) {
        let jobs: usize = wave.iter().map(|graph| graph.jobs.len()).sum();
        handed_over += jobs;
        havoc.graphs = &graphs[..havoc.graphs.len() + wave.len()];
        thread::scope(|scope| {
            let agent = scope.spawn(|| wave.iter().for_each(|graph| fleet.hand_over(graph)));
            // Most jobs get to start, and the rest meet the next wave. Some never start.
            let is_behind = || cloud.cloudroom.instructions().len() < handed_over * 2 / 3;
            let mut rounds = 0;
            while !agent.is_finished() || (is_behind() && rounds < jobs) {
                havoc.round();
                rounds += 1;
            }
        });
    }
    let under_faults = cloud.cloudroom.instructions().len();

    cloud.cloudroom.clear_faults();
    // Ends the requests that hang, and the reconnect makes up for lost change notices.
    cloud.cloudroom.restart();
    fleet.run_to_rest(&graphs);

    let record = cloud.cloudroom.instructions();
    let (ran, jobs) = (record.len(), fleet.requests.len());
    let took_last_slot = |run: &&_| threads_running_at(&record, run) == MAX_RUNNING;
    let at_limit = record[..under_faults].iter().filter(took_last_slot).count();
    println!(
        "{variant:?}: {} daemons killed, {} restarts of Cloudroom\n\
         {ran} of {jobs} jobs ran, {under_faults} of them started amid the faults\n\
         {at_limit} of those took the last of the {MAX_RUNNING} slots\n\
         {:?}, {:.0?} in all",
        havoc.kills,
        havoc.restarts,
        fleet.count_states(),
        began.elapsed()
    );
    let breaches = fleet.judge(&graphs, MAX_RUNNING);
    let met_the_limit = count <= WAVE || at_limit > under_faults / 4;
    let shows_something = havoc.kills > 0 && under_faults > jobs / 4 && met_the_limit;
    assert!(shows_something || !breaches.is_empty(), "too few jobs met the faults or the limit");
    breaches
}

/// The agent that hands the graphs over, and the person who consents for it.
struct Fleet<'a> {
    cloud: &'a Cloud,
    agent: Agent,
    /// The request id of each job's name.
    requests: BTreeMap<String, Value>,
}

impl<'a> Fleet<'a> {
    fn new(cloud: &'a Cloud) -> Self {
        cloud.world.set("ROOMD_MAX_RUNNING", MAX_RUNNING.to_string());
        cloud.cloudroom.set_turns(Turns::Hold);
        let agent = cloud.world.launch().era(Era::Modern).forms().start();
        Self { cloud, agent, requests: BTreeMap::new() }
    }

    /// Repeats the call, under one request id, until it is acknowledged.
    fn hand_over(&mut self, graph: &Graph) {
        let call = json!({"name": BATCH, "arguments": graph.batch()});
        let (mut next, began) = (call.clone(), Instant::now());
        let started = loop {
            let reply = self.agent.request("tools/call", next);
            assert!(began.elapsed() < DEADLINE, "the batch is never accepted: {:#}", reply.message);
            let result = &reply.message["result"];
            next = call.clone();
            if let Some(forms) = result["inputRequests"].as_object() {
                let yes = json!({"action": "accept", "content": {"confirm": true}});
                next["inputResponses"] = forms.keys().map(|key| (key, yes.clone())).collect();
                next["requestState"] = result["requestState"].clone();
            } else if !reply.is_error() {
                break reply.ok();
            }
        };
        for job in started["jobs"].as_array().unwrap() {
            self.requests.insert(job["name"].as_str().unwrap().into(), job["request_id"].clone());
        }
    }

    /// One at a time, since a table leaves details out.
    fn report(&mut self, name: &str) -> Value {
        let look = json!({"ids": [self.requests[name]], "wait_ms": 0});
        self.agent.call(WAIT, look).ok()["results"][0].take()
    }

    fn reports(&mut self) -> HashMap<String, Value> {
        let names: Vec<String> = self.requests.keys().cloned().collect();
        names.into_iter().map(|name| (name.clone(), self.report(&name))).collect()
    }

    fn count_states(&mut self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for report in self.reports().values() {
            *counts.entry(report["state"].as_str().unwrap().to_owned()).or_default() += 1;
        }
        counts
    }

    fn is_at_rest(&mut self) -> bool {
        let counts = self.count_states();
        !counts.contains_key("queued") && !counts.contains_key("running")
    }

    /// Plays the remote agents until the judge is content and nothing is in doubt. It gives up once
    /// no job has started for a long time.
    fn run_to_rest(&mut self, graphs: &[Graph]) {
        let (mut started, mut last_start) = (0, Instant::now());
        while last_start.elapsed() < DEADLINE {
            end_turns(self.cloud, graphs, || true);
            if await_instructions(self.cloud, started + 1) {
                (started, last_start) = (self.cloud.cloudroom.instructions().len(), Instant::now());
            } else if self.judge(graphs, MAX_RUNNING).is_empty()
                && !self.count_states().contains_key("unknown")
            {
                return;
            }
        }
    }

    fn judge(&mut self, graphs: &[Graph], max_running: usize) -> Vec<Breach> {
        let reports = &self.reports();
        let instructions = &self.cloud.cloudroom.instructions();
        Evidence { graphs, max_running, instructions, reports }.judge()
    }
}

struct Havoc<'a> {
    cloud: &'a Cloud,
    /// Those that have been handed over, or are being.
    graphs: &'a [Graph],
    rng: fastrand::Rng,
    kills: usize,
    restarts: usize,
}

impl Havoc<'_> {
    /// Lets a few jobs start, and strikes. It goes by the count of jobs, so that a slow machine
    /// meets as much as a fast one.
    fn round(&mut self) {
        let Cloud { world, cloudroom, .. } = self.cloud;
        for _ in 0..self.rng.usize(1..=8) {
            if !self.let_one_start() {
                break;
            }
        }
        // The first strike is a kill, so that even a short run has one.
        match if self.kills == 0 { 0 } else { self.rng.u8(..10) } {
            0..5 => self.kills += world.signal_daemon(Signal::KILL).iter().count(),
            5 => drop(world.signal_daemon(Signal::TERM)),
            6 => cloudroom.drop_sockets(),
            7 => cloudroom.freeze_sockets(),
            _ => {
                cloudroom.restart();
                self.restarts += 1;
            }
        }
    }

    /// Ends a turn only if no job can start otherwise, so that the jobs press against the limit.
    /// False if the jobs have stalled.
    fn let_one_start(&mut self) -> bool {
        let cloud = self.cloud;
        let (count, began) = (cloud.cloudroom.instructions().len(), Instant::now());
        eventually_some("a job starts or the jobs stall", || {
            let record = cloud.cloudroom.instructions();
            if record.len() > count || began.elapsed() > STALL {
                return Some(record.len() > count);
            }
            let fates = record.iter().map(|run| (own_prompt(run), run.fate)).collect();
            let is_any_due = self.graphs.iter().any(|graph| graph.has_due_job(&fates));
            let running = record.iter().filter(|run| run.fate == Fate::Running).count();
            if running >= MAX_RUNNING || (running > 0 && !is_any_due) {
                let (chosen, mut places) = (self.rng.usize(..running), 0..);
                end_turns(cloud, self.graphs, || places.next() == Some(chosen));
            }
            None
        })
    }
}

/// Whether the simulator came to hold this many instructions before the jobs stalled.
fn await_instructions(cloud: &Cloud, count: usize) -> bool {
    let began = Instant::now();
    eventually_some("jobs start or stall", || {
        let has_enough = cloud.cloudroom.instructions().len() >= count;
        (has_enough || began.elapsed() > STALL).then_some(has_enough)
    })
}

/// Has each running job that `is_chosen` do what its graph says.
fn end_turns(cloud: &Cloud, graphs: &[Graph], mut is_chosen: impl FnMut() -> bool) {
    let instructions = cloud.cloudroom.instructions();
    for run in instructions.iter().filter(|run| run.fate == Fate::Running && is_chosen()) {
        let mut jobs = graphs.iter().flat_map(|graph| &graph.jobs);
        let job = jobs.find(|job| job.name == own_prompt(run)).expect("a job of some graph");
        let thread = cloud.cloudroom.thread(&run.thread_id);
        match job.outcome {
            Outcome::Completes => thread.complete(&answer_of(&job.name)),
            Outcome::Fails => thread.fail("The build broke"),
            Outcome::IsStoppedInTheApp => thread.stop(),
            Outcome::Asks if thread.has_asked() => {}
            Outcome::Asks => drop(thread.ask("approval")),
        }
    }
}
