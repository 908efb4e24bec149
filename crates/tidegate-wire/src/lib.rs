//! Kafka's wire formats, as a client needs them. This crate does no I/O.
//!
//! It is a part of Tidegate, and makes no promise of stability to anyone else.

pub mod batch;
pub mod protocol;
