use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

/// How one request differs from the usual.
#[derive(Default)]
pub(crate) struct Call {
    pub(super) max_version: Option<i16>,
    pub(super) timeout: Option<Duration>,
    pub(super) parked: Duration,
    pub(super) unanswered: bool,
    pub(super) gate: Option<Gate>,
}

impl Call {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    /// Uses no version above this one.
    pub(crate) fn max_version(mut self, version: i16) -> Self {
        self.max_version = Some(version);
        self
    }

    /// Replaces the client's request timeout.
    pub(crate) fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Adds to the timeout the time for which the broker may hold the request on purpose.
    pub(crate) fn parked_for(mut self, wait: Duration) -> Self {
        self.parked = wait;
        self
    }

    /// The broker sends no reply. The call resolves, to a default response, once the request is written.
    pub(crate) fn unanswered(mut self) -> Self {
        self.unanswered = true;
        self
    }

    /// Leaves the reply in the socket until `gate`, given its length, yields room for it.
    ///
    /// That wait counts toward no timeout. It holds up every later reply on the connection.
    pub(crate) fn gate<F>(mut self, gate: impl FnOnce(usize) -> F + Send + 'static) -> Self
    where
        F: Future<Output: Room> + Send + 'static,
    {
        self.gate = Some(Box::new(|length| {
            gate(length).map(|room| Box::new(room) as Box<dyn Room>).boxed()
        }));
        self
    }
}

pub(super) type Gate = Box<dyn FnOnce(usize) -> BoxFuture<'static, Box<dyn Room>> + Send>;

/// Memory set aside for one reply. It is dropped unfinished if the connection breaks.
pub(crate) trait Room: Send + 'static {
    /// An empty buffer, which grows if it has to.
    fn buffer(&mut self) -> &mut BytesMut;

    /// Takes the filled buffer, which the decoded response's byte fields will share.
    fn finish(&mut self) -> Bytes;
}

impl Room for BytesMut {
    fn buffer(&mut self) -> &mut BytesMut {
        self
    }

    fn finish(&mut self) -> Bytes {
        std::mem::take(self).freeze()
    }
}
