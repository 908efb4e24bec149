//! The reader, on Apache Kafka.

mod brokers;
mod logs;
mod positions;
mod support;
mod tiered_storage;
