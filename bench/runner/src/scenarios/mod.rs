//! The scenarios: flow control under stress, each figure beside its target and beside rdkafka's.

mod cli;
mod flow;
mod producing;
mod reading;
mod scale;
mod settings;
mod share;

use anyhow::Result;
use serde_json::json;

use crate::client::Client;
use crate::figure::{Spread, Target};
use crate::table::{Table, or_failed};
use crate::testbed::Testbed;

const MIB: usize = 1 << 20;

pub(crate) struct Scenario {
    pub(crate) name: &'static str,
    pub(crate) about: &'static str,
    pub(crate) brokers: u8,
    pub(crate) run: fn(&Testbed) -> Result<()>,
}

pub(crate) fn all() -> impl Iterator<Item = &'static Scenario> {
    producing::ALL
        .iter()
        .chain(settings::ALL)
        .chain(reading::ALL)
        .chain(flow::ALL)
        .chain(share::ALL)
        .chain(scale::ALL)
        .chain(cli::ALL)
}

/// Has Tidegate and rdkafka take turns at `run`, which returns a value for each figure, and prints which targets were met.
fn compare<const N: usize>(
    testbed: &Testbed,
    figures: [(&str, Target); N],
    run: impl FnMut(Client) -> Result<[f64; N]>,
) -> Result<()> {
    compare_among(testbed, &[Client::Tidegate, Client::Rdkafka], figures, run)
}

fn compare_among<const N: usize>(
    testbed: &Testbed,
    clients: &[Client],
    figures: [(&str, Target); N],
    mut run: impl FnMut(Client) -> Result<[f64; N]>,
) -> Result<()> {
    let clients: Vec<_> =
        clients.iter().copied().filter(|client| testbed.options.clients.contains(client)).collect();
    let results = testbed.interleave(&clients, |client| {
        let values = run(client)?;
        for ((figure, _), value) in figures.iter().zip(values) {
            testbed.row(client, json!({ "figure": figure, "value": value }));
        }
        Ok(values)
    });
    let names = clients.iter().map(|client| client.name());
    let mut table = Table::new(["Figure"].into_iter().chain(names).chain(["Target", "Verdict"]));
    for (index, (figure, target)) in figures.into_iter().enumerate() {
        let spread = |wanted| {
            let (_, runs) = results.iter().find(|(client, _)| *client == wanted)?;
            Spread::of(runs.iter().map(|values| values[index]))
        };
        let peers: Vec<_> =
            clients.iter().copied().filter(|client| !client.is_ours()).filter_map(spread).collect();
        let met = (clients.iter().copied().find(|client| client.is_ours()).and_then(spread))
            .and_then(|ours| target.is_met(ours, spread(Client::Rdkafka), &peers));
        let outcome = met.map_or("", |met| if met { "met" } else { "MISSED" });
        let values = clients.iter().map(|&client| or_failed(spread(client)));
        table.push(
            [figure.into()].into_iter().chain(values).chain([target.to_string(), outcome.into()]),
        );
    }
    testbed.print(table);
    Ok(())
}
