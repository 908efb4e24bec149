//! From a record that was read to one that is sent.

use std::borrow::Cow;

use super::{Message, MessageRef};
use crate::record::Record;

/// The headers of W3C trace context.
const TRACE_HEADERS: [&str; 2] = ["traceparent", "tracestate"];

impl<'a> MessageRef<'a> {
    /// Like [`Message::to_record`].
    pub fn to_record(self, topic: impl Into<Cow<'a, str>>) -> Record<'a> {
        let mut record = Record::to(topic).key(self.key()).value(self.value());
        if self.timestamp() >= 0 {
            record = record.timestamp(self.timestamp());
        }
        self.headers().fold(record, |record, header| record.header(header.name(), header.value()))
    }
}

impl Message {
    /// A record for `topic` with this one's key, value, headers and timestamp, which it borrows. The
    /// partition is left to the key. Trace context travels with the headers.
    ///
    /// ```no_run
    /// # async fn run(message: tidegate::Message, output: tidegate::Producer) -> tidegate::Result<()> {
    /// output.send(message.to_record("out").value("a new value")).await?;
    /// # Ok(()) }
    /// ```
    #[doc(alias("forward", "detach"))]
    pub fn to_record<'a>(&'a self, topic: impl Into<Cow<'a, str>>) -> Record<'a> {
        self.view().to_record(topic)
    }
}

impl<'a> From<&'a Message> for MessageRef<'a> {
    fn from(message: &'a Message) -> Self {
        message.view()
    }
}

impl<'a> Record<'a> {
    /// Takes the W3C trace context of `input` in place of its own: the headers `traceparent` and
    /// `tracestate`. It does nothing if `input` has no `traceparent`.
    #[doc(alias("traceparent", "propagate"))]
    pub fn in_trace_of(mut self, input: impl Into<MessageRef<'a>>) -> Self {
        let headers = input.into().headers();
        if headers.get(TRACE_HEADERS[0]).is_none() {
            return self;
        }
        for name in TRACE_HEADERS {
            self.remove_header(name);
            for header in headers.get_all(name) {
                self = self.header(name, header.value());
            }
        }
        self
    }
}
