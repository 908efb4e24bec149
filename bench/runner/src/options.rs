//! The command line.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use pico_args::Arguments;

use crate::client::Client;

const HELP: &str = "\
Usage: cargo xtask bench [OPTIONS] [NAME]...
       cargo xtask bench report [--charts DIRECTORY] FILE...

Runs the cells and scenarios that the names select, or else every cell. A name selects whatever has all of its parts:
`produce`, `100B/none`, `consume/1KB/zstd/1t`, `tls-produce`, `cli`, `producer`, `reader`, `flow`, `scale`, `pipelining`.

  --list          Print the selected names, or all of them, and stop
  --quick         Tidegate and rdkafka alone, on less data; without names, only the one-thread cells
  --clients A,B   Of tidegate, tidegate-batch, tidegate-stream, tidegate-awaited, rdkafka, krafka,
                  confluent-kafka, kacrab, java, franz-go, sarama, floor, tidegate-cli, kcat
  --runs N        Runs of each client [default: 5]
  --scale F       Multiply the length of the cells' runs
  --shared        Use the cluster that `cargo xtask kafka up` left, or the one in TIDEGATE_KAFKA
  --json          Print a JSON object as each run ends, and send the tables to stderr

`report` turns the rows of `--json` into Markdown tables, and with `--charts` into SVG files. Where several files have
rows for one client in one cell, the last of them counts.

`cli` needs kcat. It builds the `tidegate` program, unless TIDEGATE_CLI names one.";

pub(crate) enum Task {
    Run(Options),
    Report { files: Vec<PathBuf>, charts: Option<PathBuf> },
}

#[derive(Debug)]
pub(crate) struct Options {
    pub(crate) patterns: Vec<String>,
    pub(crate) clients: Vec<Client>,
    pub(crate) runs: usize,
    pub(crate) scale: f64,
    pub(crate) list: bool,
    pub(crate) shared: bool,
    pub(crate) json: bool,
    quick: bool,
}

impl Task {
    pub(crate) fn parse() -> Result<Self> {
        let mut arguments = Arguments::from_env();
        if arguments.contains(["-h", "--help"]) {
            println!("{HELP}");
            std::process::exit(0);
        }
        if arguments.clone().subcommand()?.as_deref() != Some("report") {
            return Options::parse(arguments).map(Self::Run);
        }
        let charts = arguments.opt_value_from_str("--charts")?;
        let files: Vec<_> = arguments.finish().into_iter().skip(1).map(PathBuf::from).collect();
        ensure!(!files.is_empty(), "`report` needs a file of the rows that `--json` prints");
        Ok(Self::Report { files, charts })
    }
}

impl Options {
    fn parse(mut arguments: Arguments) -> Result<Self> {
        let quick = arguments.contains("--quick");
        let usual = Client::with_tools().filter(|&client| {
            !quick || client.is_ours() || matches!(client, Client::Rdkafka | Client::Kcat)
        });
        let options = Self {
            quick,
            clients: arguments
                .opt_value_from_fn("--clients", clients)?
                .unwrap_or_else(|| usual.collect()),
            runs: arguments.opt_value_from_str("--runs")?.unwrap_or(5),
            scale: arguments.opt_value_from_str("--scale")?.unwrap_or(if quick {
                0.3
            } else {
                1.0
            }),
            list: arguments.contains("--list"),
            shared: arguments.contains("--shared"),
            json: arguments.contains("--json"),
            patterns: arguments.finish().iter().map(|name| name.display().to_string()).collect(),
        };
        let unknown = options.patterns.iter().find(|name| name.starts_with('-'));
        ensure!(
            unknown.is_none(),
            "unknown option {}\n\n{HELP}",
            unknown.map_or("", String::as_str)
        );
        ensure!(options.runs > 0, "--runs must be at least 1");
        ensure!((0.001..=100.0).contains(&options.scale), "--scale must be from 0.001 to 100");
        Ok(options)
    }

    pub(crate) fn selects_cell(&self, name: &str, is_quick: bool) -> bool {
        self.selects(name, is_quick || !self.quick)
    }

    pub(crate) fn selects_scenario(&self, name: &str) -> bool {
        self.selects(name, self.list && !self.quick)
    }

    fn selects(&self, name: &str, without_names: bool) -> bool {
        match self.patterns.as_slice() {
            [] => without_names,
            patterns => patterns.iter().any(|pattern| matches(pattern, name)),
        }
    }
}

pub(crate) fn matches(pattern: &str, name: &str) -> bool {
    pattern.split('/').all(|wanted| name.split('/').any(|part| part == wanted))
}

fn clients(names: &str) -> Result<Vec<Client>> {
    names.split(',').map(Client::named).collect()
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_name_selects_what_has_all_of_its_parts_whole() {
        assert!(matches("1t/produce", "produce/100B/none/1t"));
        assert!(!matches("produce/2t", "produce/100B/none/1t"));
        assert!(!matches("100", "produce/100B/none/1t"));
    }
}
