//! The skills that `roomd setup` installs beside an entry.

use roomd_tests::cloudron::Cloudron;

use crate::machine::{assert_says, bare, read, snapshot};

const SHARED: &str = ".agents/skills/cloudroom-handoff/SKILL.md";

#[test]
fn the_skill_teaches_the_hand_off() {
    let world = bare();
    world.roomd(&["setup", "pi", "claude"]).ok();

    let skill = read(&world, SHARED);
    assert_eq!(read(&world, ".claude/skills/cloudroom-handoff/SKILL.md"), skill);
    assert!(skill.starts_with("---\nname: cloudroom-handoff\ndescription: "), "{skill}");
    assert_says(&skill, &["## Wait\n\n- Call `thread_wait`", "background: true"]);
    assert_eq!(skill.matches("<!--").count(), 1, "{skill}");
}

#[test]
fn a_skill_names_only_tools_that_its_entry_has() {
    for toolsets in [
        "threads",
        "follow",
        "batch",
        "threads,follow,batch,files",
        "threads,tasks",
        "follow,tasks",
    ] {
        let world = bare();
        world.roomd(&["setup", "pi", "--toolsets", toolsets]).ok();

        let tools = world.launch().env("ROOMD_TOOLSETS", toolsets).start().tool_names();
        let files = snapshot(&world).into_iter().filter(|(path, _)| path.ends_with("SKILL.md"));
        let skills = String::from_utf8(files.flat_map(|(_, (_, _, text))| text).collect()).unwrap();
        let named = Vec::from_iter(skills.split('`').filter(|word| word.starts_with("thread_")));
        assert!(!named.is_empty());
        for name in named {
            assert!(tools.iter().any(|tool| tool == name), "{name} with {toolsets}");
        }
        assert_eq!(skills.contains("## Wait"), toolsets.contains("follow"), "{skills}");
    }
}

#[test]
fn a_shared_skill_names_only_tools_that_all_its_users_have() {
    let world = bare();
    world.roomd(&["setup", "pi"]).ok();
    world.roomd(&["setup", "gemini", "--toolsets", "tasks"]).ok();
    assert_says(&read(&world, SHARED), &["thread_wait"]);

    world.roomd(&["setup", "cursor", "--toolsets", "threads"]).ok();
    assert!(!read(&world, SHARED).contains("thread_wait"));
}

#[test]
fn a_shared_skill_goes_with_the_last_client_that_uses_it() {
    let world = bare();
    world.roomd(&["setup", "pi", "cursor"]).ok();

    world.roomd(&["setup", "pi", "--remove"]).ok();
    assert!(world.home().join(SHARED).exists());
    world.roomd(&["setup", "--remove"]).ok();
    assert!(!world.home().join(".agents/skills/cloudroom-handoff").exists());
}

#[test]
fn an_older_skill_is_refreshed_and_the_persons_own_is_kept() {
    let world = bare();
    world.roomd(&["setup", "pi"]).ok();
    let current = read(&world, SHARED);

    world.write(SHARED, current.replace("thread_wait", "thread_nap"));
    world.roomd(&["setup", "pi"]).ok();
    assert_eq!(read(&world, SHARED), current);

    world.write(SHARED, "mine");
    assert_says(&world.roomd(&["setup", "pi"]).ok(), &["kept"]);
    world.roomd(&["setup", "pi", "--remove"]).ok();
    assert_eq!(read(&world, SHARED), "mine");
}

#[test]
fn a_toolsets_skill_follows_that_toolset() {
    let world = bare();
    let cloudron = Cloudron::start();
    world.set("CLOUDRON_BASE_URL", cloudron.url()).set("CLOUDRON_API_TOKEN", "t0ken");
    let skill = ".agents/skills/cloudron/SKILL.md";

    world.roomd(&["setup", "pi", "--toolsets", "threads,cloudron"]).ok();
    world.roomd(&["setup", "cursor"]).ok();
    assert_says(&read(&world, skill), &["name: cloudron", "cloudron_"]);

    world.roomd(&["setup", "pi", "--toolsets", "threads"]).ok();
    assert!(!world.home().join(skill).exists());
}
