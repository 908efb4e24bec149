use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use tidegate_wire::protocol::{self, Request, Response};
use tokio::sync::{mpsc, oneshot};

use super::pipeline::{Command, OutgoingRequest};
use super::request_log::log_codec_error;
use super::versions::Versions;
use super::{Call, Peer, frame};
use crate::config::Config;
use crate::error::{ErrorKind, Result};
use crate::time::from_millis;

/// A handle to a live connection. The socket closes when every handle and every [`Reply`] is gone.
#[derive(Clone, Debug)]
pub(crate) struct Connection(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    peer: Peer,
    versions: Versions,
    config: Arc<Config>,
    /// Bounded by the callers, each of which limits the replies that it waits for.
    commands: mpsc::UnboundedSender<Command>,
}

impl Connection {
    pub(super) fn new(
        peer: Peer,
        versions: Versions,
        config: Arc<Config>,
        commands: mpsc::UnboundedSender<Command>,
    ) -> Self {
        Self(Arc::new(Shared { peer, versions, config, commands }))
    }

    pub(crate) fn peer(&self) -> &Peer {
        &self.0.peer
    }

    /// The highest version of `R` that both sides speak.
    pub(crate) fn version<R: Request>(&self) -> Result<i16> {
        self.0.versions.choose(R::API, None, self.peer())
    }

    /// The cluster's level of a feature such as `transaction.version` when this connection opened, or zero.
    pub(crate) fn feature(&self, name: &str) -> i16 {
        self.0.versions.feature(name)
    }

    /// Queues a request at once, behind those sent before it. Dropping the reply does not cancel it.
    ///
    /// A failure `is_unsent` if the broker cannot have acted on the request.
    pub(crate) fn send<R: Request>(&self, request: &R, call: Call) -> Reply<R> {
        let (respond, outcome) = oneshot::channel();
        let (version, unanswered) = match self.encode(request, &call) {
            Ok((version, frame)) => {
                let unanswered = call.unanswered;
                let outgoing = OutgoingRequest { api: R::API, version, frame, call, respond };
                // If the task has ended, the request is dropped here, which the reply reports as unsent.
                let _ = self.0.commands.send(Command::Send(outgoing));
                (version, unanswered)
            }
            Err(error) => {
                log_codec_error(R::API.name, None, self.peer(), &error);
                let _ = respond.send(Err(error.unsent()));
                (0, false)
            }
        };
        Reply { connection: self.clone(), version, unanswered, outcome, request: PhantomData }
    }

    fn encode<R: Request>(&self, request: &R, call: &Call) -> Result<(i16, protocol::Frame)> {
        let version = self.0.versions.choose(R::API, call.max_version, self.peer())?;
        Ok((version, frame::encode(request, version, &self.0.config)?))
    }

    /// Applies a reply's throttle time: nothing is written for that long, and timeouts wait too.
    fn apply_throttle(&self, response: &impl Response) {
        let duration = from_millis(response.throttle_time_ms());
        if !duration.is_zero() {
            let _ = self.0.commands.send(Command::Throttle(duration));
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.0.commands.is_closed()
    }
}

/// The response to a request, decoded by the task that awaits it.
#[derive(Debug)]
#[must_use]
pub(crate) struct Reply<R> {
    connection: Connection,
    version: i16,
    unanswered: bool,
    outcome: oneshot::Receiver<Result<Bytes>>,
    request: PhantomData<fn(R)>,
}

impl<R> Reply<R> {
    /// The version that the request was sent in.
    pub(crate) fn version(&self) -> i16 {
        self.version
    }
}

impl<R: Request<Response: Default>> Future for Reply<R> {
    type Output = Result<R::Response>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let outcome = ready!(Pin::new(&mut self.outcome).poll(cx));
        let peer = self.connection.peer();
        Poll::Ready(match outcome {
            Ok(Ok(_)) if self.unanswered => Ok(R::Response::default()),
            Ok(Ok(reply)) => frame::decode::<R>(reply, self.version, peer)
                .inspect(|response| self.connection.apply_throttle(response))
                .inspect_err(|error| log_codec_error(R::API.name, Some(self.version), peer, error)),
            Ok(Err(error)) => Err(error),
            // The task answers every request that it has begun to write, even when it is dropped.
            Err(_) => Err(peer
                .error(ErrorKind::Network, format!("the connection to {peer} has closed"))
                .unsent()),
        })
    }
}
