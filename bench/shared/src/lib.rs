//! What the runner and every client process agree on.
//!
//! The runner starts a client with a [`Job`] as its last argument. The client prepares, calls [`start`], does the work
//! and calls [`Report::finish`]. The runner reads the clock, CPU time and memory of the process at those two points, so
//! no client measures its own cost.

mod corpus;
mod job;
#[cfg(feature = "async")]
pub mod peer;
mod progress;
mod report;
mod timing;

pub use corpus::{Corpus, KEY_SIZE};
pub use job::{Codec, Job, Route, Work};
pub use progress::{Progress, exit_on_error};
pub use report::{READY, Report, start};
pub use timing::{CONNECT_TIME, Latencies, RateLimiter, TICK, TRANSACTION_TIME};
