//! Runs each client as its own process against Apache Kafka, and compares them.

fn main() {}
