//! Tests of the harness itself.

mod admin;
mod brokers;
mod peers;
mod proxy;
mod scenario;
