//! One connection: frames travel in, are served strictly one at a time, and replies travel out.
//!
//! The three run side by side so that latency delays each frame without stopping the next.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, Bytes};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{Instant, sleep};

use super::request::StopReason;
use super::{Link, Socket};
use crate::state::{NetworkConditions, Shared};

/// Kafka's default `socket.request.max.bytes`.
const MAX_REQUEST_BYTES: usize = 100 << 20;
/// The bytes of unanswered requests on a connection with latency. This bounds both queues.
const MAX_IN_FLIGHT_BYTES: usize = 64 << 20;
/// The least that a request takes of the window.
const MIN_PERMITS: usize = 4096;

pub(super) struct ConnectionTask {
    pub shared: Arc<Shared>,
    pub broker: i32,
    pub id: u64,
    pub network: watch::Sender<NetworkConditions>,
    pub link: Arc<Link>,
}

/// A request or reply on its way.
struct Frame {
    bytes: Bytes,
    sent: Instant,
    in_flight: InFlight,
}

/// Held from a request's first byte to its reply's last.
struct InFlight {
    /// The connection's unanswered requests when this one was read, itself included.
    count: usize,
    _permit: OwnedSemaphorePermit,
}

impl ConnectionTask {
    pub(super) async fn serve(self, socket: Socket) {
        let (input, output) = tokio::io::split(socket);
        let (to_broker, requests) = unbounded_channel();
        let (to_client, replies) = unbounded_channel();
        let receiving = async {
            // However the input ends, the requests that did arrive are still served.
            let _ = self.receive(input, to_broker).await;
            self.shared.change(|state| {
                state.connections.entry(self.id).and_modify(|connection| connection.open = false);
            });
            std::future::pending().await
        };
        let serving = async {
            tokio::join!(biased; self.process(requests, to_client), self.send(output, replies))
        };
        tokio::select! {
            biased;
            () = receiving => {}
            _ = serving => {}
        }
        self.shared.change(|state| {
            state.connections.remove(&self.id);
            state.close_disconnected_share_sessions();
        });
    }

    async fn receive(
        &self,
        input: impl AsyncRead + Unpin,
        requests: UnboundedSender<Frame>,
    ) -> io::Result<()> {
        let mut input = BufReader::new(input);
        let window = Arc::new(Semaphore::new(MAX_IN_FLIGHT_BYTES));
        while !input.fill_buf().await?.is_empty() {
            self.wait_until_resumed().await;
            let len = input.read_u32().await? as usize;
            if len > MAX_REQUEST_BYTES {
                break;
            }
            // Without latency a request takes the whole window, so the next stays in the socket.
            let direct = self.network.borrow().round_trip.is_zero();
            let permits = if direct {
                MAX_IN_FLIGHT_BYTES
            } else {
                len.clamp(MIN_PERMITS, MAX_IN_FLIGHT_BYTES)
            };
            let Ok(permit) = window.clone().acquire_many_owned(permits as u32).await else { break };
            // Every permit holds a reference to the window, as does this function.
            let in_flight = InFlight { count: Arc::strong_count(&window) - 1, _permit: permit };
            let mut body = Vec::with_capacity(len).limit(len);
            while body.has_remaining_mut() {
                let read = input.read_buf(&mut body).await?;
                if read == 0 {
                    return Ok(());
                }
                self.link.inbound.carry(read).await;
            }
            let frame = Frame { bytes: body.into_inner().into(), sent: Instant::now(), in_flight };
            if requests.send(frame).is_err() {
                break;
            }
        }
        Ok(())
    }

    async fn process(
        &self,
        mut requests: UnboundedReceiver<Frame>,
        replies: UnboundedSender<Frame>,
    ) {
        while let Some(Frame { bytes, sent, in_flight }) = requests.recv().await {
            self.wait_for_latency(sent).await;
            self.wait_until_resumed().await;
            match self.handle_request(bytes, in_flight.count).await {
                Ok((reply, throttle)) => {
                    if let Some(bytes) = reply {
                        // The broker may have been paused while the request was parked.
                        self.wait_until_resumed().await;
                        // A client that has gone does not stop its other requests taking effect.
                        let _ = replies.send(Frame { bytes, sent: Instant::now(), in_flight });
                    }
                    wait(throttle).await;
                }
                Err(StopReason::Close) => return,
                Err(StopReason::LoseReply) => {
                    drop(in_flight);
                    while requests.recv().await.is_some() {}
                }
            }
        }
    }

    async fn send(
        &self,
        mut output: impl AsyncWrite + Unpin,
        mut replies: UnboundedReceiver<Frame>,
    ) {
        while let Some(frame) = replies.recv().await {
            self.wait_for_latency(frame.sent).await;
            for piece in frame.bytes.chunks(self.link.outbound.piece_bytes()) {
                self.link.outbound.carry(piece.len()).await;
                if output.write_all(piece).await.is_err() {
                    return;
                }
            }
        }
    }

    async fn wait_for_latency(&self, sent: Instant) {
        let one_way = self.network.borrow().round_trip / 2;
        wait(one_way.saturating_sub(sent.elapsed())).await;
    }

    async fn wait_until_resumed(&self) {
        // The channel cannot close while `self` holds a sender.
        let _ = self.network.subscribe().wait_for(|network| !network.paused).await;
    }
}

/// Unlike `sleep`, does not round no time up to the timer's next tick.
async fn wait(duration: Duration) {
    if !duration.is_zero() {
        sleep(duration).await;
    }
}
