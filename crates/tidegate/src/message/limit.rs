use std::time::Duration;

/// How large a [`Batch`](crate::Batch) or a [`Chunk`](crate::consumer::Chunk) may be, and how long to wait for it to fill.
///
/// By default a batch holds what has already been fetched, up to 10,000 records or 1 MiB. Whatever
/// the limits, it holds at least one record.
///
/// ```
/// # use std::time::Duration;
/// let limit = tidegate::Limit::default().records(500).wait(Duration::from_millis(100));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    pub(crate) records: usize,
    pub(crate) bytes: usize,
    pub(crate) wait: Duration,
}

impl Default for Limit {
    fn default() -> Self {
        Self { records: 10_000, bytes: 1 << 20, wait: Duration::ZERO }
    }
}

impl Limit {
    /// The most records in a batch.
    #[must_use]
    #[doc(alias = "max.poll.records")]
    pub const fn records(self, records: usize) -> Self {
        Self { records, ..self }
    }

    /// The most bytes of keys and values in a batch.
    #[must_use]
    pub const fn bytes(self, bytes: usize) -> Self {
        Self { bytes, ..self }
    }

    /// How long to wait for more once there is a record, unless a limit is reached first.
    ///
    /// A batch does not wait if the memory budget is full, or if those that wait take half of it.
    #[must_use]
    pub const fn wait(self, wait: Duration) -> Self {
        Self { wait, ..self }
    }
}
