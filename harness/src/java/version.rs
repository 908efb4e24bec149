//! Which release of Kafka runs.

use std::env;

use anyhow::{Result, ensure};

/// The version of Kafka that runs unless another is asked for, and of the Java client.
pub const DEFAULT_VERSION: &str = "4.4.0";

/// The environment variable that names the broker which a run of the tests is for.
pub const VERSION_VARIABLE: &str = "TIDEGATE_KAFKA_VERSION";

/// Stands for franz-go's fake cluster, in place of a version.
pub const KFAKE: &str = "kfake";

/// Begins the error of a test that the chosen broker cannot serve. The reason follows.
pub const SKIP_PREFIX: &str = "not for this broker: ";

/// The version that this run of the tests is for: `TIDEGATE_KAFKA_VERSION`, or else the default.
pub(crate) fn chosen() -> String {
    env::var(VERSION_VARIABLE).unwrap_or_else(|_| DEFAULT_VERSION.into())
}

/// Keeps a test that starts `version` from counting as one that passed on another broker.
pub(crate) fn check_chosen(version: &str) -> Result<()> {
    let Ok(chosen) = env::var(VERSION_VARIABLE) else { return Ok(()) };
    ensure!(chosen != KFAKE, "{SKIP_PREFIX}it starts a cluster of Apache Kafka");
    ensure!(chosen == version, "{SKIP_PREFIX}it starts Kafka {version}");
    Ok(())
}

/// Whether this run's broker has KIP-848 and `transaction.version`, as Kafka 4 and kfake do.
pub fn is_on_kafka_4() -> bool {
    let chosen = chosen();
    chosen == KFAKE || !is_before(&chosen, [4, 0])
}

/// Whether a version such as `3.9.1` is older than a major and minor release.
pub fn is_before(version: &str, release: [u32; 2]) -> bool {
    version.split('.').map_while(|number| number.parse::<u32>().ok()).lt(release)
}
