use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use unicode_width::UnicodeWidthStr;

use super::*;
use crate::words;

const PIECES: &[&str] = &[
    "`",
    "``",
    "```",
    "~~~",
    "\n",
    "\r",
    "\n\n",
    "\t",
    " ",
    "|",
    "\\",
    "# ",
    "- ",
    "> ",
    "**",
    "_",
    "[a](http://x.test)",
    "![a](b)",
    "<http://x.test>",
    "www.x.test",
    "<b>",
    "<!--",
    "&amp;",
    "---",
    "\u{1b}[2J",
    "\u{9b}",
    "\u{7}",
    "\u{202e}",
    "\u{200b}",
    "\u{3164}",
    "\u{e0041}",
    "\u{2028}",
    "한",
    "x",
];

fn hostile() -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(PIECES), 0..10)
        .prop_map(|pieces| format!("{}x", pieces.concat()))
}

fn everywhere(foreign: &str) -> View {
    View::new()
        .heading(words!["Head ", text(foreign)])
        .line(words![name(foreign), " and ", text(foreign)])
        .field("Label", prose(foreign))
        .table(["A", "B"], [[text(foreign).into(), name(foreign).into()]])
        .list([text(foreign)])
        .fence(foreign)
        .line("End")
}

fn plain(view: &View, columns: usize) -> String {
    anstream::adapter::strip_str(&view.terminal(columns)).to_string()
}

/// What a parser makes of the Markdown, with the inside of code left out.
fn skeleton(markdown: &str) -> Vec<String> {
    let mut in_fence = false;
    let outline = |event| match event {
        Event::Code(_) => Some("code".to_owned()),
        Event::Text(_) if in_fence => None,
        other => {
            in_fence = matches!(other, Event::Start(Tag::CodeBlock(_)));
            Some(format!("{other:?}"))
        }
    };
    Parser::new_ext(markdown, Options::all()).filter_map(outline).collect()
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn foreign_text_never_changes_the_shape_of_the_markdown(foreign in hostile()) {
        prop_assert_eq!(skeleton(&everywhere(&foreign).markdown()), skeleton(&everywhere("x").markdown()));
    }

    #[test]
    fn foreign_text_never_reaches_a_terminal_as_an_escape(foreign in hostile()) {
        let (shown, harmless) = (everywhere(&foreign).terminal(500), everywhere("x").terminal(500));
        let ours = |text: &str| text.lines().filter(|line| !line.contains('│')).count();
        prop_assert_eq!(ours(&shown), ours(&harmless));
        let unpainted = regex::Regex::new("\u{1b}\\[[0-9]+m").unwrap().replace_all(&shown, "").into_owned();
        prop_assert_eq!(inert::visible(&unpainted), unpainted.as_str());
    }

    #[test]
    fn a_fence_is_wrapped_inside_its_gutter_and_loses_no_text(pieces in prop::collection::vec(hostile(), 1..8), columns in 20..60usize) {
        let foreign = pieces.concat();
        let shown = plain(&View::new().fence(&foreign), columns);
        for row in shown.lines() {
            prop_assert!(row.starts_with('│') && row.replace('\t', "        ").width() <= columns, "{row:?}");
        }
        let ink = |text: &str| text.replace(['│', ' ', '\n'], "");
        prop_assert_eq!(ink(&shown), ink(&inert::block(&foreign)));
    }

    #[test]
    fn pages_fit_their_budget_and_add_up_to_the_text(whole in hostile(), budget in 6..40usize) {
        let (mut joined, mut offset) = (String::new(), Some(0));
        while let Some(at) = offset {
            let (part, next) = page(&whole, at, budget).unwrap();
            prop_assert!(serde_json::to_string(part).unwrap().len() <= budget + 2);
            joined.push_str(part);
            offset = next;
        }
        prop_assert_eq!(joined, whole);
    }
}

#[test]
fn an_answer_survives_its_fence_whole() {
    let answer = "Done:\n\n```rust\n\tfn é() {}\n```\n한국어 👩‍💻 ❤️ می‌خواهم\n";
    let markdown = View::new().fence(answer).markdown();
    let inside = Parser::new(&markdown)
        .take_while(|event| *event != Event::End(TagEnd::CodeBlock))
        .filter_map(
            |event| if let Event::Text(text) = event { Some(text.to_string()) } else { None },
        );
    assert_eq!(inside.collect::<String>(), answer);
}

#[test]
fn a_table_is_cut_to_the_terminal_but_its_ids_are_not() {
    let row = [name("thr_0123456789").into(), text(&"긴 제목 ".repeat(20)).into()];
    let shown = View::new().table(["Id", "Title"], [row]).terminal(40);
    let plain = anstream::adapter::strip_str(&shown).to_string();
    assert_eq!(plain, "ID              TITLE\nthr_0123456789  긴 제목 긴 제목 긴 제목…\n");
}

#[test]
fn a_table_drops_an_empty_column_and_keeps_the_end_of_a_repository() {
    let row =
        [Line::default(), tail("acme-corporation/shop").into(), text(&"title ".repeat(9)).into()];
    let view = View::new().table(["Note", "Repo", "Title"], [row]);
    assert_eq!(plain(&view, 38), "REPO          TITLE\n…ration/shop  title title title title…\n");
}

#[test]
fn a_narrow_table_wraps_its_last_column_or_moves_it_below() {
    let row = [name("thr_0123456789").into(), prose("Run the tests, and then lint it all").into()];
    let view = View::new().table(["Id", "Fix"], [row]);
    let wrapped = "ID              FIX\nthr_0123456789  Run the tests, and then\n                lint it all\n";
    assert_eq!(plain(&view, 40), wrapped);
    let below = "ID\nthr_0123456789\n  FIX  Run the tests, and then\n       lint it all\n";
    assert_eq!(plain(&view, 30), below);
}

#[test]
fn a_field_wraps_clear_of_its_label_but_not_inside_a_name_or_a_command() {
    let view = View::new()
        .field("Next", prose("Ask the person to run `roomd approve 3f2a` now"))
        .field("In", name("/a folder/with spaces/that is long"))
        .field("Why", prose("修复结账页面间歇性超时的问题"));
    let rows = [
        "  Next  Ask the person to run",
        "        `roomd approve 3f2a` now",
        "  In    /a folder/with spaces/that is long",
        "  Why   修复结账页面间歇性超时的",
        "        问题",
    ];
    assert_eq!(Vec::from_iter(plain(&view, 32).lines()), rows);
}
