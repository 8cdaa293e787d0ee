//! For the long runs: an attachment that is made for one prompt, so that a mix-up shows.

use std::path::PathBuf;

use roomd_tests::agent::Launch;
use roomd_tests::cloudroom::Instruction;

use crate::*;

/// An agent may attach the files of its own folder without consent.
const FOLDER: &str = "project";

/// Lets the agents of this world start batches and attach files.
pub fn allow(world: &World) {
    world.set("ROOMD_TOOLSETS", "threads,follow,batch,files");
    std::fs::create_dir(folder(world)).unwrap();
}

/// An agent that is started in the folder with the notes.
pub fn launch(world: &World) -> Launch<'_> {
    world.launch().directory(folder(world))
}

/// Adds the notes for its prompt to a spawn, a tell or a batch's job.
pub fn attach(world: &World, call: Value) -> Value {
    let prompt = call["prompt"].as_str().unwrap();
    let name = format!("{prompt}.txt");
    world.write(&format!("{FOLDER}/{name}"), notes_for(prompt));
    with(call, "files", json!([name]))
}

/// The prompt without the answers that a batch appends to it.
pub fn own_prompt(run: &Instruction) -> &str {
    run.text.lines().next().unwrap_or_default()
}

/// Whether it has its own notes if it should, and no other attachment.
pub fn has_right_files(run: &Instruction, has_notes: bool) -> bool {
    let expected = has_notes.then(|| notes_for(own_prompt(run)));
    let expected = expected.iter().map(String::as_bytes);
    run.attachments.iter().map(|file| &file.content[..]).eq(expected)
}

fn folder(world: &World) -> PathBuf {
    world.home().join(FOLDER)
}

fn notes_for(prompt: &str) -> String {
    format!("These are the notes for {prompt}.\n").repeat(100)
}

#[test]
fn the_check_catches_notes_that_are_missing_unexpected_or_anothers() {
    let cloud = Cloud::new();
    allow(&cloud.world);
    let mut agent = launch(&cloud.world).start();
    let own = attach(&cloud.world, spawn("Own"));
    for call in [own.clone(), spawn("Bare"), with(spawn("Other"), "files", own["files"].clone())] {
        agent.call(SPAWN, call).ok();
    }
    let verdicts = |run: &Instruction| [true, false].map(|should| has_right_files(run, should));
    let verdicts: Vec<_> = cloud.cloudroom.instructions().iter().map(verdicts).collect();
    assert_eq!(verdicts, [[true, false], [false, true], [false, false]]);
}
