//! The scenarios: flow control under stress, each figure beside its target and beside rdkafka's.

mod producing;
mod reading;

use anyhow::Result;
use serde_json::json;

use crate::client::Client;
use crate::figure::{Spread, Target};
use crate::stage::Stage;
use crate::table::{Table, or_dash};

const MIB: usize = 1 << 20;

pub(crate) struct Scenario {
    pub(crate) name: &'static str,
    pub(crate) about: &'static str,
    pub(crate) brokers: u8,
    pub(crate) run: fn(&Stage) -> Result<()>,
}

pub(crate) fn all() -> impl Iterator<Item = &'static Scenario> {
    producing::ALL.iter().chain(reading::ALL)
}

/// Has Tidegate and rdkafka take turns at `run`, which returns a value for each figure, and prints the verdicts.
fn compare<const N: usize>(
    stage: &Stage,
    figures: [(&str, Target); N],
    mut run: impl FnMut(Client) -> Result<[f64; N]>,
) -> Result<()> {
    let pair = [Client::Tidegate, Client::Rdkafka];
    let clients: Vec<_> =
        pair.into_iter().filter(|client| stage.options.clients.contains(client)).collect();
    let results = stage.interleave(&clients, |client| {
        let values = run(client)?;
        for ((figure, _), value) in figures.iter().zip(values) {
            stage.row(client, json!({ "figure": figure, "value": value }));
        }
        Ok(values)
    });
    let mut table = Table::new(["Figure", "Tidegate", "rdkafka", "Target", "Verdict"]);
    for (index, (figure, target)) in figures.into_iter().enumerate() {
        let runs_of = |wanted| Some(&results.iter().find(|(client, _)| *client == wanted)?.1);
        let [ours, peer] =
            pair.map(|client| Spread::of(runs_of(client)?.iter().map(|values| values[index])));
        let met = ours.and_then(|ours| target.judge(ours, peer));
        let verdict = met.map_or("", |met| if met { "met" } else { "MISSED" });
        table.push([
            figure.into(),
            or_dash(ours),
            or_dash(peer),
            target.to_string(),
            verdict.into(),
        ]);
    }
    stage.print(table);
    Ok(())
}
