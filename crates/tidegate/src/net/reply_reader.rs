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
const MAX_READ_SIZE: usize = 64 << 10;

/// Copying less than this costs less than the system call that would read it straight into place.
const MIN_DIRECT: usize = 16 << 10;

/// A reply is read in steps, so that the pipeline can act between them.
#[derive(Default)]
pub(super) struct ReplyReader {
    read_ahead: BytesMut,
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
    read_size: usize,
}

pub(super) enum ReadStep {
    /// A reply begins. The pipeline must [`accept`](ReplyReader::accept) it, or give the stream up.
    Prefix([u8; 4]),
    /// The gate has opened.
    Admitted,
    /// What the room made of a reply of `length` bytes.
    Complete { reply: Bytes, length: usize },
}

impl ReplyReader {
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
        matches!(self.state, State::Prefix) && self.read_ahead.is_empty()
    }

    pub(super) fn poll_step(
        &mut self,
        stream: &mut Stream,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<ReadStep>> {
        match &mut self.state {
            State::Prefix => {
                while self.read_ahead.len() < 4 {
                    self.read_ahead.reserve(READ_AHEAD);
                    ready!(poll_read(stream, &mut self.read_ahead, READ_AHEAD, cx))?;
                }
            }
            State::Gated(length, gate) => {
                self.state = State::Body(Body::new(*length, ready!(gate.as_mut().poll(cx))));
                return Poll::Ready(Ok(ReadStep::Admitted));
            }
            State::Body(body) => ready!(body.poll_fill(&mut self.read_ahead, stream, cx))?,
        }
        let State::Body(Body { room, length, .. }) = std::mem::take(&mut self.state) else {
            return Poll::Ready(Ok(ReadStep::Prefix(self.read_ahead.get_u32().to_be_bytes())));
        };
        if length > READ_AHEAD {
            // Hundreds of idle connections would otherwise each keep the buffer of a large read.
            self.read_ahead = BytesMut::from(&self.read_ahead[..]);
        }
        Poll::Ready(Ok(ReadStep::Complete { reply: room.finish(), length }))
    }
}

impl Body {
    fn new(length: usize, room: Box<dyn Room>) -> Self {
        Self { room, length, missing: length, read_size: READ_AHEAD }
    }

    fn poll_fill(
        &mut self,
        read_ahead: &mut BytesMut,
        stream: &mut Stream,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        while self.missing > 0 {
            if !read_ahead.is_empty() {
                let taken = read_ahead.len().min(self.missing);
                self.room.put(&read_ahead[..taken]);
                read_ahead.advance(taken);
                self.missing -= taken;
            } else if let Some((buffer, limit @ MIN_DIRECT..)) = self.room.opening() {
                self.missing -= ready!(poll_read(stream, buffer, limit.min(self.missing), cx))?;
                self.read_size = READ_AHEAD;
            } else {
                let limit = self.read_size.min(self.missing + READ_AHEAD);
                read_ahead.reserve(limit);
                ready!(poll_read(stream, &mut *read_ahead, limit, cx))?;
                self.read_size = MAX_READ_SIZE.min(self.read_size * 4);
            }
        }
        Poll::Ready(Ok(()))
    }
}

fn poll_read(
    stream: &mut Stream,
    into: impl BufMut,
    limit: usize,
    cx: &mut Context<'_>,
) -> Poll<io::Result<usize>> {
    match ready!(pin!(stream.read_buf(&mut into.limit(limit))).poll(cx))? {
        0 => Poll::Ready(Err(io::ErrorKind::UnexpectedEof.into())),
        read => Poll::Ready(Ok(read)),
    }
}
