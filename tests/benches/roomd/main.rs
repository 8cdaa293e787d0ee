//! `cargo bench [-- SECTION...]`: times the built programs against the simulators, and prints
//! Markdown. `BENCH_SEED` changes the inputs, and `BENCH_PROGRAMS` names a folder with other builds of
//! the two programs.

mod batches;
mod calls;
mod checkout;
mod cloudron;
mod dashboard;
mod floors;
mod following;
mod footprint;
mod growth;
mod inputs;
mod interface;
mod large;
mod measure;
mod notices;
mod other_calls;
mod results;
mod returning;
mod scale;
mod sending;
mod tasks;
mod unpushed;
mod waiting;

const SECTIONS: &[(&str, fn())] = &[
    ("floors", floors::run),
    ("footprint", footprint::run),
    ("calls", calls::run),
    ("other-calls", other_calls::run),
    ("following", following::run),
    ("notices", notices::run),
    ("batches", batches::run),
    ("results", results::run),
    ("scale", scale::run),
    ("growth", growth::run),
    ("large", large::run),
    ("waiting", waiting::run),
    ("dashboard", dashboard::run),
    ("cloudron", cloudron::run),
    ("tasks", tasks::run),
    ("checkout", checkout::run),
    ("sending", sending::run),
    ("unpushed", unpushed::run),
    ("returning", returning::run),
];

fn main() {
    let chosen: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    println!(
        "Seed {}. Times are in ms: the median, and in brackets the 99th percentile.",
        inputs::seed()
    );
    for (name, run) in SECTIONS {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            println!("\n## {name}\n");
            run();
        }
    }
}
