//! The engine under readers and consumers: prefetching within one byte budget.
//!
//! A record's way: the [`driver`] sends what the [`machine`] decides; a reply waits in its socket
//! until the budget has room; its [`landing`] reads the batches, still compressed, into buffers of
//! one partition each; [`split`] finds those to show; a [`Source`] borrows one at a time, and
//! [`decode`]s it on the task that reads.

mod by_time;
mod decode;
mod driver;
mod each;
mod exchange;
mod fetcher;
mod gathering;
mod landing;
mod lanes;
mod machine;
mod merge;
mod pace;
mod pool;
mod source;
mod split;

pub(crate) use by_time::TimeMerge;
pub(crate) use each::for_each;
pub(crate) use fetcher::{Control, Fetcher, Progress};
pub(crate) use merge::Merge;
pub(crate) use source::Source;

pub(crate) use crate::config::FetchSettings as Settings;
