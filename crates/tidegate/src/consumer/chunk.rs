//! Records of many partitions, dealt with as one.

use std::iter::Flatten;
use std::{fmt, slice, vec};

use super::Ack;
use crate::message::{Batch, MessageRef};

/// The records that [`Merged::recv_chunk`](super::Merged::recv_chunk) gathered: a batch for each of
/// some partitions. It is never empty.
#[derive(Clone, Debug)]
#[doc(alias = "ConsumerRecords")]
pub struct Chunk {
    pub(super) batches: Vec<Batch>,
    pub(super) end: ChunkEnd,
}

/// Why a [`Chunk`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ChunkEnd {
    /// It has as many [records](crate::Limit::records) as it may.
    Records,
    /// It has as many [bytes](crate::Limit::bytes) as it may.
    Bytes,
    /// Its [wait](crate::Limit::wait) is over.
    Time,
    /// One of its partitions is being handed over, which waits for its Ack, or was lost.
    HandOver,
    /// The client has stopped.
    Stop,
    /// The consumer has reached its [end](super::ConsumerBuilder::until).
    Until,
}

#[expect(clippy::len_without_is_empty, reason = "a chunk is never empty")]
impl Chunk {
    /// Why it ended.
    pub fn end(&self) -> ChunkEnd {
        self.end
    }

    /// How many records it holds.
    pub fn len(&self) -> usize {
        self.batches.iter().map(Batch::len).sum()
    }

    /// Each partition's records, in the order of the partitions.
    pub fn batches(&self) -> &[Batch] {
        &self.batches
    }

    /// Lends its records, one partition after another.
    pub fn iter(&self) -> impl Iterator<Item = MessageRef<'_>> {
        self.into_iter()
    }
}

impl<'a> IntoIterator for &'a Chunk {
    type Item = MessageRef<'a>;
    type IntoIter = Flatten<slice::Iter<'a, Batch>>;

    fn into_iter(self) -> Self::IntoIter {
        self.batches.iter().flatten()
    }
}

/// The [`Ack`]s of a [`Chunk`]: one for each of its [batches](Chunk::batches), in their order.
///
/// As with an Ack, **dropping it is a failure.** Iterate over it to finish the partitions one by
/// one, or give it to [`Transaction::include_all`](crate::Transaction::include_all).
#[derive(Debug)]
#[must_use = "a chunk is not committed until `done` is called on its Ack"]
pub struct ChunkAck(pub(super) Vec<Ack>);

impl ChunkAck {
    /// Says that the work is done.
    pub fn done(self) {
        for ack in self {
            ack.done();
        }
    }

    /// Like [`Ack::fail`], for every partition.
    pub fn fail(self, why: impl fmt::Display) {
        for ack in self {
            ack.fail(&why);
        }
    }

    /// Each partition's Ack. After a loss, those that are [void](Ack::is_void) tell which batches
    /// another member will read again.
    pub fn acks(&self) -> &[Ack] {
        &self.0
    }
}

impl IntoIterator for ChunkAck {
    type Item = Ack;
    type IntoIter = vec::IntoIter<Ack>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
