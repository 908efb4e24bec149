//! Reading replies off a stream.

use std::io;
use std::pin::pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use futures_util::future::BoxFuture;
use tokio::io::AsyncReadExt;

use super::call::{Gate, Room};
use crate::config::Stream;

/// How far a read may run past the end of a reply or a length prefix: enough that a small reply takes one system call.
const READ_AHEAD: usize = 2048;

/// The most that is read at once to be copied on. It stays in the cache.
const MAX_STRIDE: usize = 64 << 10;

/// Copying less than this costs less than the system call that would read it straight into place.
const MIN_DIRECT: usize = 16 << 10;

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
    Body(Body),
}

struct Body {
    room: Box<dyn Room>,
    length: usize,
    missing: usize,
    /// How much to read next. It starts small, since the room may soon have an opening.
    stride: usize,
}

pub(super) enum Step {
    /// A reply begins. The reader must [`accept`](Inbound::accept) it, or give the stream up.
    Prefix([u8; 4]),
    /// The gate has opened.
    Admitted,
    /// What the room made of a reply of `length` bytes.
    Complete { reply: Bytes, length: usize },
}

impl Inbound {
    pub(super) fn accept(&mut self, length: usize, gate: Option<Gate>) {
        self.state = match gate {
            Some(gate) => State::Gated(length, gate(length)),
            None => State::Body(Body::new(length, Box::new(Vec::new()))),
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
            }
            State::Gated(length, gate) => {
                self.state = State::Body(Body::new(*length, ready!(gate.as_mut().poll(cx))));
                return Poll::Ready(Ok(Step::Admitted));
            }
            State::Body(body) => ready!(body.poll_fill(&mut self.ahead, stream, cx))?,
        }
        let State::Body(Body { room, length, .. }) = std::mem::take(&mut self.state) else {
            return Poll::Ready(Ok(Step::Prefix(self.ahead.get_u32().to_be_bytes())));
        };
        if length > READ_AHEAD {
            // Hundreds of idle connections would otherwise each keep a long stride's memory.
            self.ahead = BytesMut::from(&self.ahead[..]);
        }
        Poll::Ready(Ok(Step::Complete { reply: room.finish(), length }))
    }
}

impl Body {
    fn new(length: usize, room: Box<dyn Room>) -> Self {
        Self { room, length, missing: length, stride: READ_AHEAD }
    }

    fn poll_fill(
        &mut self,
        ahead: &mut BytesMut,
        stream: &mut Stream,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        while self.missing > 0 {
            if !ahead.is_empty() {
                let taken = ahead.len().min(self.missing);
                self.room.put(&ahead[..taken]);
                ahead.advance(taken);
                self.missing -= taken;
            } else if let Some((buffer, most @ MIN_DIRECT..)) = self.room.opening() {
                self.missing -= ready!(poll_read(stream, buffer, most.min(self.missing), cx))?;
                self.stride = READ_AHEAD;
            } else {
                let most = self.stride.min(self.missing + READ_AHEAD);
                ahead.reserve(most);
                ready!(poll_read(stream, &mut *ahead, most, cx))?;
                self.stride = MAX_STRIDE.min(self.stride * 4);
            }
        }
        Poll::Ready(Ok(()))
    }
}

fn poll_read(
    stream: &mut Stream,
    into: impl BufMut,
    most: usize,
    cx: &mut Context<'_>,
) -> Poll<io::Result<usize>> {
    match ready!(pin!(stream.read_buf(&mut into.limit(most))).poll(cx))? {
        0 => Poll::Ready(Err(io::ErrorKind::UnexpectedEof.into())),
        read => Poll::Ready(Ok(read)),
    }
}
