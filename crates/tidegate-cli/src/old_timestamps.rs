//! The warning that records with old timestamps can be stored twice.

use std::time::Duration;

use jiff::Timestamp;

use crate::output;

/// Kafka's default `producer.id.expiration.ms`, which it counts from a batch's timestamp.
const PRODUCER_ID_EXPIRATION: Duration = Duration::from_hours(24);

/// Warns at the first record that is old enough for the broker to forget its producer.
#[derive(Debug)]
pub(crate) struct OldTimestamps {
    /// The latest timestamp that is too old, until the warning has been given.
    cutoff: Option<i64>,
}

impl OldTimestamps {
    pub(crate) fn new(quiet: bool) -> Self {
        let cutoff = Timestamp::now().as_millisecond() - PRODUCER_ID_EXPIRATION.as_millis() as i64;
        Self { cutoff: (!quiet).then_some(cutoff) }
    }

    #[inline]
    pub(crate) fn check(&mut self, timestamp: i64) {
        if self.cutoff.take_if(|cutoff| timestamp <= *cutoff).is_some() {
            output::note(
                "warning: records stamped over a day ago can be stored twice if a reply is lost, \
                 because the broker forgets a producer by its records' timestamps. Raise the \
                 target's producer.id.expiration.ms above their age, or give the topic \
                 message.timestamp.type=LogAppendTime",
            );
        }
    }
}
