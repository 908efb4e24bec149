//! Runs each client as its own process against Apache Kafka, and compares them.

mod cells;
mod client;
mod figure;
mod options;
mod payload;
mod process;
mod scenarios;
mod stage;
mod table;

use anyhow::{Context, Result, ensure};

use client::Client;
use options::Options;
use stage::Stage;

fn main() -> Result<()> {
    let options = Options::parse()?;
    let cells: Vec<_> = cells::all()
        .into_iter()
        .filter(|cell| options.selects(&cell.name, cell.is_quick()))
        .collect();
    let scenarios: Vec<_> =
        scenarios::all().filter(|scenario| options.selects(scenario.name, false)).collect();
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
    let stage = Stage::start(options, brokers)?;
    // rdkafka writes the topics that the others read.
    stage.build(Client::Rdkafka)?;
    cells::run(&stage, &cells)?;
    for scenario in scenarios {
        stage.begin(scenario.name);
        stage.print(format!("{}\n", scenario.about));
        (scenario.run)(&stage)
            .with_context(|| format!("the scenario {} could not be set up", scenario.name))?;
    }
    ensure!(!stage.tidegate_failed(), "Tidegate failed in a run above");
    Ok(())
}
