//! The manual's reference tables are made from the code. Each stands between a
//! `<!-- generated: NAME -->` line and an `<!-- end -->` line, and `UPDATE_MANUAL=1` rewrites them.

use std::collections::BTreeMap;
use std::{env, fs};

use roomd::core::error::{CodeRow, codes};
use roomd::core::settings::Variable;
use roomd::core::{Code, registry};
use roomd::tools::ALL;
use roomd_tests::World;
use serde_json::Value;

use crate::{pages, root};

const OPENING: &str = "<!-- generated: ";
const CLOSING: &str = "<!-- end -->";

/// Texts by the name in their opening line.
type Blocks = BTreeMap<String, String>;

#[test]
fn generated_tables_match_the_code() {
    let (mut blocks, mut drifted) = (blocks(), Vec::new());
    for page in pages() {
        let old = fs::read_to_string(&page).unwrap();
        let new = fill(&old, &mut blocks);
        if new != old && env::var_os("UPDATE_MANUAL").is_some() {
            fs::write(&page, new).unwrap();
        } else if new != old {
            drifted.push(page);
        }
    }
    assert!(drifted.is_empty(), "run this test with UPDATE_MANUAL=1 to rewrite {drifted:?}");
    assert!(blocks.is_empty(), "no page has a place for {:?}", blocks.keys());
}

/// These pages explain their codes in their own words.
#[test]
fn each_toolsets_page_has_all_its_error_codes() {
    for toolset in ALL {
        let page = match toolset.name() {
            "threads" => "tools",
            "follow" => "checkout",
            "batch" => "batches",
            other => other,
        };
        let text = fs::read_to_string(root().join(format!("docs/{page}.md"))).unwrap();
        for CodeRow { name, .. } in toolset.codes() {
            let short = name.trim_start_matches("cloudron_");
            assert!(text.contains(&format!("`{short}`")), "docs/{page}.md lacks {name}");
        }
    }
}

/// The page, with each block that it names taken out of `blocks`.
fn fill(page: &str, blocks: &mut Blocks) -> String {
    let mut parts = page.split(OPENING);
    let mut filled = parts.next().unwrap().to_owned();
    for part in parts {
        let (name, rest) = part.split_once(" -->").expect("a whole opening line");
        let (_, after) = rest.split_once(CLOSING).expect("a closing line");
        let block = blocks.remove(name).unwrap_or_else(|| panic!("{name} is unknown or repeated"));
        filled += &format!("{OPENING}{name} -->\n{block}\n{CLOSING}{after}");
    }
    filled
}

fn blocks() -> Blocks {
    let mut blocks = Blocks::new();
    for tool in World::new().agent().tools() {
        blocks.insert(format!("tool {}", tool["name"].as_str().unwrap()), tool_block(&tool));
    }
    blocks.insert("variables general".into(), variables_table(registry::variables(&[])));
    for toolset in ALL.iter().filter(|toolset| !toolset.variables().is_empty()) {
        let table = variables_table(toolset.variables().iter().copied());
        blocks.insert(format!("variables {}", toolset.name()), table);
    }
    blocks.insert("codes core".into(), codes_table(codes::<Code>()));
    let of_cloudroom = codes::<roomd::backends::cloudroom::Code>();
    blocks.insert("codes cloudroom".into(), codes_table(of_cloudroom));
    blocks
}

fn tool_block(tool: &Value) -> String {
    let schema = &tool["inputSchema"];
    let row = |(name, field): (&String, &Value)| {
        let mut required = schema["required"].as_array().into_iter().flatten();
        let emphasis = if required.any(|one| one == name) { "**" } else { "" };
        let note = field["description"].as_str().unwrap_or_default();
        [format!("{emphasis}`{name}`{emphasis}"), values(field), note.to_owned()]
    };
    let rows = schema["properties"].as_object().unwrap().iter().map(row);
    let description = tool["description"].as_str().unwrap();
    format!("> {description}\n\n{}", table(["Input", "Values", "Note"], rows))
}

/// What a field of a schema takes.
fn values(field: &Value) -> String {
    if let Some(choices) = field["enum"].as_array() {
        let choices: Vec<_> = choices.iter().filter_map(Value::as_str).map(code).collect();
        return choices.join(", ");
    }
    let (kind, least, most) = match field["type"].as_str().unwrap() {
        "array" => (format!("{}s", values(&field["items"])), "minItems", "maxItems"),
        kind => (kind.to_owned(), "minimum", "maximum"),
    };
    match field[most].as_u64() {
        Some(most) => format!("{kind}, {} to {most}", field[least].as_u64().unwrap_or(0)),
        None => kind,
    }
}

fn variables_table(variables: impl Iterator<Item = Variable>) -> String {
    let row = |Variable { name, default, about, secret }| {
        let secrecy = if secret { ". Never shown" } else { "" };
        [code(name), code(default), format!("{about}{secrecy}")]
    };
    table(["Variable", "Default", "Meaning"], variables.map(row))
}

fn codes_table(codes: Vec<CodeRow>) -> String {
    let row = |CodeRow { name, meaning, guidance }| {
        let meaning = meaning.unwrap_or_else(|| panic!("{name} needs a doc comment"));
        [code(name), meaning.to_owned(), guidance.unwrap_or_default().to_owned()]
    };
    table(["Code", "Meaning", "Guidance"], codes.into_iter().map(row))
}

fn table(head: [&str; 3], rows: impl Iterator<Item = [String; 3]>) -> String {
    let mut text = format!("| {} |\n|---|---|---|\n", head.join(" | "));
    text.extend(rows.map(|cells| format!("| {} |\n", cells.join(" | "))));
    text
}

fn code(text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("`{text}`") }
}
