//! Runs each client as its own process against Apache Kafka, and compares them.

mod cells;
mod client;
mod figure;
mod options;
mod payload;
mod process;
mod report;
mod scenarios;
mod table;
mod testbed;

use anyhow::{Result, ensure};

use client::Client;
use options::{Options, Task};
use testbed::Testbed;

fn main() -> Result<()> {
    match Task::parse()? {
        Task::Run(options) => run(options),
        Task::Report { files, charts } => report::write(&files, charts.as_deref()),
    }
}

fn run(options: Options) -> Result<()> {
    let cells: Vec<_> = cells::all()
        .into_iter()
        .filter(|cell| options.selects_cell(&cell.name, cell.is_quick()))
        .collect();
    let scenarios: Vec<_> =
        scenarios::all().filter(|scenario| options.selects_scenario(scenario.name)).collect();
    let names: Vec<&str> =
        cells.iter().map(|cell| &*cell.name).chain(scenarios.iter().map(|s| s.name)).collect();
    for pattern in &options.patterns {
        let known = names.iter().any(|name| options::matches(pattern, name));
        ensure!(known, "no cell or scenario is called `{pattern}`; `--list` shows them");
    }
    if options.list {
        println!("{}", names.join("\n"));
        return Ok(());
    }

    let brokers = scenarios.iter().map(|scenario| scenario.brokers).max().unwrap_or(1);
    let testbed = Testbed::start(options, brokers, cells.iter().any(|cell| cell.tls))?;
    // rdkafka writes the topics that the others read.
    testbed.build(Client::Rdkafka)?;
    cells::run(&testbed, &cells)?;
    for scenario in scenarios {
        testbed.section(scenario.name, || {
            testbed.print(format!("{}\n", scenario.about));
            (scenario.run)(&testbed)
        });
    }
    ensure!(!testbed.failed(), "Tidegate or the benchmark itself failed above");
    Ok(())
}
