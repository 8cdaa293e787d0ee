//! `cargo run --example picture`: runs the real dashboard in the playground, and saves its screen as
//! `docs/dashboard.svg`. With `COLUMNS ROWS KEYS FILE`, it saves any other screen.

use std::fmt::Write;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs, thread};

use roomd_tests::cloudroom::{CloudThread, Turns};
use roomd_tests::playground::Playground;
use roomd_tests::screen::Screen;
use roomd_tests::{Run, eventually_some, programs};
use serde_json::json;
use vt100::{Cell, Color};

const CELL_WIDTH: f32 = 8.4;
const CELL_HEIGHT: f32 = 18.0;
const BACKGROUND: &str = "#16181d";
const FOREGROUND: &str = "#d7dae0";
const PALETTE: [&str; 8] =
    ["#3f4451", "#f07178", "#98c379", "#e5c07b", "#61afef", "#c678dd", "#56b6c2", "#d7dae0"];

fn main() -> anyhow::Result<()> {
    let (columns, rows, keys, file) = match &Vec::from_iter(env::args().skip(1))[..] {
        [columns, rows, keys, file] => (columns.parse()?, rows.parse()?, keys.clone(), file.into()),
        _ => {
            let file = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../docs/dashboard.svg");
            (104, 31, "jj3".to_owned(), file)
        }
    };
    let playground = Playground::start();
    stage_jobs(&playground);
    let mut watch = playground.command(programs::roomd());
    let mut screen = Screen::start(&playground.cloud.world, watch.arg("watch"), columns, rows);
    screen.expect("under way");
    screen.press(&keys);
    // The clocks in the picture need some time to show.
    thread::sleep(Duration::from_secs(4));
    Ok(fs::write(file, svg(screen.cells())?)?)
}

/// A morning's work: a batch that is half done, and two jobs beside it.
fn stage_jobs(playground: &Playground) {
    let cloudroom = &playground.cloud.cloudroom;
    cloudroom.set_turns(Turns::Hold);
    let roomd =
        |arguments: &[&str]| Run::of(playground.command(programs::roomd()).args(arguments)).ok();
    let thread_for = |prompt: &str| -> CloudThread {
        let is_meant = |thread: &CloudThread| thread.instructions()[0].text.contains(prompt);
        eventually_some(prompt, || cloudroom.threads().into_iter().find(is_meant))
    };
    roomd(&["spawn", "--title", "Upgrade the HTTP client", "Upgrade the HTTP client"]);
    let plan = json!({"label": "esm", "provider": "claude-code", "model": "opus", "jobs": [
        {"name": "cart", "prompt": "Convert packages/cart"},
        {"name": "search", "prompt": "Convert packages/search"},
        {"name": "tax", "prompt": "Convert packages/tax"},
        {"name": "ui", "prompt": "Convert packages/ui"},
        {"name": "review", "prompt": "Review", "provider": "codex", "after": ["cart", "search", "ui"]},
    ]});
    roomd(&["call", "thread_batch", &plan.to_string()]);
    roomd(&["spawn", "--title", "Deploy the preview", "Deploy the preview"]);
    thread::sleep(Duration::from_secs(3));

    for (prompt, path, code) in [
        ("Upgrade", "README.md", "# Shop\n\nIt now uses fetch.\n"),
        (
            "packages/cart",
            "packages/cart/index.js",
            "export const total = (items) => items.length;\n",
        ),
    ] {
        let thread = thread_for(prompt);
        thread.checkout().write(path, code);
        thread.checkout().commit(prompt);
        thread.complete("Done, and the tests pass.");
    }
    thread_for("packages/tax").fail("The sandbox ran out of memory.");
    thread_for("packages/search").say("Running the tests.");
    thread_for("packages/ui").say("Rewriting the imports of the icons.");
    let secret = json!({"purpose": "deploy token", "fields": [{"name": "DEPLOY_TOKEN"}]});
    thread_for("Deploy").show_card("secrets", "Secret", secret);
}

fn svg(screen: &vt100::Screen) -> Result<String, std::fmt::Error> {
    let (rows, columns) = screen.size();
    let (width, height) = (f32::from(columns + 2) * CELL_WIDTH, f32::from(rows + 1) * CELL_HEIGHT);
    let mut out = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {width:.0} {height:.0}\" font-size=\"14\" \
         font-family=\"DejaVu Sans Mono,Menlo,Consolas,monospace\" xml:space=\"preserve\">\n\
         <rect width=\"100%\" height=\"100%\" rx=\"8\" fill=\"{BACKGROUND}\"/>\n"
    );
    for row in 0..rows {
        let cells: Vec<&Cell> =
            (0..columns).filter_map(|column| screen.cell(row, column)).collect();
        let (mut x, top) = (CELL_WIDTH, (f32::from(row) + 0.5) * CELL_HEIGHT);
        for run in cells.chunk_by(|one, next| style(one) == style(next)) {
            let length = run.len() as f32 * CELL_WIDTH;
            if run[0].inverse() {
                let size = format!("width=\"{length:.1}\" height=\"{CELL_HEIGHT}\"");
                writeln!(out, "<rect x=\"{x:.1}\" y=\"{top}\" {size} fill=\"{FOREGROUND}\"/>")?;
            }
            let text: String = run
                .iter()
                .map(|cell| if cell.has_contents() { cell.contents() } else { " " })
                .collect();
            if !text.trim().is_empty() {
                let text = text.replace('&', "&amp;").replace('<', "&lt;");
                let place = format!("x=\"{x:.1}\" y=\"{}\" textLength=\"{length:.1}\"", top + 14.0);
                writeln!(out, "<text {place} {}>{text}</text>", style(run[0]))?;
            }
            x += length;
        }
    }
    Ok(out + "</svg>\n")
}

fn style(cell: &Cell) -> String {
    let colour = match cell.fgcolor() {
        _ if cell.inverse() => BACKGROUND,
        Color::Idx(index) => PALETTE[usize::from(index) % PALETTE.len()],
        Color::Default | Color::Rgb(..) => FOREGROUND,
    };
    let weight = if cell.bold() { " font-weight=\"bold\"" } else { "" };
    let opacity = if cell.dim() { " opacity=\"0.55\"" } else { "" };
    format!("fill=\"{colour}\"{weight}{opacity}")
}
