//! The task that owns a socket. It writes requests without waiting for replies, which come back in the same order.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use smallvec::SmallVec;
use tidegate_wire::protocol::{Api, Frame};
use tokio::io::AsyncWrite;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::inbound::{Inbound, Step};
use super::sasl::Session;
use super::{Call, Connector, Peer, frame};
use crate::config::{Config, Stream};
use crate::error::{Error, ErrorKind, Result};
use crate::stats::ConnectionMeter;
use crate::time::{Timer, after};

/// Buffers handed to one vectored write.
const MAX_SLICES: usize = 64;

pub(super) enum Command {
    Send(Outgoing),
    Throttle(Duration),
}

pub(super) struct Outgoing {
    pub(super) api: Api,
    pub(super) frame: Frame,
    pub(super) call: Call,
    pub(super) respond: oneshot::Sender<Result<Bytes>>,
}

/// A request, from when the task takes it until it is answered.
struct Exchange {
    api: Api,
    id: i32,
    size: usize,
    unwritten: VecDeque<Bytes>,
    begun: bool,
    /// The longest that it may keep the broker from reading the next request.
    delay: Duration,
    written_at: Instant,
    call: Call,
    respond: oneshot::Sender<Result<Bytes>>,
}

/// Why the pipeline has stopped moving requests.
enum Pause {
    Unwanted,
    /// The login is due again, and nothing is on the wire.
    Login,
}

pub(super) struct Pipeline {
    stream: Stream,
    commands: mpsc::UnboundedReceiver<Command>,
    peer: Peer,
    config: Arc<Config>,
    meter: ConnectionMeter,
    session: Option<Session>,
    has_answered: bool,
    /// Not yet written whole, so the broker cannot have acted on them.
    sending: VecDeque<Exchange>,
    /// Written, and expecting no reply. They are done once the stream is flushed.
    flushing: Vec<Exchange>,
    /// Written, and waiting for their replies.
    awaiting: VecDeque<Exchange>,
    inbound: Inbound,
    last_id: i32,
    /// When the oldest request came to head the connection, or the connection fell idle.
    head_since: Instant,
    throttled_until: Option<Instant>,
    timer: Timer,
}

impl Pipeline {
    pub(super) fn new(
        stream: Stream,
        commands: mpsc::UnboundedReceiver<Command>,
        peer: Peer,
        config: Arc<Config>,
        meter: ConnectionMeter,
        session: Option<Session>,
    ) -> Self {
        Self {
            stream,
            commands,
            peer,
            config,
            meter,
            session,
            has_answered: false,
            sending: VecDeque::new(),
            flushing: Vec::new(),
            awaiting: VecDeque::new(),
            inbound: Inbound::default(),
            last_id: 0,
            head_since: Instant::now(),
            throttled_until: None,
            timer: Timer::new(),
        }
    }

    pub(super) async fn run(mut self, connector: &Connector) {
        if let Err(error) = self.serve(connector).await {
            self.meter.failed(&error);
            self.fail_all(&error);
        }
        // A request queued at the moment of closing would outlive a receiver that is just dropped, and never resolve.
        self.commands.close();
        while self.commands.recv().await.is_some() {}
    }

