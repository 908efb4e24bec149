//! Reading replies off a stream.

use std::io;
use std::pin::pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures_util::future::BoxFuture;
use tokio::io::AsyncReadExt;

use super::call::{Gate, Room};
use crate::config::Stream;

/// How far a read may run past a length prefix: enough that a small reply takes one system call.
const READ_AHEAD: usize = 2048;

/// The least that a reply's buffer grows by. It grows as bytes arrive, not by what the prefix claims.
const GROWTH: usize = 16 << 10;

/// A reply is read in steps, and its reader decides between them.
#[derive(Default)]
pub(super) struct Inbound {
    ahead: BytesMut,
    state: State,
}

#[derive(Default)]
enum State {
    #[default]
    Prefix,
    Gated(usize, BoxFuture<'static, Box<dyn Room>>),
    Body(usize, Box<dyn Room>),
}

pub(super) enum Step {
    /// A reply begins. The reader must [`accept`](Inbound::accept) it, or give the stream up.
    Prefix([u8; 4]),
    /// The gate has opened.
    Admitted,
    Complete(Bytes),
}

impl Inbound {
    pub(super) fn accept(&mut self, length: usize, gate: Option<Gate>) {
        self.state = match gate {
            Some(gate) => State::Gated(length, gate(length)),
            None => State::Body(length, Box::new(BytesMut::new())),
        };
    }

    pub(super) fn is_gated(&self) -> bool {
        matches!(self.state, State::Gated(..))
    }

    /// Whether no part of a reply has been read.
    pub(super) fn is_between_replies(&self) -> bool {
        matches!(self.state, State::Prefix) && self.ahead.is_empty()
    }

    pub(super) fn poll_step(
        &mut self,
        stream: &mut Stream,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<Step>> {
        match &mut self.state {
            State::Prefix => {
                while self.ahead.len() < 4 {
                    self.ahead.reserve(READ_AHEAD);
                    ready!(poll_read(stream, &mut self.ahead, READ_AHEAD, cx))?;
                }
                Poll::Ready(Ok(Step::Prefix(self.ahead.get_u32().to_be_bytes())))
            }
            State::Gated(length, gate) => {
                self.state = State::Body(*length, ready!(gate.as_mut().poll(cx)));
                Poll::Ready(Ok(Step::Admitted))
            }
            State::Body(length, room) => {
                ready!(poll_fill(room.buffer(), *length, &mut self.ahead, stream, cx))?;
                let reply = room.finish();
                self.state = State::Prefix;
                Poll::Ready(Ok(Step::Complete(reply)))
            }
        }
    }
}

fn poll_fill(
    body: &mut BytesMut,
    length: usize,
    ahead: &mut BytesMut,
    stream: &mut Stream,
    cx: &mut Context<'_>,
) -> Poll<io::Result<()>> {
    body.put((&mut *ahead).take(length.saturating_sub(body.len())));
    while body.len() < length {
        let missing = length - body.len();
        if body.len() == body.capacity() {
            body.reserve(missing.min(GROWTH.max(body.len())));
        }
        ready!(poll_read(stream, body, missing, cx))?;
    }
    Poll::Ready(Ok(()))
}

fn poll_read(
    stream: &mut Stream,
    into: &mut BytesMut,
    most: usize,
    cx: &mut Context<'_>,
) -> Poll<io::Result<()>> {
    match ready!(pin!(stream.read_buf(&mut into.limit(most))).poll(cx))? {
        0 => Poll::Ready(Err(io::ErrorKind::UnexpectedEof.into())),
        _ => Poll::Ready(Ok(())),
    }
}
