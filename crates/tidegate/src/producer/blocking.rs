//! Producing from code that is not async.

use std::time::Duration;

use super::{Delivery, Producer, ProducerBuilder};
use crate::error::Result;
use crate::record::Record;
use crate::runtime::block_on;

impl ProducerBuilder {
    /// Like [`build`](Self::build), for code that is not async.
    ///
    /// # Errors
    ///
    /// As for [`build`](Self::build), and in async code.
    pub fn blocking_build(self) -> Result<Producer> {
        block_on("build", None, self.build())
    }
}

impl Producer {
    /// Like [`send`](Self::send), but it blocks the thread while there is no room. The client's runtime must be
    /// running meanwhile, as that of [`Client::blocking_connect`](crate::Client::blocking_connect) always is.
    ///
    /// Drop the [`Delivery`], and learn of a failure from [`blocking_flush`](Self::blocking_flush).
    ///
    /// # Errors
    ///
    /// As for [`send`](Self::send). In async code on tokio it fails with
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput), even if there is room. Within `spawn_blocking` it works.
    pub fn blocking_send(&self, record: Record<'_>) -> Result<Delivery> {
        block_on("send", None, self.send(record))
    }

    /// Like [`flush`](Self::flush), but it blocks the thread, for `timeout` at most.
    ///
    /// # Errors
    ///
    /// As for [`flush`](Self::flush), and in async code. After a [`Timeout`](crate::ErrorKind::Timeout) the records
    /// are still being sent.
    pub fn blocking_flush(&self, timeout: Duration) -> Result<()> {
        block_on("flush", Some(timeout), self.flush())
    }
}
