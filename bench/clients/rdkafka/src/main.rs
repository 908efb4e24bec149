//! librdkafka as a peer: a client for the benchmark, and the other end of the interoperability tests.

mod job;
mod serve;

use anyhow::{Context, Result, bail};
use bench_shared::Job;

fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    match (args.next().as_deref(), args.next()) {
        (Some("serve"), None) => serve::clients(),
        (Some("mock"), Some(brokers)) => {
            serve::mock(brokers.parse().context("BROKERS is not a number")?)
        }
        (Some("job"), Some(_)) => job::run(&Job::from_args()?),
        _ => bail!("usage: rdkafka-peer serve | mock BROKERS | job JSON"),
    }
}
