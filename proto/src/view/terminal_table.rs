//! A table as terminal text: which columns fit, and how wide each is.

use std::borrow::Cow;

use anstyle::Style;

use super::fit::{Overlong, cut, width, wrap};
use super::terminal::{DIM, GAP, PLAIN, paint};
use super::{Kind, Line};

const NARROWEST_COLUMN: usize = 12;
/// Optional columns give way before a cell is cut to less than this.
const READABLE_CELL: usize = 18;

pub(super) fn table(
    head: &[Cow<'static, str>],
    rows: &[Vec<Line>],
    optional: &[Cow<'static, str>],
    columns: usize,
) -> Vec<String> {
    let (mut head, mut rows) = (head.to_vec(), rows.to_vec());
    choose_columns(&mut head, &mut rows, optional, columns);
    TableSizes::new(&head).lines(&rows, columns)
}

/// Leaves out the columns with nothing in them, and as many optional ones as it takes.
fn choose_columns(
    head: &mut Vec<Cow<'static, str>>,
    rows: &mut [Vec<Line>],
    optional: &[Cow<'static, str>],
    columns: usize,
) {
    super::remove_empty_columns(head, rows);
    for title in optional {
        let readable_width = |column: usize| {
            let cells = rows.iter().filter_map(|row| row.get(column));
            let room =
                |cell| if can_be_cut(cell) { width(cell).min(READABLE_CELL) } else { width(cell) };
            cells.map(room).max().unwrap_or(0).max(head[column].len()) + GAP.len()
        };
        if (0..head.len()).map(readable_width).sum::<usize>() <= columns.saturating_add(GAP.len()) {
            return;
        }
        if let Some(column) = head.iter().position(|other| other == title) {
            super::remove_column(head, rows, column);
        }
    }
}

fn can_be_cut(cell: &Line) -> bool {
    cell.0.iter().any(|span| matches!(span.0, Kind::Excerpt | Kind::Tail))
}

/// A table on a terminal whose rows come in parts, under one head. A column widens when a later part
/// needs it to.
pub struct StreamedTable {
    /// Whether each of the caller's columns is shown.
    is_shown: Vec<bool>,
    sizes: TableSizes,
    columns: usize,
}

impl StreamedTable {
    /// The `sample` rows choose the columns, as in [`View::wide_table`]. Where the width has no
    /// limit, those in `expected` stay even if they are empty so far.
    pub fn new<const N: usize>(
        head: [&'static str; N],
        optional: &[&'static str],
        expected: &[&'static str],
        sample: impl IntoIterator<Item = [Line; N]>,
        columns: usize,
    ) -> Self {
        let mut chosen = Vec::from(head.map(Cow::from));
        let mut rows: Vec<Vec<Line>> = sample.into_iter().map(Vec::from).collect();
        let optional = Vec::from_iter(optional.iter().copied().map(Cow::from));
        choose_columns(&mut chosen, &mut rows, &optional, columns);
        let is_shown = |title: &&'static str| {
            chosen.contains(&Cow::from(*title))
                || (columns == usize::MAX && expected.contains(title))
        };
        let shown = Vec::from_iter(head.into_iter().filter(is_shown).map(Cow::from));
        Self {
            is_shown: head.iter().map(is_shown).collect(),
            sizes: TableSizes::new(&shown),
            columns,
        }
    }

    /// The text of these rows, after the head if they are the first.
    pub fn add<const N: usize>(&mut self, rows: impl IntoIterator<Item = [Line; N]>) -> String {
        let shown_cells = |row: [Line; N]| {
            let cells = row.into_iter().zip(&self.is_shown);
            cells.filter(|(_, is_shown)| **is_shown).map(|(cell, _)| cell).collect()
        };
        let rows: Vec<Vec<Line>> = rows.into_iter().map(shown_cells).collect();
        let lines = self.sizes.lines(&rows, self.columns);
        lines.iter().flat_map(|line| [line.trim_end_matches(' '), "\n"]).collect()
    }
}

/// What the rows so far need of each column.
struct TableSizes {
    head: Vec<Line>,
    widths: Vec<usize>,
    can_be_cut: Vec<bool>,
    has_shown_head: bool,
}

impl TableSizes {
    fn new(head: &[Cow<'static, str>]) -> Self {
        let head: Vec<Line> =
            head.iter().map(|title| super::own(title.to_uppercase()).into()).collect();
        let (widths, can_be_cut) = (head.iter().map(width).collect(), vec![false; head.len()]);
        Self { head, widths, can_be_cut, has_shown_head: false }
    }

    fn lines(&mut self, rows: &[Vec<Line>], columns: usize) -> Vec<String> {
        for row in rows {
            for (column, cell) in row.iter().enumerate().take(self.head.len()) {
                self.widths[column] = self.widths[column].max(width(cell));
                self.can_be_cut[column] |= can_be_cut(cell);
            }
        }
        let layout = TableLayout::new(&self.head, self.fitted_widths(columns), columns);
        let mut lines = Vec::new();
        if !self.has_shown_head {
            lines.extend(layout.row(&self.head, DIM).into_iter().take(1));
        }
        lines.extend(rows.iter().flat_map(|cells| layout.row(cells, PLAIN)));
        self.has_shown_head = true;
        lines
    }

    fn fitted_widths(&self, columns: usize) -> Vec<usize> {
        let (head, mut widths) = (&self.head, self.widths.clone());
        // The last column is the title or the remark, so it gets twice the room of another.
        let excess = |column: usize, width: usize| match column + 1 == head.len() {
            true => width,
            false => 2 * width,
        };
        let needed = widths.iter().sum::<usize>() + GAP.len() * head.len().saturating_sub(1);
        for _ in columns..needed {
            let roomy = (0..head.len())
                .filter(|column| self.can_be_cut[*column] && widths[*column] > NARROWEST_COLUMN);
            let Some(widest) = roomy.max_by_key(|column| excess(*column, widths[*column])) else {
                break;
            };
            widths[widest] -= 1;
        }
        widths
    }
}

/// Where the cells of a row go. Those that do not fit beside the others go on lines below them.
struct TableLayout<'a> {
    head: &'a [Line],
    widths: Vec<usize>,
    /// How many columns are on a row's first line. The last of them may wrap.
    side_by_side: usize,
    columns: usize,
}

impl<'a> TableLayout<'a> {
    fn new(head: &'a [Line], widths: Vec<usize>, columns: usize) -> Self {
        let start = |column: usize| widths[..column].iter().sum::<usize>() + GAP.len() * column;
        let fits = |column: &usize| start(*column) + widths[*column].min(READABLE_CELL) <= columns;
        let side_by_side = (0..widths.len()).take_while(fits).count().max(1);
        Self { head, widths, side_by_side, columns }
    }

    fn row(&self, cells: &[Line], style: Style) -> Vec<String> {
        let (beside, below) = cells.split_at(self.side_by_side.min(cells.len()));
        let Some((last, leading)) = beside.split_last() else { return Vec::new() };
        let (mut margin, mut indent) = (String::new(), 0);
        for (cell, room) in leading.iter().zip(&self.widths) {
            let cell = cut(cell, *room);
            margin += &paint(&cell, style);
            margin += &" ".repeat(room.saturating_sub(width(&cell)) + GAP.len());
            indent += room + GAP.len();
        }
        let mut lines = self.fill(margin, indent, last, style);
        for (title, cell) in self.head[beside.len()..].iter().zip(below) {
            if width(cell) > 0 {
                let margin = format!("{GAP}{}{GAP}", paint(title, DIM));
                lines.extend(self.fill(margin, width(title) + 2 * GAP.len(), cell, style));
            }
        }
        lines
    }

    /// `cell` after a margin of `indent` columns, cut or wrapped at the terminal's edge.
    fn fill(&self, margin: String, indent: usize, cell: &Line, style: Style) -> Vec<String> {
        let room = self.columns.saturating_sub(indent);
        let parts =
            if can_be_cut(cell) { vec![cut(cell, room)] } else { wrap(cell, room, Overlong::Keep) };
        let margins = std::iter::once(margin).chain(std::iter::repeat(" ".repeat(indent)));
        margins.zip(&parts).map(|(margin, part)| margin + &paint(part, style)).collect()
    }
}
