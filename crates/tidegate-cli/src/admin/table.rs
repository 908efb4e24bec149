//! Aligned text, for people.

use std::fmt::{self, Display};

use comfy_table::{CellAlignment, ColumnConstraint, presets};
use serde::Serialize;

use crate::output;

/// A table without borders. Its cells may come from anyone, so they are [`escaped`].
#[derive(Debug)]
pub(super) struct Table<const COLUMNS: usize>(comfy_table::Table);

impl<const COLUMNS: usize> Table<COLUMNS> {
    /// A title that starts with `>` marks a column of numbers.
    pub(super) fn new(titles: [&str; COLUMNS]) -> Self {
        let mut table = comfy_table::Table::new();
        table
            .load_style(presets::NOTHING)
            .set_header(titles.map(|title| title.trim_start_matches('>')));
        for (column, title) in table.column_iter_mut().zip(titles) {
            column.set_padding((0, 2));
            if title.starts_with('>') {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        Self(table)
    }

    pub(super) fn of<R: Row<COLUMNS>>(rows: &[R]) -> Self {
        let mut table = Self::new(R::TITLES);
        for row in rows {
            table.0.add_row(row.cells().map(escaped));
        }
        table
    }

    pub(super) fn hide(&mut self, title: &str) {
        let mut cells = self.0.header().into_iter().flat_map(|header| header.cell_iter());
        let index = cells.position(|cell| cell.content() == title);
        if let Some(column) = index.and_then(|index| self.0.column_mut(index)) {
            column.set_constraint(ColumnConstraint::Hidden);
        }
    }

    pub(super) fn row(&mut self, cells: [&dyn Display; COLUMNS]) {
        self.0.add_row(cells.map(escaped));
    }
}

impl<const COLUMNS: usize> Display for Table<COLUMNS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.trim_fmt())
    }
}

/// Something that is an object in JSON, and a row in a table.
pub(super) trait Row<const COLUMNS: usize>: Serialize {
    const TITLES: [&str; COLUMNS];

    fn cells(&self) -> [String; COLUMNS];
}

/// Text from the cluster, in a form that can neither command a terminal, nor reorder its line, nor
/// pass for another name.
pub(super) fn escaped(text: impl Display) -> String {
    let mut out = String::new();
    for character in output::escaped(text).chars() {
        match character {
            // Direction marks, embeddings, overrides and isolates.
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
            // Separators of lines and paragraphs, and spaces without width.
            | '\u{2028}' | '\u{2029}' | '\u{200b}' | '\u{2060}' | '\u{feff}' => {
                out.extend(character.escape_unicode());
            }
            _ => out.push(character),
        }
    }
    out
}

pub(super) fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

/// With commas between, or a dash for none.
pub(super) fn comma_separated(items: impl IntoIterator<Item: Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    or_dash((!items.is_empty()).then(|| items.join(",")))
}
