//! Which release of Kafka runs.

use std::env;

/// The version of Kafka that runs unless another is asked for, and of the Java client.
pub const DEFAULT_VERSION: &str = "4.4.0";

/// The version that this run of the tests is for: `TIDEGATE_KAFKA_VERSION`, or else the default.
pub(crate) fn chosen() -> String {
    env::var("TIDEGATE_KAFKA_VERSION").unwrap_or_else(|_| DEFAULT_VERSION.into())
}

/// Whether this run of the tests is for Kafka 4 or later, which has KIP-848 and `transaction.version`.
pub fn is_on_kafka_4() -> bool {
    !is_before(&chosen(), [4, 0])
}

pub(crate) fn is_before(version: &str, release: [u32; 2]) -> bool {
    version.split('.').map_while(|number| number.parse::<u32>().ok()).lt(release)
}
