//! An Apache Kafka client for async Rust.
