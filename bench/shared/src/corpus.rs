use anyhow::{Context, Result, ensure};

use crate::Job;

/// The length of every key.
pub const KEY_SIZE: usize = 10;

/// The records that every client sends: a file of keys and values of one size, back to back.
#[derive(Clone, Copy, Debug)]
pub struct Corpus {
    bytes: &'static [u8],
    stride: usize,
}

impl Corpus {
    /// Reads the job's file and keeps it until the process ends, so that a client that wants owned bytes need not copy.
    pub fn load(job: &Job) -> Result<Self> {
        let path = job.corpus.display();
        let bytes =
            std::fs::read(&job.corpus).with_context(|| format!("reading the corpus {path}"))?;
        let stride = KEY_SIZE + job.value_size;
        ensure!(
            !bytes.is_empty() && bytes.len() % stride == 0,
            "{path} does not hold records of {stride} bytes"
        );
        Ok(Self { bytes: bytes.leak(), stride })
    }

    /// `count` keys and values, going round the corpus as often as it takes.
    pub fn take(self, count: u64) -> impl Iterator<Item = (&'static [u8], &'static [u8])> {
        self.share(0, 1, count)
    }

    /// The part of `count` records that falls to one of several senders. Each starts at a different place.
    pub fn share(
        self,
        sender: u64,
        senders: u64,
        count: u64,
    ) -> impl Iterator<Item = (&'static [u8], &'static [u8])> {
        let first = self.bytes.len() / self.stride * sender as usize / senders as usize;
        let records = self.bytes.chunks_exact(self.stride).cycle().skip(first);
        records.take((count / senders) as usize).map(|record| record.split_at(KEY_SIZE))
    }
}
