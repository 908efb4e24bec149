//! The task that owns a socket. It writes requests without waiting for replies, which come back in the same order.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use smallvec::SmallVec;
use tidegate_wire::protocol::{Api, Frame};
use tokio::io::AsyncWrite;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::reply_reader::{ReadStep, ReplyReader};
use super::request_log::RequestHeader;
use super::sasl::SaslSession;
use super::{Call, Connector, Peer, frame};
use crate::config::{Config, Stream};
use crate::error::{Error, ErrorKind, Result};
use crate::log;
use crate::runtime::catch_panic;
use crate::stats::ConnectionMeter;
use crate::time::{Timer, after};

/// Buffers handed to one vectored write.
const MAX_SLICES: usize = 64;

pub(super) enum Command {
    Send(OutgoingRequest),
    Throttle(Duration),
}

pub(super) struct OutgoingRequest {
    pub(super) api: Api,
    pub(super) version: i16,
    pub(super) frame: Frame,
    pub(super) call: Call,
    pub(super) respond: oneshot::Sender<Result<Bytes>>,
}

/// A request, from when the task takes it until it is answered.
struct InFlightRequest {
    header: RequestHeader,
    size: usize,
    unwritten: VecDeque<Bytes>,
    /// Whether any of it has been written.
    is_started: bool,
    /// The longest that it may keep the broker from reading the next request.
    max_blocking: Duration,
    written_at: Instant,
    call: Call,
    respond: oneshot::Sender<Result<Bytes>>,
}

/// Why the pipeline has stopped moving requests.
enum Interruption {
    /// Every handle is gone.
    Unused,
    /// The idle timeout has passed.
    Idle,
    /// Reauthentication is due, and nothing is on the wire.
    Reauthenticate,
}

pub(super) struct Pipeline {
    stream: Stream,
    commands: mpsc::UnboundedReceiver<Command>,
    peer: Peer,
    config: Arc<Config>,
    meter: ConnectionMeter,
    session: Option<SaslSession>,
    /// Shared by all of the client's connections.
    has_been_served: Arc<AtomicBool>,
    /// Not yet written whole, so the broker cannot have acted on them.
    sending: VecDeque<InFlightRequest>,
    /// Written, and expecting no reply. They are done once the stream is flushed.
    flushing: Vec<InFlightRequest>,
    /// Written, and waiting for their replies.
    awaiting: VecDeque<InFlightRequest>,
    reader: ReplyReader,
    last_correlation_id: i32,
    /// When the oldest request became the oldest, or the connection became idle.
    head_since: Instant,
    throttled_until: Option<Instant>,
    timer: Timer,
}

impl Pipeline {
    pub(super) fn new(
        stream: Stream,
        commands: mpsc::UnboundedReceiver<Command>,
        peer: Peer,
        connector: &Connector,
        meter: ConnectionMeter,
        session: Option<SaslSession>,
    ) -> Self {
        Self {
            stream,
            commands,
            peer,
            config: Arc::clone(&connector.config),
            meter,
            session,
            has_been_served: Arc::clone(&connector.has_been_served),
            sending: VecDeque::new(),
            flushing: Vec::new(),
            awaiting: VecDeque::new(),
            reader: ReplyReader::default(),
            last_correlation_id: 0,
            head_since: Instant::now(),
            throttled_until: None,
            timer: Timer::new(),
        }
    }

    pub(super) async fn run(mut self, connector: &Connector) {
        // The stream may be a dialer's. Another may work, as after any other break.
        let outcome = catch_panic("the connection's I/O", self.serve(connector)).await;
        let outcome = outcome.unwrap_or_else(|panic| {
            let message = format!("the connection to {} broke", self.peer);
            Err(self.peer.error(ErrorKind::Network, message).caused_by(panic))
        });
        if let Err(error) = outcome {
            self.meter.failed(&error);
            self.fail_all(&error);
        }
        // A request queued at the moment of closing would outlive a receiver that is just dropped, and never resolve.
        self.commands.close();
        while self.commands.recv().await.is_some() {}
    }

    async fn serve(&mut self, connector: &Connector) -> Result<()> {
        let reason = loop {
            match std::future::poll_fn(|cx| self.poll(cx)).await? {
                Interruption::Unused => break "no longer needed",
                Interruption::Idle => break "idle",
                Interruption::Reauthenticate => self.reauthenticate(connector).await?,
            }
        };
        tracing::debug!(target: log::CONNECTION, broker = self.peer.id, reason, "connection closed");
        Ok(())
    }

