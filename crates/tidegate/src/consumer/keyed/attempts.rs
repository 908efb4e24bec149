//! One record's way through its handler, its retries and the dead letters.

use std::error::Error as StdError;
use std::iter::successors;
use std::sync::Arc;

use fastrand::Rng;
use tokio::time::{Instant, timeout_at};

use super::Keyed;
use crate::consumer::Ack;
use crate::consumer::shared::Shared;
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::log;
use crate::message::Message;
use crate::producer::Sends;
use crate::record::Record;
use crate::time::after;
use crate::topic::TopicPartition;

/// The most of an error's text that goes into a header, which adds to the size of its record.
const MAX_CAUSE_BYTES: usize = 1024;

pub(super) struct Work<F, E> {
    pub(super) settings: Keyed<E>,
    pub(super) handler: F,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Handled {
    Finished,
    /// The record at this offset is left to the partition's next owner.
    GaveWay(i64),
}

impl<F, Fut, E> Work<F, E>
where
    F: Fn(Message) -> Fut,
    Fut: Future<Output = Result<(), E>>,
    E: Into<BoxError>,
{
    pub(super) async fn handle(&self, message: Message, mut ack: Ack) -> Result<Handled> {
        if let Err(failure) = self.attempt(&message, &mut ack).await {
            // Boxed, to keep small the task of a record that does not fail.
            return Box::pin(self.retry(message, ack, failure)).await;
        }
        ack.done();
        Ok(Handled::Finished)
    }

    async fn attempt(&self, message: &Message, ack: &mut Ack) -> Result<(), Failure> {
        let (outcome, sends) = Sends::of(async { (self.handler)(message.clone()).await }).await;
        for delivery in sends.unawaited {
            // What a failed attempt sent may fail too, since the next sends it again.
            if outcome.is_ok() { ack.after(delivery) } else { drop(delivery.into_pending()) }
        }
        outcome.map_err(|error| Failure {
            is_passing: sends.has_timed_out || (self.settings.is_passing)(&error),
            cause: error.into(),
        })
    }

    async fn retry(&self, message: Message, mut ack: Ack, mut failure: Failure) -> Result<Handled> {
        let (lease, mut shown) = (ack.lease(), ShownRetry::new(&message, &ack));
        let (mut attempts, mut retries_left) = (1_u32, self.settings.retries);
        let gave_way = Ok(Handled::GaveWay(message.offset()));
        loop {
            // The failure may be the stop's or the hand-over's own doing.
            if lease.ending().is_some() || ack.shared.consumer.outcome().is_some() {
                return gave_way;
            }
            shown.set(failure.is_passing.then(|| failure.text()));
            if !failure.is_passing {
                let Some(left) = retries_left.checked_sub(1) else {
                    return self.give_up(&message, ack, failure, attempts).await;
                };
                retries_left = left;
            }
            let retry_at =
                after(Instant::now(), self.settings.backoff.delay(attempts, &mut Rng::new()));
            ack.delay_until(retry_at);
            if timeout_at(retry_at, lease.ended()).await.is_ok() {
                return gave_way;
            }
            attempts = attempts.saturating_add(1);
            match self.attempt(&message, &mut ack).await {
                Ok(()) => break,
                Err(next) => failure = next,
            }
        }
        ack.done();
        Ok(Handled::Finished)
    }

    async fn give_up(
        &self,
        message: &Message,
        mut ack: Ack,
        failure: Failure,
        attempts: u32,
    ) -> Result<Handled> {
        let (partition, offset) = (message.topic_partition(), message.offset());
        let at_record = |error: Error| error.at_partition(partition.clone()).at_offset(offset);
        let Some((producer, topic)) = &self.settings.dead_letters else {
            let what = format!("the handler of offset {offset} of {partition} failed");
            let error = at_record(Error::new(ErrorKind::Handler, what)).caused_by(failure.cause);
            ack.fail(&error);
            return Err(error);
        };
        let (group, cause) = (ack.shared.consumer.member.get().group, failure.text());
        let record = dead_letter(message, topic, &group, attempts, &cause);
        let delivery = producer.send(record).await.map_err(|error| {
            let what = format!("cannot send offset {offset} of {partition} to the dead letters");
            at_record(error.context(format!("{what} (it failed with: {cause})")))
        })?;
        tracing::warn!(target: log::CONSUMER, %partition, offset, attempts, cause, "sending a dead letter");
        ack.after(delivery);
        ack.done();
        Ok(Handled::Finished)
    }
}

struct Failure {
    cause: BoxError,
    is_passing: bool,
}

impl Failure {
    /// The error and its sources, on one line.
    fn text(&self) -> String {
        let first: &(dyn StdError + 'static) = &*self.cause;
        let chain = successors(Some(first), |&error| error.source());
        let mut text = Vec::from_iter(chain.map(ToString::to_string)).join(": ");
        text.truncate(text.floor_char_boundary(MAX_CAUSE_BYTES));
        text
    }
}

/// The headers are named as those of a broker's own dead letters, so that the same tools read both. A record's old
/// timestamp would have retention delete it early, so that goes into a header too.
fn dead_letter<'a>(
    message: &'a Message,
    topic: &'a str,
    group: &'a str,
    attempts: u32,
    cause: &'a str,
) -> Record<'a> {
    let mut record = Record::to(topic).key(message.key()).value(message.value());
    // Those of an earlier failure would pile up in a record that goes round.
    for header in message.headers().filter(|it| !it.name_bytes().starts_with(b"__dlq.errors.")) {
        record = record.header(header.name(), header.value());
    }
    record
        .header("__dlq.errors.topic", message.topic())
        .header("__dlq.errors.partition", message.partition().to_string())
        .header("__dlq.errors.offset", message.offset().to_string())
        .header("__dlq.errors.timestamp", message.timestamp().to_string())
        .header("__dlq.errors.group", group)
        .header("__dlq.errors.delivery.count", attempts.to_string())
        .header("__dlq.errors.message", cause)
}

/// Shows a passing error in the client's health, until it is dropped.
struct ShownRetry {
    consumer: Arc<Shared>,
    record: (TopicPartition, i64),
}

impl ShownRetry {
    fn new(message: &Message, ack: &Ack) -> Self {
        let record = (message.topic_partition().clone(), message.offset());
        Self { consumer: Arc::clone(&ack.shared.consumer), record }
    }

    fn set(&mut self, error: Option<String>) {
        let mut retries = self.consumer.retries.lock();
        match error {
            Some(error) => retries.insert(self.record.clone(), error),
            None => retries.remove(&self.record),
        };
    }
}

impl Drop for ShownRetry {
    fn drop(&mut self) {
        self.set(None);
    }
}
