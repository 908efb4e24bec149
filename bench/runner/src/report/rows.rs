//! The rows that `--json` prints, read back.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::cells::Measure;
use crate::client::Client;
use crate::figure::Spread;
use crate::process::Sample;

#[derive(Deserialize)]
struct Row {
    name: String,
    client: String,
    #[serde(flatten)]
    content: Content,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Content {
    Failure { error: String },
    Figure { figure: String, value: Option<f64> },
    Run(Sample),
}

/// What one client did in one cell or scenario. One failure voids its other runs.
#[derive(Default)]
pub(super) struct Runs {
    pub(super) failure: Option<String>,
    samples: Vec<Sample>,
    figures: Vec<(String, f64)>,
    /// The file that these came from, counted from zero.
    pub(super) file: usize,
}

pub(super) type Section = BTreeMap<Client, Runs>;

/// Sections by name.
#[derive(Default)]
pub(super) struct Rows(pub(super) BTreeMap<String, Section>);

impl Rows {
    /// Adds the text of a file, whose rows replace any from another file for the same section and client.
    pub(super) fn add(&mut self, file: usize, text: &str) -> Result<()> {
        for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
            let row: Row = match serde_json::from_str(line) {
                // The benchmark was interrupted while it wrote this.
                Err(error) if error.is_eof() && text.ends_with(line) => break,
                row => row.with_context(|| format!("line {number} is not a row of `--json`"))?,
            };
            let section = self.0.entry(row.name).or_default();
            let runs = section.entry(Client::named(&row.client)?).or_default();
            if runs.file != file {
                *runs = Runs { file, ..Runs::default() };
            }
            match row.content {
                Content::Failure { error } => runs.failure = Some(error),
                Content::Figure { figure, value } => {
                    runs.figures.extend(value.map(|v| (figure, v)))
                }
                Content::Run(sample) => runs.samples.push(sample),
            }
        }
        Ok(())
    }
}

impl Runs {
    pub(super) fn of(&self, measure: Measure) -> Option<Spread> {
        Spread::of(self.samples.iter().map(measure.1)).filter(|_| self.failure.is_none())
    }

    pub(super) fn of_figure(&self, wanted: &str) -> Option<Spread> {
        let values = self.figures.iter().filter(|(name, _)| name == wanted);
        Spread::of(values.map(|&(_, value)| value)).filter(|_| self.failure.is_none())
    }

    pub(super) fn figure_names(&self) -> impl Iterator<Item = &str> {
        self.figures.iter().map(|(name, _)| name.as_str())
    }

    /// The number of runs in a cell.
    pub(super) fn count(&self) -> usize {
        self.samples.len()
    }
}
