//! What any way of reading records needs, between a socket and a message.
//!
//! The [`reply_reader`] reads a reply's batches, still compressed, into buffers from the [`pool`]. The task that
//! receives then takes one [`batch`] at a time, and [`unpack`]s and [`decode`]s it.

mod allowance;
mod batch;
mod decode;
mod pool;
mod reply_reader;
mod unpack;

pub(crate) use allowance::{Contention, MIN_ALLOWANCE};
pub(crate) use batch::{Join, LentBatch, cannot_read};
pub(crate) use decode::Decoder;
pub(crate) use pool::Pool;
pub(crate) use reply_reader::{Chunk, ReplyChunks, ReplyReader};
pub(crate) use unpack::Unpackers;
