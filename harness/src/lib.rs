//! Runs Apache Kafka for tests.
