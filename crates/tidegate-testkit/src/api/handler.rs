//! What every API implements, and how its replies become frames.

use std::pin::Pin;

use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::messages::ResponseHeader;
use kafka_protocol::protocol::{Encodable, HeaderVersion};

use super::RequestContext;
use crate::request_log::RequestSummary;
use crate::state::{State, Topics};

type Pending<T> = Pin<Box<dyn Future<Output = T> + Send>>;

pub(super) trait Handler: Send + Sync + 'static {
    type Response: Encodable + HeaderVersion + Throttled + Send + 'static;

    /// What the request log keeps, and faults are matched against.
    fn summary(&self, _: &Topics) -> RequestSummary {
        RequestSummary::default()
    }

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response>;
}

pub(super) trait Throttled {
    fn set_throttle(&mut self, ms: i32);
}

pub(super) enum Reply<R> {
    Now(R),
    Later(Pending<R>),
    Nothing,
    Close,
}

/// A request of any API.
pub(crate) trait AnyRequest: Send + Sync {
    fn summary(&self, topics: &Topics) -> RequestSummary;
    fn respond(&self, state: &mut State, context: &RequestContext) -> EncodedReply;
}

pub(crate) enum EncodedReply {
    /// Encodes when it is awaited, outside the lock. `None` if the reply does not fit its version.
    Frame(Pending<Option<Bytes>>),
    Nothing,
    Close,
}

impl<H: Handler> AnyRequest for H {
    fn summary(&self, topics: &Topics) -> RequestSummary {
        Handler::summary(self, topics)
    }

    fn respond(&self, state: &mut State, context: &RequestContext) -> EncodedReply {
        let response: Pending<H::Response> = match self.handle(state, context) {
            Reply::Now(response) => Box::pin(std::future::ready(response)),
            Reply::Later(response) => response,
            Reply::Nothing => return EncodedReply::Nothing,
            Reply::Close => return EncodedReply::Close,
        };
        let version = context.version;
        let correlation_id = context.correlation_id;
        let throttle = context.throttle().unwrap_or_default().as_millis();
        EncodedReply::Frame(Box::pin(async move {
            let mut response = response.await;
            response.set_throttle(throttle.try_into().unwrap_or(i32::MAX));
            frame(&response, version, correlation_id)
        }))
    }
}

fn frame<R: Encodable + HeaderVersion>(response: &R, version: i16, id: i32) -> Option<Bytes> {
    let header = ResponseHeader::default().with_correlation_id(id);
    let header_version = R::header_version(version);
    let len = header.compute_size(header_version).ok()? + response.compute_size(version).ok()?;
    let mut frame = BytesMut::with_capacity(4 + len);
    frame.put_i32(len.try_into().ok()?);
    header.encode(&mut frame, header_version).ok()?;
    response.encode(&mut frame, version).ok()?;
    Some(frame.freeze())
}
