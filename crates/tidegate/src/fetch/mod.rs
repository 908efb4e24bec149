//! Prefetching for readers and consumers, within one byte budget.
//!
//! The [`driver`] sends what the [`machine`] decides. A reply waits in its socket until the budget
//! has room; then [`inbound`](crate::inbound) reads its batches, still compressed, into buffers of one
//! partition each, and [`split`] finds those that the application may see. A [`PartitionSource`] takes one
//! batch at a time, and unpacks and decodes it on the task that reads. Between receives the machine keeps the
//! [`remainder`].

mod driver;
mod fetcher;
mod for_each;
mod machine;
mod merge;
mod poll_set;
mod read_ahead;
mod remainder;
mod request;
mod source;
mod split;
mod time_merge;
mod timer;
mod yielding;

pub(crate) use fetcher::{Fetcher, SourceControl};
pub(crate) use for_each::for_each;
pub(crate) use merge::Merge;
pub(crate) use read_ahead::ReadAhead;
pub(crate) use source::PartitionSource;
pub(crate) use time_merge::{Heads, TimeMerge, TimedInput};
pub(crate) use timer::StreamTimer;
