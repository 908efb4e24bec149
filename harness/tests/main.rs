//! The tests on real brokers and with other programs.
//!
//! They are one program, so that they are linked once and share clusters and JVMs.

mod admin;
mod client;
mod consumer;
mod examples;
mod producer;
mod reader;
mod security;
mod self_test;
mod share;
mod transaction;