    async fn serve(&mut self, connector: &Connector) -> Result<()> {
        while let Pause::Login = std::future::poll_fn(|cx| self.poll(cx)).await? {
            if let Some(session) = self.session.take() {
                self.session =
                    Box::pin(session.renew(&mut self.stream, &self.peer, connector)).await?;
            }
            self.head_since = Instant::now();
        }
        Ok(())
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Pause>> {
        loop {
            let now = Instant::now();
            if self.poll_commands(now, cx).is_ready() {
                return Poll::Ready(Ok(Pause::Unwanted));
            }
            if self.throttled_until.is_none()
                && let Poll::Ready(Err(cause)) = self.poll_write(now, cx)
            {
                return Poll::Ready(Err(self.broken(cause)));
            }
            let held = self.writable(now) < self.sending.len();
            let awaited = self.awaiting.len();
            while let Poll::Ready(step) = self.inbound.poll_step(&mut self.stream, cx) {
                self.on_read(step.map_err(|cause| self.broken(cause))?)?;
            }
            if held && self.awaiting.len() < awaited {
                continue;
            }
            if held && self.is_drained() {
                return Poll::Ready(Ok(Pause::Login));
            }

            let Some(deadline) = self.deadline() else { return Poll::Pending };
            ready!(self.timer.poll_until(deadline, cx));
            if self.throttled_until.take().is_none() {
                return Poll::Ready(
                    self.head().map_or(Ok(Pause::Unwanted), |head| Err(self.timed_out(head))),
                );
            }
            self.head_since = deadline;
        }
    }

    /// How many requests of `sending` the broker would read before the session is due to be renewed.
    ///
    /// It reads one only when it has answered those before, and hangs up if the session is over by then. So nothing
    /// is written behind a long poll that may last until the renewal, or behind a reply that may wait for room.
    fn writable(&self, now: Instant) -> usize {
        let Some(session) = &self.session else { return self.sending.len() };
        let mut read_at = now;
        let in_time = self.awaiting.iter().chain(&self.sending).take_while(|exchange| {
            let in_time = exchange.begun || !session.is_due(read_at);
            read_at = after(read_at, exchange.delay);
            in_time
        });
        in_time.count().saturating_sub(self.awaiting.len())
    }

    fn is_drained(&self) -> bool {
        self.awaiting.is_empty()
            && self.flushing.is_empty()
            && self.throttled_until.is_none()
            && self.inbound.is_between_replies()
            && self.sending.front().is_some_and(|next| !next.begun)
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

    fn enqueue(&mut self, Outgoing { api, frame, call, respond }: Outgoing, now: Instant) {
        if self.head().is_none() {
            self.head_since = now;
        }
        self.last_id = self.last_id.checked_add(1).unwrap_or(1);
        let (id, size) = (self.last_id, frame.len());
        let unwritten =
            frame.into_chunks(id).into_iter().filter(|chunk| !chunk.is_empty()).collect();
        self.sending.push_back(Exchange {
            api,
            id,
            size,
            unwritten,
            begun: false,
            delay: if call.gate.is_some() { Duration::MAX } else { call.parked },
            written_at: now,
            call,
            respond,
        });
    }

    fn poll_write(&mut self, now: Instant, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while let writable @ 1.. = self.writable(now) {
            let exchanges = self.sending.iter().take(writable);
            let chunks = exchanges.flat_map(|exchange| &exchange.unwritten).take(MAX_SLICES);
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
        for exchange in self.flushing.drain(..) {
            let _ = exchange.respond.send(Ok(Bytes::new()));
        }
        Poll::Ready(Ok(()))
    }

    fn on_written(&mut self, mut written: usize, now: Instant) {
        while let Some(mut exchange) = self.sending.pop_front() {
            exchange.begun |= written > 0;
            while let Some(chunk) = exchange.unwritten.pop_front_if(|chunk| chunk.len() <= written)
            {
                written -= chunk.len();
            }
            if let Some(chunk) = exchange.unwritten.front_mut() {
                chunk.advance(written);
                return self.sending.push_front(exchange);
            }
            self.meter.sent(exchange.api.name, exchange.size, !exchange.call.unanswered, now);
            exchange.written_at = now;
            if !exchange.call.unanswered {
                self.awaiting.push_back(exchange);
                continue;
            }
            self.flushing.push(exchange);
            if self.awaiting.is_empty() {
                self.head_since = now;
            }
        }
    }

    fn on_read(&mut self, step: Step) -> Result<()> {
        let Some(head) = self.awaiting.front_mut() else { return self.on_unsolicited(step) };
        match step {
            Step::Prefix(prefix) => {
                let length = frame::reply_length(prefix, self.config.max_reply_bytes, &self.peer)?;
                self.inbound.accept(length, head.call.gate.take());
            }
            Step::Admitted => self.head_since = Instant::now(),
            Step::Complete { reply, length } => {
                frame::check_correlation(&reply, head.id, &self.peer)?;
                (self.head_since, self.has_answered) = (Instant::now(), true);
                if let Some(head) = self.awaiting.pop_front() {
                    self.meter.answered(
                        head.api.name,
                        Some(length + 4),
                        head.written_at,
                        self.head_since,
                    );
                    let _ = head.respond.send(Ok(reply));
                }
            }
        }
        Ok(())
    }

    /// Some brokers answer a Produce that asked for no answer. Such a reply is read and dropped.
    fn on_unsolicited(&mut self, step: Step) -> Result<()> {
        if let Step::Prefix(prefix) = step {
            self.inbound.accept(
                frame::reply_length(prefix, self.config.max_reply_bytes, &self.peer)?,
                None,
            );
        }
        Ok(())
    }

    fn head(&self) -> Option<&Exchange> {
        self.awaiting.front().or(self.flushing.first()).or(self.sending.front())
    }

    /// There is none while a reply waits for room: that ends when the application reads, or drops its reader.
    fn deadline(&self) -> Option<Instant> {
        let patience = self.head().map_or(self.config.idle_timeout, |head| self.timeout(head));
        self.throttled_until
            .or((!self.inbound.is_gated()).then(|| after(self.head_since, patience)))
    }

    fn timeout(&self, exchange: &Exchange) -> Duration {
        exchange
            .call
            .timeout
            .unwrap_or(self.config.request_timeout)
            .saturating_add(exchange.call.parked)
    }

    /// A port that needs a login lists its versions to anyone, and hangs up on whatever comes next.
    fn broken(&self, cause: io::Error) -> Error {
        let error = frame::broken(cause, &self.peer);
        if self.has_answered || self.awaiting.is_empty() || self.config.sasl.is_some() {
            return error;
        }
        error.context("no answer after the handshake (the broker may be restarting, or the port may need a SASL login)")
    }

    fn timed_out(&self, head: &Exchange) -> Error {
        let message = format!(
            "{} did not answer {} within {:?}",
            self.peer,
            head.api.name,
            self.timeout(head)
        );
        self.peer.error(ErrorKind::Timeout, message)
    }

    /// Only the oldest request can be to blame, so the others may always be tried again.
    fn fail_all(&mut self, error: &Error) {
        // Closed first, so that a caller who learns of the failure finds the connection closed.
        self.commands.close();
        let now = Instant::now();
        let bystander = error.clone().retriable(true);
        for (place, exchange) in self.awaiting.drain(..).enumerate() {
            self.meter.answered(exchange.api.name, None, exchange.written_at, now);
            let _ = exchange.respond.send(Err(if place == 0 { error } else { &bystander }.clone()));
        }
        for exchange in self.flushing.drain(..) {
            let _ = exchange.respond.send(Err(bystander.clone()));
        }
        for exchange in self.sending.drain(..) {
            let _ = exchange.respond.send(Err(bystander.clone().unsent()));
        }
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        if self.head().is_some() {
            self.fail_all(&frame::broken(io::ErrorKind::ConnectionAborted.into(), &self.peer));
        }
    }
}