    async fn reauthenticate(&mut self, connector: &Connector) -> Result<()> {
        if let Some(session) = self.session.take() {
            self.session = Box::pin(session.renew(&mut self.stream, &self.peer, connector)).await?;
        }
        self.head_since = Instant::now();
        Ok(())
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Interruption>> {
        loop {
            let now = Instant::now();
            if self.poll_commands(now, cx).is_ready() {
                return Poll::Ready(Ok(Interruption::Unused));
            }
            if self.throttled_until.is_none()
                && let Poll::Ready(Err(cause)) = self.poll_write(now, cx)
            {
                return Poll::Ready(Err(self.io_error(cause)));
            }
            let is_held_back = self.writable_count(now) < self.sending.len();
            let awaiting_before = self.awaiting.len();
            while let Poll::Ready(step) = self.reader.poll_step(&mut self.stream, cx) {
                self.on_read(step.map_err(|cause| self.io_error(cause))?)?;
            }
            if is_held_back && self.awaiting.len() < awaiting_before {
                continue;
            }
            if is_held_back && self.is_drained() {
                return Poll::Ready(Ok(Interruption::Reauthenticate));
            }

            let Some(deadline) = self.deadline() else { return Poll::Pending };
            ready!(self.timer.poll_until(deadline, cx));
            if self.throttled_until.take().is_none() {
                return Poll::Ready(
                    self.head()
                        .map_or(Ok(Interruption::Idle), |head| Err(self.timeout_error(head))),
                );
            }
            self.head_since = deadline;
        }
    }

    /// How many requests of `sending` the broker would read before the session is due to be renewed.
    ///
    /// It reads one only when it has answered those before, and hangs up if the session is over by then. So nothing
    /// is written behind a long poll that may last until the renewal, or behind a reply that may wait for room.
    fn writable_count(&self, now: Instant) -> usize {
        let Some(session) = &self.session else { return self.sending.len() };
        let mut read_at = now;
        let in_time = self.awaiting.iter().chain(&self.sending).take_while(|request| {
            let in_time = request.is_started || !session.is_due(read_at);
            read_at = after(read_at, request.max_blocking);
            in_time
        });
        in_time.count().saturating_sub(self.awaiting.len())
    }

    fn is_drained(&self) -> bool {
        self.awaiting.is_empty()
            && self.flushing.is_empty()
            && self.throttled_until.is_none()
            && self.reader.is_between_replies()
            && self.sending.front().is_some_and(|next| !next.is_started)
            && self.session.as_ref().is_some_and(|session| session.is_due(Instant::now()))
    }

    /// Ready when every handle is gone.
    fn poll_commands(&mut self, now: Instant, cx: &mut Context<'_>) -> Poll<()> {
        while let Some(command) = ready!(self.commands.poll_recv(cx)) {
            match command {
                Command::Send(outgoing) => self.enqueue(outgoing, now),
                Command::Throttle(duration) => {
                    self.meter.throttled(duration);
                    self.throttled_until = self.throttled_until.max(Some(after(now, duration)));
                }
            }
        }
        Poll::Ready(())
    }

    fn enqueue(
        &mut self,
        OutgoingRequest { api, version, frame, call, respond }: OutgoingRequest,
        now: Instant,
    ) {
        if self.head().is_none() {
            self.head_since = now;
        }
        self.last_correlation_id = self.last_correlation_id.checked_add(1).unwrap_or(1);
        let correlation_id = self.last_correlation_id;
        let size = frame.len();
        let unwritten = frame
            .into_chunks(correlation_id)
            .into_iter()
            .filter(|chunk| !chunk.is_empty())
            .collect();
        self.sending.push_back(InFlightRequest {
            header: RequestHeader { api: api.name, version, correlation_id },
            size,
            unwritten,
            is_started: false,
            max_blocking: if call.gate.is_some() { Duration::MAX } else { call.parked },
            written_at: now,
            call,
            respond,
        });
    }

    fn poll_write(&mut self, now: Instant, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while let writable_count @ 1.. = self.writable_count(now) {
            let requests = self.sending.iter().take(writable_count);
            let chunks = requests.flat_map(|request| &request.unwritten).take(MAX_SLICES);
            let slices: SmallVec<[_; MAX_SLICES]> =
                chunks.map(|chunk| IoSlice::new(chunk)).collect();
            let written = ready!(Pin::new(&mut self.stream).poll_write_vectored(cx, &slices))?;
            drop(slices);
            if written == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
            self.on_written(written, now);
        }
        ready!(Pin::new(&mut self.stream).poll_flush(cx))?;
        for request in self.flushing.drain(..) {
            let _ = request.respond.send(Ok(Bytes::new()));
        }
        Poll::Ready(Ok(()))
    }

    fn on_written(&mut self, mut written: usize, now: Instant) {
        while let Some(mut request) = self.sending.pop_front() {
            request.is_started |= written > 0;
            while let Some(chunk) = request.unwritten.pop_front_if(|chunk| chunk.len() <= written) {
                written -= chunk.len();
            }
            if let Some(chunk) = request.unwritten.front_mut() {
                chunk.advance(written);
                self.sending.push_front(request);
                return;
            }
            self.meter.sent(request.header.api, request.size, !request.call.unanswered, now);
            request.header.log_sent(&self.peer);
            request.written_at = now;
            if !request.call.unanswered {
                self.awaiting.push_back(request);
                continue;
            }
            self.flushing.push(request);
            if self.awaiting.is_empty() {
                self.head_since = now;
            }
        }
    }

    fn on_read(&mut self, step: ReadStep) -> Result<()> {
        let Some(head) = self.awaiting.front_mut() else { return self.on_unsolicited(step) };
        match step {
            ReadStep::Prefix(prefix) => {
                let length = frame::reply_length(prefix, self.config.max_reply_bytes, &self.peer)?;
                self.reader.accept(length, head.call.gate.take());
            }
            ReadStep::Admitted => self.head_since = Instant::now(),
            ReadStep::Complete { reply, length } => {
                frame::check_correlation(&reply, head.header.correlation_id, &self.peer)?;
                self.head_since = Instant::now();
                self.has_been_served.store(true, Ordering::Relaxed);
                if let Some(head) = self.awaiting.pop_front() {
                    self.meter.answered(
                        head.header.api,
                        Some(length + 4),
                        head.written_at,
                        self.head_since,
                    );
                    head.header.log_reply(&self.peer, self.head_since - head.written_at);
                    let _ = head.respond.send(Ok(reply));
                }
            }
        }
        Ok(())
    }

    /// Some brokers answer a Produce that asked for no answer. Such a reply is read and dropped.
    fn on_unsolicited(&mut self, step: ReadStep) -> Result<()> {
        if let ReadStep::Prefix(prefix) = step {
            self.reader.accept(
                frame::reply_length(prefix, self.config.max_reply_bytes, &self.peer)?,
                None,
            );
        }
        Ok(())
    }

    fn head(&self) -> Option<&InFlightRequest> {
        self.awaiting.front().or(self.flushing.first()).or(self.sending.front())
    }

    /// There is none while a reply waits for room: that ends when the application reads, or drops its reader.
    fn deadline(&self) -> Option<Instant> {
        let timeout = self.head().map_or(self.config.idle_timeout, |head| self.timeout_of(head));
        if self.throttled_until.is_some() {
            return self.throttled_until;
        }
        (!self.reader.is_gated()).then(|| after(self.head_since, timeout))
    }

    fn timeout_of(&self, request: &InFlightRequest) -> Duration {
        request
            .call
            .timeout
            .unwrap_or(self.config.request_timeout)
            .saturating_add(request.call.parked)
    }

    /// A port that needs a login lists its versions to anyone, and hangs up on whatever comes next.
    fn io_error(&self, cause: io::Error) -> Error {
        let error = frame::io_error(cause, &self.peer);
        let Some(InFlightRequest { header, .. }) = self.awaiting.front() else { return error };
        let hint = if self.config.sasl.is_some() || self.has_been_served.load(Ordering::Relaxed) {
            ""
        } else {
            " (the broker may be restarting, or the port may need a SASL login)"
        };
        error.context(format!("no reply to {} v{}{hint}", header.api, header.version))
    }

    fn timeout_error(&self, head: &InFlightRequest) -> Error {
        let message = format!(
            "{} did not answer {} within {:?}",
            self.peer,
            head.header.api,
            self.timeout_of(head)
        );
        self.peer.error(ErrorKind::Timeout, message)
    }

    /// Only the oldest request can have caused the error, so the others may always be tried again.
    fn fail_all(&mut self, error: &Error) {
        // Closed first, so that a caller who learns of the failure finds the connection closed.
        self.commands.close();
        let now = Instant::now();
        let retriable = error.clone().retriable(true);
        for (index, request) in self.awaiting.drain(..).enumerate() {
            self.meter.answered(request.header.api, None, request.written_at, now);
            let error = if index == 0 { error } else { &retriable };
            request.header.log_failure(&self.peer, Some(now - request.written_at), error);
            let _ = request.respond.send(Err(error.clone()));
        }
        for request in self.flushing.drain(..) {
            request.header.log_failure(&self.peer, Some(now - request.written_at), &retriable);
            let _ = request.respond.send(Err(retriable.clone()));
        }
        for request in self.sending.drain(..) {
            request.header.log_failure(&self.peer, None, &retriable);
            let _ = request.respond.send(Err(retriable.clone().unsent()));
        }
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        if self.head().is_some() {
            self.fail_all(&frame::io_error(io::ErrorKind::ConnectionAborted.into(), &self.peer));
        }
    }
}
