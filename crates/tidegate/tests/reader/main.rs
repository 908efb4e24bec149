//! The reader, on the test cluster and tokio's paused clock.

mod batches;
mod brokers;
mod by_time;
#[path = "../common/callbacks.rs"]
mod callbacks;
mod chaos;
mod control;
mod foreign_code;
mod formats;
mod forwarding;
mod handles;
mod holding;
mod memory;
mod merge_depth;
mod positions;
mod resets;
mod sessions;
mod shares;
mod slices;
mod small_batches;
mod statistics;
mod support;
mod unknowns;
