//! Record batches: the unit in which Kafka stores, compresses and checksums records.
//!
//! **Writing.** A [`NewRecord`] is a measured record. A [`Builder`] encodes them into a buffer that
//! the caller supplies and grows. It finishes as an [`Unstamped`] batch, which may be compressed,
//! and which a [`Stamp`] turns into an immutable [`Sealed`] one.
//!
//! **Reading.** [`Batches`] walks fetched bytes by header alone. An [`Unpacker`] turns one batch,
//! of any format version, into an [`Unpacked`] one. That lends [`Record`]s, or, through a
//! [`Cursor`], gives [`Span`]s, which borrow nothing. It can also [join](Unpacker::join) small batches into one.
//!
//! Neither side allocates per record.
//!
//! ```
//! use tidegate_wire::batch::*;
//!
//! let new_record = NewRecord::new(1_700_000_000_000, Some(b"key"), Some(b"value"), []);
//! let mut builder = Builder::new(Vec::new());
//! builder.grow_to(builder.size_with(&new_record));
//! assert_eq!(builder.push(&new_record), Some(0));
//!
//! let mut batch = builder.finish();
//! batch.compress(Compression::new(Codec::Lz4, None)?, &mut Compressor::default())?;
//! let fetched = batch.stamp(Stamp::NONE).bytes().clone();
//!
//! let (mut unpacker, mut spare) = (Unpacker::default(), Vec::new());
//! for batch in Batches::new(&fetched) {
//!     let batch = batch?;
//!     batch.verify()?;
//!     let unpacked = unpacker.unpack(fetched.slice_ref(batch.bytes), 1 << 20, &mut spare)?;
//!     for record in unpacked.records() {
//!         assert_eq!(record?.value, Some(&b"value"[..]));
//!     }
//! }
//! # Ok::<(), Error>(())
//! ```

mod builder;
mod codec;
mod error;
mod header;
mod join;
mod legacy;
mod new_record;
mod reader;
mod record;
mod scan;
mod seal;
mod unpack;
mod varint;

pub use builder::Builder;
pub use codec::{Codec, Compression, Compressor};
pub use error::Error;
pub use header::{BatchHeader, HEADER_SIZE, MAX_BATCH_SIZE, TimestampType};
pub use new_record::NewRecord;
pub use record::{Control, Header, Headers, Record, Span};
pub use scan::{Batch, Batches, PREFIX_SIZE, Truncated, declared_size};
pub use seal::{Sealed, Stamp, Unstamped};
pub use unpack::{Cursor, Records, Unpacked, Unpacker};
