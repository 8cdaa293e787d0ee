//! How values from Cloudron appear in views and messages.

use std::ops::Deref;

use crate::backends::cloudron::text::Text;
use crate::core::view::{self, Line, Span};
use crate::words;

pub trait TextView {
    fn span(&self) -> Span;

    fn line(&self) -> Line {
        self.span().into()
    }

    /// `None` if the text is empty.
    fn if_any(&self) -> Option<Span>;
}

impl TextView for Text {
    fn span(&self) -> Span {
        view::name(&self.excerpt())
    }

    fn if_any(&self) -> Option<Span> {
        if self.is_empty() { None } else { Some(self.span()) }
    }
}

/// The first names that fit a short line, followed by "and N more" if any are left out.
pub fn shortened<T: Deref<Target = str>>(names: impl IntoIterator<Item = T>) -> Vec<Text> {
    let mut names = names.into_iter().peekable();
    let (mut shown, mut room) = (Vec::new(), 600_usize);
    while let Some(name) = names.next_if(|name| name.len() + 4 <= room) {
        room -= name.len() + 4;
        shown.push(Text::from(&*name));
    }
    match names.count() {
        0 => {}
        more => shown.push(Text::from(format!("and {more} more"))),
    }
    shown
}

/// The [`shortened`] list as text for a message.
pub fn listed<T: Deref<Target = str>>(names: impl IntoIterator<Item = T>) -> String {
    commas(&shortened(names))
}

/// Names for a view, if there are any.
pub fn joined(names: &[Text]) -> Option<Span> {
    if names.is_empty() { None } else { Some(view::prose(&commas(names))) }
}

fn commas(names: &[Text]) -> String {
    names.iter().map(Deref::deref).collect::<Vec<_>>().join(", ")
}

pub fn size(bytes: u64) -> Span {
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB")];
    let (shift, unit) = units.into_iter().find(|unit| bytes >> unit.0 > 0).unwrap_or((10, "KiB"));
    view::name(&format!("{:.1} {unit}", bytes as f64 / (1_u64 << shift) as f64))
}

pub fn yes_no(value: bool) -> &'static str {
    if value { "yes" } else { "no" }
}

/// Tells the reader of a result that rows are missing from it.
pub fn left_out(unreadable: usize) -> Option<Line> {
    if unreadable == 0 {
        return None;
    }
    Some(words!["Left out: ", view::count(unreadable, "row"), " that roomd cannot read."])
}

pub fn is_zero(count: &usize) -> bool {
    *count == 0
}
