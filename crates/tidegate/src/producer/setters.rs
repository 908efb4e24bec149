//! The setters that plain and transactional producers have in common.

/// Expands to methods of a builder whose field `settings` is a [`Settings`](super::Settings).
macro_rules! setters {
    () => {
        /// How batches are compressed. Default: not at all.
        pub fn compression(mut self, compression: $crate::Compression) -> Self {
            // A level belongs to the codec that it was given for, perhaps by the client's properties.
            if ![compression, $crate::Compression::None].contains(&self.settings.compression) {
                self.settings.compression_level = None;
            }
            self.settings.compression = compression;
            self
        }

        /// The level of [`Compression::Gzip`](crate::Compression::Gzip) or [`Compression::Zstd`](crate::Compression::Zstd).
        pub fn compression_level(mut self, level: i32) -> Self {
            self.settings.compression_level = Some(level);
            self
        }

        /// Makes every batch wait this long for more records, unless it fills, a flush comes or the buffer runs short.
        ///
        /// By default a batch leaves at once if it is awaited or its link is quiet, and otherwise within 5 ms.
        pub fn linger(mut self, linger: std::time::Duration) -> Self {
            self.settings.linger = Some(linger);
            self
        }

        /// The size at which a batch is full, before compression. A larger record travels alone.
        /// Default: 1,000,000. It is held to an eighth of the buffer, and to what fits a request.
        pub fn batch_bytes(mut self, bytes: usize) -> Self {
            self.settings.batch_bytes = bytes;
            self
        }

        /// The memory for batches that are queued, in flight or waiting to be retried. Default: 32 MiB.
        ///
        /// One partition can take about half of it and one broker about three quarters, so that one that stalls leaves
        /// room for the others.
        pub fn buffer_bytes(mut self, bytes: usize) -> Self {
            self.settings.buffer_bytes = bytes;
            self
        }

        /// The largest request, and so the largest record, before compression. Default: 1,046,528.
        pub fn max_request_bytes(mut self, bytes: usize) -> Self {
            self.settings.max_request_bytes = bytes;
            self
        }

        /// How many requests each broker may have unanswered. Default: 5.
        ///
        /// It may be higher with idempotence too: each partition still keeps to five batches.
        pub fn max_in_flight(mut self, requests: usize) -> Self {
            self.settings.max_in_flight = requests;
            self
        }

        /// How long after its admission a record fails, if it has not been written. Default: 2 minutes.
        ///
        /// The records of a batch share the deadline of its first.
        pub fn delivery_timeout(mut self, timeout: std::time::Duration) -> Self {
            self.settings.delivery_timeout = timeout;
            self
        }

        /// Replaces the delivery timeout, if it is shorter, for a topic or partition that the cluster says does not
        /// exist and that this producer has never seen. Default: 15 seconds, since it may be about to appear.
        pub fn missing_topic_timeout(mut self, timeout: std::time::Duration) -> Self {
            self.settings.missing_topic_timeout = timeout;
            self
        }

        /// Whether a broker may create a missing topic, if its `auto.create.topics.enable` is on. Default: yes.
        pub fn create_topics(mut self, create: bool) -> Self {
            self.settings.create_topics = create;
            self
        }

        /// How a record's partition is chosen. Default: [`KeyHash::Murmur2`](crate::KeyHash::Murmur2), as in Java.
        pub fn partitioner(mut self, partitioner: impl $crate::Partitioner) -> Self {
            self.settings.partitioner = std::sync::Arc::new(partitioner);
            self
        }
    };
}

pub(crate) use setters;
