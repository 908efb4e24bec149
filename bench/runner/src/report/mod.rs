//! Tables and charts for the manual, from the rows of earlier runs.

mod chart;
mod rows;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bench_shared::Work;

use self::chart::{Chart, Panel};
use self::rows::{Rows, Runs, Section};
use crate::cells::{self, COMPILING, CPU, Cell, Measure, P50, P99, RATE};
use crate::client::Client;
use crate::figure::Spread;
use crate::scenarios;
use crate::table::{Table, or_dash, or_failed};

struct Report {
    rows: Rows,
    /// Those that have rows, in the order in which they run.
    cells: Vec<Cell>,
}

/// Prints the tables, and puts the charts in a directory.
pub(crate) fn write(files: &[PathBuf], charts: Option<&Path>) -> Result<()> {
    let mut rows = Rows::default();
    for (index, file) in files.iter().enumerate() {
        let text = fs::read_to_string(file).map_err(Into::into);
        text.and_then(|text| rows.add(index, &text))
            .with_context(|| format!("cannot read {}", file.display()))?;
    }
    ensure!(!rows.0.is_empty(), "there are no rows to report");
    let report = Report::new(rows);
    print!("{report}");
    let Some(directory) = charts else { return Ok(()) };
    for (name, chart) in report.charts() {
        let path = directory.join(file_name(&name));
        fs::create_dir_all(directory)
            .and_then(|()| fs::write(&path, chart.to_string()))
            .with_context(|| format!("cannot write {}", path.display()))?;
        eprintln!("Drew {}", path.display());
    }
    Ok(())
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "# Benchmark results\n")?;
        if !self.cells.is_empty() {
            writeln!(f, "## Tidegate against the best peer\n\n{}", self.summary())?;
        }
        for family in self.families() {
            writeln!(f, "## {}\n", family[0].family)?;
            self.tables(family).iter().try_for_each(|table| writeln!(f, "{table}"))?;
        }
        for (name, section) in self.scenarios() {
            writeln!(f, "## `{name}`\n")?;
            if let Some(scenario) = scenarios::all().find(|scenario| scenario.name == name) {
                writeln!(f, "{}\n", scenario.about)?;
            }
            writeln!(f, "{}", scenario_table(section))?;
        }
        writeln!(f, "## Notes\n")?;
        self.notes().iter().try_for_each(|note| writeln!(f, "- {note}"))
    }
}

impl Report {
    fn new(rows: Rows) -> Self {
        let mut cells = cells::all();
        cells.retain(|cell| rows.0.contains_key(&cell.name));
        Self { rows, cells }
    }

    fn families(&self) -> impl Iterator<Item = &[Cell]> {
        self.cells.chunk_by(|a, b| a.family == b.family)
    }

    fn scenarios(&self) -> impl Iterator<Item = (&String, &Section)> {
        self.rows.0.iter().filter(|(name, _)| self.cells.iter().all(|cell| cell.name != **name))
    }

    fn section(&self, cell: &Cell) -> &Section {
        &self.rows.0[&cell.name]
    }

    /// Ratios of medians. Those in bold are on the wrong side of 1.
    fn summary(&self) -> Table {
        let mut table = Table::new([
            "Cell",
            "CPU, over rdkafka's",
            "CPU, over the least peer's",
            "Rate, over the best peer's",
            "p50, over the best peer's",
            "p99, over the best peer's",
            "CPU, over the floor",
            "Batch API's CPU, over the floor",
        ]);
        for cell in &self.cells {
            let section = self.section(cell);
            let median = |client, measure| Some(section.get(&client)?.of(measure)?.median);
            let over = |ours, base| Some(format!("{:.2}", median(ours, CPU)? / median(base, CPU)?));
            // `sign` is 1 where less is better, and -1 where more is.
            let over_best = |measure, sign: f64| {
                let peers = section.keys().filter(|client| client.is_peer());
                let (peer, best) = peers
                    .filter_map(|&peer| Some((peer.name(), median(peer, measure)?)))
                    .min_by(|a, b| (sign * a.1).total_cmp(&(sign * b.1)))?;
                let ratio = median(Client::Tidegate, measure)? / best;
                let bold = if sign * ratio > sign { "**" } else { "" };
                Some(format!("{bold}{ratio:.2}{bold} ({peer})"))
            };
            let paced = cell.job.rate > 0;
            let timed = cell.job.work == Work::EndToEnd;
            let figures = [
                over(Client::Tidegate, Client::Rdkafka),
                over_best(CPU, 1.0),
                over_best(RATE, -1.0).filter(|_| !paced),
                over_best(P50, 1.0).filter(|_| timed),
                over_best(P99, 1.0).filter(|_| timed),
                over(Client::Tidegate, Client::Floor),
                over(Client::TidegateBatch, Client::Floor),
            ];
            table.push([format!("`{}`", cell.name)].into_iter().chain(figures.map(or_dash)));
        }
        table
    }

