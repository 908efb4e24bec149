//! An in-process Kafka cluster.
