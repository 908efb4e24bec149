//! The command line.

use anyhow::{Context, Result, ensure};

use crate::client::Client;

const HELP: &str = "\
Usage: cargo xtask bench [OPTIONS] [NAME]...

Runs the cells and scenarios that the names select, or all of them. A name selects whatever has all of its parts:
`produce`, `100B/none`, `consume/1KB/zstd/1t`, `pipelining`.

  --list          Print the selected names and stop
  --quick         Tidegate and rdkafka alone, on less data; without names, only the one-thread cells
  --clients A,B   Of tidegate, tidegate-batch, rdkafka, krafka, confluent-kafka, kacrab, java, franz-go, sarama, floor
  --runs N        Runs of each client [default: 5]
  --scale F       Multiply the cells' record counts
  --shared        Use the cluster that `cargo xtask kafka up` left, or the one in TIDEGATE_KAFKA
  --json          Print a JSON object for each run, and send the tables to stderr";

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

impl Options {
    pub(crate) fn parse() -> Result<Self> {
        let mut arguments = pico_args::Arguments::from_env();
        if arguments.contains(["-h", "--help"]) {
            println!("{HELP}");
            std::process::exit(0);
        }
        let quick = arguments.contains("--quick");
        let usual = Client::ALL
            .into_iter()
            .filter(|&client| !quick || client.is_ours() || client == Client::Rdkafka);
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

    pub(crate) fn selects(&self, name: &str, is_quick: bool) -> bool {
        match self.patterns.as_slice() {
            [] => is_quick || !self.quick,
            patterns => patterns.iter().any(|pattern| matches(pattern, name)),
        }
    }
}

pub(crate) fn matches(pattern: &str, name: &str) -> bool {
    pattern.split('/').all(|wanted| name.split('/').any(|part| part == wanted))
}

fn clients(names: &str) -> Result<Vec<Client>> {
    let find = |name| Client::ALL.into_iter().find(|client| client.name() == name);
    names
        .split(',')
        .map(|name| find(name).with_context(|| format!("`{name}` is not a client; see --help")))
        .collect()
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
