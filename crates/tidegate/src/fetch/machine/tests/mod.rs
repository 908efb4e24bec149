//! Conversations with the machine, in which the test plays the brokers, the reader and the clock.

mod budget;
mod error_codes;
mod leaders;
mod positions;
mod retries;
mod rig;
mod sessions;
mod slow_storage;