    /// A table for each measure with a column for each cell, or a single table for a lone cell.
    fn tables(&self, family: &[Cell]) -> Vec<Table> {
        let table = |corner: &str, columns: Vec<(&str, &Cell, Measure)>| {
            let mut table = Table::new([corner].into_iter().chain(columns.iter().map(|c| c.0)));
            let clients = family.iter().flat_map(|cell| self.section(cell).keys());
            for client in clients.collect::<BTreeSet<_>>() {
                let figures = columns.iter().map(|&(_, cell, measure)| {
                    or_dash(self.section(cell).get(client).map(|runs| or_failed(runs.of(measure))))
                });
                table.push([client.name().to_owned()].into_iter().chain(figures));
            }
            table
        };
        let measures = family[0].measures().iter().copied();
        match family {
            [cell] => vec![table(&cell.label, measures.map(|m| (m.0, cell, m)).collect())],
            _ => measures
                .map(|m| table(m.0, family.iter().map(|cell| (&*cell.label, cell, m)).collect()))
                .collect(),
        }
    }

    fn notes(&self) -> Vec<String> {
        let whole = self.cells.iter().flat_map(|cell| self.section(cell).values());
        let counts = whole.filter(|runs| runs.failure.is_none()).map(|runs| runs.count() as f64);
        let counts =
            Spread::of(counts).map(|runs| format!("Runs of each client in a cell: {runs}."));
        let mut notes = vec!["Each figure is the median, with the least and the greatest.".into()];
        notes.extend(counts);
        for (name, section) in &self.rows.0 {
            if section.values().map(|runs| runs.file).collect::<BTreeSet<_>>().len() > 1 {
                notes.push(format!("The clients of `{name}` were not all measured together."));
            }
            if let Some(percent) = section.get(&Client::Java).and_then(|runs| runs.of(COMPILING)) {
                notes.push(format!("Java's compiling in `{name}`, % of its other CPU: {percent}."));
            }
            notes.extend(section.iter().filter_map(|(client, runs)| {
                Some(format!("{} failed in `{name}`: {}", client.name(), runs.failure.as_ref()?))
            }));
        }
        notes
    }

    /// Each with a name for its file.
    fn charts(&self) -> Vec<(String, Chart)> {
        let mut charts = Vec::new();
        for family in self.families() {
            let name = &family[0].family;
            let chart = if family[0].job.work == Work::EndToEnd {
                let each = |cell: &Cell| {
                    [P50, P99].map(|measure| {
                        let title = format!("{}: {}", cell.label, measure.0);
                        panel(&title, self.section(cell), |runs| runs.of(measure))
                    })
                };
                Chart { title: name.clone(), panels: family.iter().flat_map(each).collect() }
            } else {
                let each = |cell: &Cell| panel(&cell.label, self.section(cell), |r| r.of(CPU));
                let title = format!("{name}: CPU per record, in ns");
                Chart { title, panels: family.iter().map(each).collect() }
            };
            charts.push((name.clone(), chart));
        }
        for (name, section) in self.scenarios() {
            // A cost for each record or line.
            let costs = figure_names(section)
                .into_iter()
                .filter(|figure| figure.contains("CPU") && figure.contains("s/"));
            let panels: Vec<_> =
                costs.map(|figure| panel(figure, section, |runs| runs.of_figure(figure))).collect();
            if !panels.is_empty() {
                charts.push((name.clone(), Chart { title: name.clone(), panels }));
            }
        }
        charts
    }
}

fn panel(title: &str, section: &Section, figure: impl Fn(&Runs) -> Option<Spread>) -> Panel {
    let bars = section.iter().map(|(&client, runs)| (client, figure(runs))).collect();
    Panel { title: title.into(), bars }
}

fn scenario_table(section: &Section) -> Table {
    let mut table = Table::new(["Figure"].into_iter().chain(section.keys().map(|c| c.name())));
    for figure in figure_names(section) {
        let values = section.values().map(|runs| match runs.failure {
            Some(_) => or_failed(runs.of_figure(figure)),
            None => or_dash(runs.of_figure(figure)),
        });
        table.push([figure.to_owned()].into_iter().chain(values));
    }
    table
}

/// In the order of their first rows.
fn figure_names(section: &Section) -> Vec<&str> {
    let mut seen = BTreeSet::new();
    section.values().flat_map(Runs::figure_names).filter(|&name| seen.insert(name)).collect()
}

fn file_name(title: &str) -> String {
    let words = title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    format!("{}.svg", words.collect::<Vec<_>>().join("-").to_lowercase())
}
