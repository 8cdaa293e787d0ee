//! Cutting a long text down to the parts that say how things went.

use crate::core::view::{self, inert};

/// What test runners and compilers put on the line that names a failure.
const FAILURE_SIGNS: [&str; 10] =
    ["FAIL", "not ok", "panicked", "Error:", "error:", "error[", "✗", "✕", "✖", "● "];

const FAILURE_LINE_CHARS: usize = 160;

/// What [`condense`] keeps of each end, which is more than any budget.
const CONDENSED_BYTES: usize = 16 << 10;

/// What to keep of the middle of a text.
#[derive(Clone, Copy, PartialEq)]
pub enum Middle {
    Nothing,
    FailureLines,
}

/// The start and the end of `text`, in about `budget` bytes. `None` if all of it fits. The mark that
/// stands for the rest names the `entry` that it was cut from, and counts the bytes `cut_before` too.
pub fn shorten(
    text: &str,
    budget: usize,
    middle: Middle,
    entry: u64,
    cut_before: usize,
) -> Option<String> {
    view::page(text, 0, budget)?.1?;
    let (start, _) = view::page(text, 0, budget / 4)?;
    let start =
        start.rfind('\n').filter(|at| *at > start.len() / 2).map_or(start, |at| &start[..at]);
    let end =
        view::last_page(text, if middle == Middle::Nothing { budget / 4 * 3 } else { budget / 2 });
    let end = end.find('\n').filter(|at| *at < end.len() / 2).map_or(end, |at| &end[at + 1..]);
    let left_out = &text[start.len()..text.len() - end.len()];

    let failures = match middle {
        Middle::FailureLines => failure_lines(left_out, budget / 4),
        Middle::Nothing => String::new(),
    };
    let cut = format!("{} bytes cut from entry {entry}", left_out.len() + cut_before);
    Some(match &*failures {
        "" => format!("{start}\n[… {cut} …]\n{end}"),
        _ => format!("{start}\n[… {cut}, among them:]\n{failures}\n[…]\n{end}"),
    })
}

/// Takes out of a huge text what [`shorten`] would never show. Gives the bytes that this saves.
pub fn condense(text: &mut String, middle: Middle) -> usize {
    let length = text.len();
    if length < 4 * CONDENSED_BYTES {
        return 0;
    }
    let start = text.floor_char_boundary(CONDENSED_BYTES);
    let end = text.ceil_char_boundary(length - CONDENSED_BYTES);
    let failures = match middle {
        Middle::FailureLines => failure_lines(&text[start..end], CONDENSED_BYTES),
        Middle::Nothing => String::new(),
    };
    *text = format!("{}\n{failures}\n{}", &text[..start], &text[end..]);
    length - text.len()
}

fn failure_lines(text: &str, budget: usize) -> String {
    let is_failure = |line: &&str| FAILURE_SIGNS.iter().any(|sign| line.contains(sign));
    let mut lines = String::new();
    for line in text.lines().filter(is_failure) {
        if lines.len() > budget {
            break;
        }
        lines.extend([&*inert::excerpt(line, FAILURE_LINE_CHARS), "\n"]);
    }
    view::page(&lines, 0, budget).map_or("", |(page, _)| page).trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_keeps_both_ends_within_its_budget() {
        for piece in ["a", "줄\n", "\"`\t", "FAIL \u{1}\n", "🙂"] {
            let text = format!("<{}>", piece.repeat(3000));
            for budget in [40, 240, 2400] {
                for middle in [Middle::Nothing, Middle::FailureLines] {
                    let short = shorten(&text, budget, middle, 7, 0).unwrap();
                    assert!(short.starts_with('<') && short.ends_with('>'), "{short}");
                    assert!(view::weight(&short) < budget + 80, "{budget}: {short}");
                }
            }
        }
        assert_eq!(shorten("it fits", 40, Middle::Nothing, 7, 0), None);
    }

    #[test]
    fn a_condensed_text_is_shortened_like_the_whole() {
        let whole = format!("{0}FAIL rounds after tax\n{0}", "ok 줄\n".repeat(10_000));
        for middle in [Middle::Nothing, Middle::FailureLines] {
            let mut text = whole.clone();
            let cut = condense(&mut text, middle);
            assert!(cut > whole.len() / 2);
            assert_eq!(shorten(&text, 7000, middle, 7, cut), shorten(&whole, 7000, middle, 7, 0));
        }
    }
}
