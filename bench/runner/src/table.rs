//! Tables in Markdown, aligned so that they also read well in a terminal.

use std::fmt;

pub(crate) struct Table(Vec<Vec<String>>);

impl Table {
    pub(crate) fn new(headings: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(vec![headings.into_iter().map(Into::into).collect()])
    }

    pub(crate) fn push(&mut self, row: impl IntoIterator<Item = String>) {
        self.0.push(row.into_iter().collect());
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |column| {
            self.0.iter().filter_map(|row| row.get(column)).map(String::len).max().unwrap_or(0)
        };
        let widths: Vec<usize> = (0..self.0[0].len()).map(width).collect();
        let rule: Vec<String> = widths.iter().map(|&width| "-".repeat(width)).collect();
        for row in [&self.0[0], &rule].into_iter().chain(&self.0[1..]) {
            row.iter().zip(&widths).try_for_each(|(text, width)| write!(f, "| {text:width$} "))?;
            writeln!(f, "|")?;
        }
        Ok(())
    }
}

/// A table's cell for something that may not have been measured.
pub(crate) fn or_dash(value: Option<impl fmt::Display>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

/// A table's cell for a client that was run.
pub(crate) fn or_failed(value: Option<impl fmt::Display>) -> String {
    value.map_or_else(|| "failed".into(), |value| value.to_string())
}
