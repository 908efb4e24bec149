//! The tests that a broker cannot serve.

use std::fs;

use anyhow::{Context, Result};
use harness::{KFAKE, is_before, workspace};

/// Parts of the names of tests that would pass without ever reaching the broker. Those that start
/// another release of Kafka need no entry, since the harness refuses them.
const ON_OTHER_BROKERS: [(&str, &str); 2] =
    [("mock_cluster", "librdkafka's mock cluster"), ("dev_cluster::", "the testkit")];

pub(super) struct Skips<'a> {
    broker: &'a str,
    table: String,
}

impl<'a> Skips<'a> {
    pub(super) fn load(broker: &'a str) -> Result<Self> {
        let name = if broker == KFAKE { "not-on-kfake.txt" } else { "since.txt" };
        let path = workspace().join("harness/tests").join(name);
        let table = fs::read_to_string(&path);
        Ok(Self {
            broker,
            table: table.with_context(|| format!("cannot read {}", path.display()))?,
        })
    }

    /// Why `test` cannot run on the broker, if it cannot.
    pub(super) fn reason(&self, test: &str) -> Option<String> {
        if let Some((_, other)) = ON_OTHER_BROKERS.iter().find(|(part, _)| test.contains(part)) {
            return Some(format!("it runs on {other}"));
        }
        let lines = self.table.lines().filter(|line| !line.starts_with('#'));
        let mut rows = lines.filter_map(|line| line.split_once(' '));
        if self.broker == KFAKE {
            return rows.find(|(part, _)| test.contains(part)).map(|(_, reason)| reason.into());
        }
        rows.find_map(|(since, rest)| {
            let (part, need) = rest.split_once(' ')?;
            let is_skipped = test.contains(part) && is_before(self.broker, release(since)?);
            is_skipped.then(|| format!("it needs Kafka {since} for {need}"))
        })
    }
}

fn release(text: &str) -> Option<[u32; 2]> {
    let (major, minor) = text.split_once('.')?;
    Some([major.parse().ok()?, minor.parse().ok()?])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_test_is_skipped_only_before_the_release_that_it_needs() {
        let reason =
            |broker| Skips::load(broker).unwrap().reason("features::kip_848_is_the_default");
        assert_eq!(reason("3.9.1").unwrap(), "it needs Kafka 4.0 for KIP-848");
        assert_eq!(reason("4.0.0"), None);
        assert_eq!(reason("10.0.0"), None);
    }
}
