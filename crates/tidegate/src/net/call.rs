use std::time::Duration;

use bytes::Bytes;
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

/// Where one reply goes as it arrives. It is dropped unfinished if the connection breaks.
pub(crate) trait Room: Send + 'static {
    /// Takes the reply's next bytes.
    fn put(&mut self, bytes: &[u8]);

    /// A buffer to which the next bytes may be appended instead, and how many at most.
    fn opening(&mut self) -> Option<(&mut Vec<u8>, usize)> {
        None
    }

    /// Gives the bytes to decode, which the response's byte fields will share.
    fn finish(self: Box<Self>) -> Bytes;
}

/// It grows as bytes arrive, not by what the reply's prefix claims.
impl Room for Vec<u8> {
    fn put(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }

    fn finish(self: Box<Self>) -> Bytes {
        Bytes::from(*self)
    }
}
