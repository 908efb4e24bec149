//! The tests that a broker cannot serve.

use harness::{KFAKE, is_before};

const SINCE: &str = include_str!("../../../harness/tests/since.txt");
const NOT_ON_KFAKE: &str = include_str!("../../../harness/tests/not-on-kfake.txt");

/// Parts of the names of tests that would pass without ever reaching the broker. Those that start
/// another release of Kafka need no entry, since the harness refuses them.
const ON_OTHER_BROKERS: [(&str, &str); 2] =
    [("mock_cluster", "librdkafka's mock cluster"), ("dev_cluster::", "the testkit")];

/// Why `test` cannot run on `broker`, if it cannot.
pub(super) fn reason(broker: &str, test: &str) -> Option<String> {
    if let Some((_, other)) = ON_OTHER_BROKERS.iter().find(|(part, _)| test.contains(part)) {
        return Some(format!("it runs on {other}"));
    }
    if broker == KFAKE {
        let (_, reason) = rows(NOT_ON_KFAKE).find(|(part, _)| test.contains(part))?;
        return Some(reason.into());
    }
    rows(SINCE).find_map(|(since, rest)| {
        let (part, need) = rest.split_once(' ')?;
        let is_too_old = is_before(broker, release(since)?);
        (is_too_old && test.contains(part)).then(|| format!("it needs Kafka {since} for {need}"))
    })
}

/// Each row's first word, and the rest.
fn rows(table: &str) -> impl Iterator<Item = (&str, &str)> {
    table.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(' '))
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
        let test = "consumer::features::kip_848_is_the_default";
        assert_eq!(reason("3.9.1", test).unwrap(), "it needs Kafka 4.0 for KIP-848");
        assert_eq!(reason("4.0.0", test), None);
        assert_eq!(reason("10.0.0", test), None);
    }
}
