//! Plan files as people really save them, and what is said of a wrong one.

use roomd_tests::Cloud;
use serde_json::Value;

use crate::{error, json, text};

const PROMPT: &str = "Fix the “café” page.\nThen stop.";

const TOML: &str = r#"max_parallel = 1

[[jobs]]
name = "fix"
prompt = """
Fix the “café” page.
Then stop."""
"#;

const JSON: &str = r#"{
  "max_parallel": 1,
  "jobs": [{"name": "fix", "prompt": "Fix the “café” page.\nThen stop."}]
}"#;

const LOOSE_JSON: &str = r#"// By hand
{
  max_parallel: "1", /* one at a time */
  "title": null,
  'jobs': [{"name": "fix", "prompt": "Fix the “caf\u00e9” page.\nThen stop.",},],
}"#;

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn every_way_to_save_a_plan_gives_the_same_batch() {
    let Cloud { world, cloudroom, .. } = &Cloud::new();
    let mut files: Vec<(&str, Vec<u8>)> = vec![
        ("plan.json", LOOSE_JSON.into()),
        ("plan.jsonc", LOOSE_JSON.into()),
        ("plan.toml.txt", TOML.into()),
        ("plan", JSON.into()),
    ];
    for (name, clean) in [("plan.toml", TOML), ("PLAN.JSON", JSON)] {
        let from_notepad = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        files.extend([
            (name, clean.into()),
            (name, clean.replace('\n', "\r").into()),
            (name, utf16(&from_notepad, u16::to_le_bytes)),
            (name, utf16(&from_notepad, u16::to_be_bytes)),
            (name, from_notepad.into()),
        ]);
    }
    // A repeat under one id is refused unless it is the same batch.
    let id = roomd_tests::new_request_id();
    for (name, bytes) in files {
        world.write(name, bytes);
        json(world, &["run", name, "--wait", "--request-id", &id]);
    }
    let sent: Vec<String> = cloudroom.instructions().into_iter().map(|job| job.text).collect();
    assert_eq!(sent, [PROMPT]);
}

#[track_caller]
fn assert_refused(
    cloud: &Cloud,
    name: &str,
    plan: impl AsRef<[u8]>,
    line: usize,
    says: &str,
) -> Value {
    cloud.world.write(name, plan);
    let refusal = error(&cloud.world, &["run", name]);
    assert!(text(&refusal["message"]).starts_with(&format!("{name}:{line}: ")), "{refusal:#}");
    assert_eq!((&refusal["file"], &refusal["line"]), (&name.into(), &line.into()));
    assert!(
        format!("{} {}", refusal["message"], refusal["guidance"]).contains(says),
        "{refusal:#}"
    );
    assert_eq!(cloud.cloudroom.count_writes(), 0);
    refusal
}

#[test]
fn a_malformed_file_is_refused_with_its_line_and_the_cause() {
    let cloud = Cloud::new();
    for (plan, line, says) in [
        ("", 1, "needs a list of `jobs`"),
        ("label = 'a'\n[jobs.cart]\nprompt = 'Go'", 2, "[[jobs]]"),
        ("label = 'a'\n[[job]]\nname = 'a'", 2, "Did you mean `jobs`?"),
        ("\nmaxParallel = 2\njobs = []", 2, "Did you mean `max_parallel`?"),
        ("repo = 'acme/shop'", 1, "Did you mean `github_repo`?"),
        ("after = ['a']", 1, "belongs in a job"),
        ("zzz = 1", 1, "The keys here are: "),
        ("[[jobs]]\nname = “cart”", 2, "curly quotes"),
        ("[[jobs]]\nname\u{a0}= 'cart'", 2, "no-break"),
        ("[[jobs]]\nprompt = \"Match \\d+\"", 2, "backslash"),
        ("[[jobs]]\nname = 'a'\nname = 'b'", 3, "duplicate key"),
        ("```toml\njobs = []\n```", 1, "code fence"),
        ("label: yaml\njobs:\n", 1, "Invalid TOML"),
        ("\nmax_parallel = nan\njobs = [{name = 'a', prompt = 'Go'}]", 2, "max_parallel"),
    ] {
        assert_refused(&cloud, "plan.toml", plan, line, says);
    }
    for (plan, line, says) in [
        ("// Nothing yet", 1, "needs a list of `jobs`"),
        ("[{\"name\": \"a\"}]", 1, "needs a list of `jobs`"),
        ("{\n“jobs”: []}", 2, "curly quotes"),
        ("{\"jobs\": [],\n\"jobs\": []}", 2, "`jobs` is given twice"),
        ("{\"jobs\": [\n{\"prompt\": \"Match \\d+\"}]}", 2, "backslash"),
        ("{\"jobs\": [\n{\"name\": \"a\"", 2, "Invalid JSON"),
        (&format!("{{\"jobs\": {}{}}}", "[".repeat(20), "]".repeat(20)), 1, "nested too deeply"),
    ] {
        assert_refused(&cloud, "plan.json", plan, line, says);
    }
    assert_refused(&cloud, "latin1.toml", b"[[jobs]]\nprompt = 'caf\xe9'", 2, "as UTF-8");
    assert_refused(&cloud, "unmarked.toml", utf16(TOML, u16::to_le_bytes), 1, "as UTF-8");
}

#[test]
fn a_wrong_job_is_refused_with_its_name_and_line() {
    let cloud = Cloud::new();
    let long_prompt = format!("prompt = '{}'", "x".repeat(48_001));
    for (rest, line, says) in [
        ("promt = 'Go'", 7, "Did you mean `prompt`?"),
        ("prompt = 'Go'\ndepends-on = ['cart']", 8, "Did you mean `after`?"),
        ("prompt = 'Go'\nmax_parallel = 2", 8, "above the first job"),
        ("prompt = 'Go'\nafter = ['kart']", 8, "kart"),
        ("prompt = 'Go'\nfork = 'tax'", 8, "tax"),
        ("prompt = 'Go'\ngithub_repo = 'not a repo'", 8, "owner/name"),
        ("prompt = 'Go'\nreasoning_level = 'hard'", 8, "high"),
        (&long_prompt, 7, "48,000"),
        ("prompt = 5", 7, "string"),
        ("", 5, "prompt"),
    ] {
        let plan =
            format!("[[jobs]]\nname = 'cart'\nprompt = 'Go'\n\n[[jobs]]\nname = 'tax'\n{rest}");
        let refusal = assert_refused(&cloud, "plan.toml", plan, line, says);
        assert_eq!(refusal["job"], "tax", "{refusal:#}");
        assert!(text(&refusal["message"]).contains("tax"), "{refusal:#}");
    }
    let repeated = r#"{"prompt": "Go", "jobs": [
        {"name": "cart"},
        {"name": "cart"}]}"#;
    assert_refused(&cloud, "plan.json", repeated, 3, "cart");
}

#[test]
fn an_error_in_an_option_is_not_blamed_on_the_file() {
    let Cloud { world, .. } = &Cloud::new();
    world.write("plan.toml", format!("github_repo = 'acme/shop'\n{TOML}"));
    let refusal = error(world, &["run", "plan.toml", "--repo", "shop"]);
    assert_eq!((&refusal["field"], &refusal["line"]), (&"github_repo".into(), &Value::Null));
}

#[test]
fn a_missing_or_endless_file_is_refused() {
    let Cloud { world, .. } = &Cloud::new();
    assert!(world.roomd(&["run", "gone.toml"]).failed().contains("cannot read the plan gone.toml"));
    assert!(world.roomd(&["run", "/dev/zero"]).failed().contains("larger than 2 MB"));
}
