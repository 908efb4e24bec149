//! One connection through the proxy.
//!
//! Each direction is a delay line: one half reads frames and stamps them with when they are due,
//! and the other writes them when they are. So latency costs neither pipelining nor throughput.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::Instant;

use super::api::{Api, expects_reply};
use super::counts::{BrokerCounter, InFlightGuard};
use super::fault::{Action, Effect, Injected};
use super::{Shared, Stream, front};

/// The most bytes that one direction holds, which is also the largest frame.
const WINDOW: usize = 128 << 20;

/// A frame's length prefix and the next two bytes, which in a request are its API key.
type Head = [u8; 6];

pub(super) struct Relay {
    pub(super) shared: Arc<Shared>,
    pub(super) counter: BrokerCounter,
    /// Whether replies must name the proxy's listeners in place of brokers.
    pub(super) fronted: bool,
}

/// A request whose reply has yet to come. Brokers answer in order.
struct PendingReply {
    in_flight: InFlightGuard,
    faults: Vec<(Effect, Injected)>,
}

/// A frame on its way.
struct QueuedFrame {
    frame: Vec<u8>,
    arrived: Instant,
    latency: Duration,
    faults: Vec<(Effect, Injected)>,
    in_flight: Option<InFlightGuard>,
    _window_share: OwnedSemaphorePermit,
}

/// A fault ends the connection at once, with whatever is on its way.
struct Cut;

impl Relay {
    pub(super) async fn run(self, client: impl Stream, broker: impl Stream) {
        let (from_client, to_client) = tokio::io::split(client);
        let (from_broker, to_broker) = tokio::io::split(broker);
        // Each direction's window bounds its channel. A broker's socket bounds the pending replies.
        let (requests, due_requests) = mpsc::unbounded_channel();
        let (replies, due_replies) = mpsc::unbounded_channel();
        let (pending, answered) = mpsc::unbounded_channel();
        // When one side hangs up, what it had sent is still delivered.
        let _: Result<_, Cut> = tokio::try_join!(
            until_closed(self.read_requests(from_client, requests, pending)),
            until_closed(self.read_replies(from_broker, replies, answered)),
            deliver(due_requests, to_broker),
            deliver(due_replies, to_client),
        );
    }

    async fn read_requests(
        &self,
        mut client: impl AsyncRead + Unpin,
        queue: mpsc::UnboundedSender<QueuedFrame>,
        pending: mpsc::UnboundedSender<PendingReply>,
    ) -> io::Result<()> {
        let window = Arc::new(Semaphore::new(WINDOW));
        loop {
            let head = read_head(&mut client).await?;
            let api = Api(i16::from_be_bytes([head[4], head[5]]));
            let (mut on_request, mut on_reply, mut garbled) = (Vec::new(), Vec::new(), None);
            for fault in self.shared.faults_for(&self.counter.broker, Some(api)) {
                match fault.action {
                    Action::Request(effect) => on_request.push((effect, fault)),
                    Action::Reply(effect) => on_reply.push((effect, fault)),
                    Action::StopReading => fault.released().await,
                    Action::Garble(text) => garbled = Some(text),
                    Action::Refuse => {}
                }
            }
            let mut queued = self.read_rest(&mut client, head, &window).await?;
            if let Some(text) = garbled {
                garble(&mut queued.frame, text);
            }
            self.counter.count_request(api, queued.frame.len());
            if expects_reply(api, &queued.frame) {
                let _ = pending.send(PendingReply {
                    in_flight: self.counter.start_request(api),
                    faults: on_reply,
                });
            }
            queue
                .send(QueuedFrame { faults: on_request, ..queued })
                .or(Err(io::ErrorKind::BrokenPipe))?;
        }
    }

    async fn read_replies(
        &self,
        mut broker: impl AsyncRead + Unpin,
        queue: mpsc::UnboundedSender<QueuedFrame>,
        mut pending: mpsc::UnboundedReceiver<PendingReply>,
    ) -> io::Result<()> {
        let window = Arc::new(Semaphore::new(WINDOW));
        loop {
            let head = read_head(&mut broker).await?;
            let mut queued = self.read_rest(&mut broker, head, &window).await?;
            self.counter.update(|counts| counts.reply_bytes += queued.frame.len() as u64);
            // librdkafka's mock cluster answers even a Produce with acks=0.
            if let Ok(PendingReply { in_flight, faults }) = pending.try_recv() {
                if self.fronted {
                    front::rewrite_addresses(&self.shared, in_flight.api, &mut queued.frame)?;
                }
                queued.in_flight = Some(in_flight);
                queued.faults = faults;
            }
            // With the client gone, reading on lets the broker get to the requests still held.
            let _ = queue.send(queued);
        }
    }

    async fn read_rest(
        &self,
        from: &mut (impl AsyncRead + Unpin),
        head: Head,
        window: &Arc<Semaphore>,
    ) -> io::Result<QueuedFrame> {
        let length = u32::from_be_bytes([head[0], head[1], head[2], head[3]]);
        if !(2..=WINDOW).contains(&(length as usize)) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let window_share =
            Arc::clone(window).acquire_many_owned(length).await.map_err(io::Error::other)?;
        let mut frame = vec![0; 4 + length as usize];
        frame[..head.len()].copy_from_slice(&head);
        from.read_exact(&mut frame[head.len()..]).await?;
        let (arrived, latency) = (Instant::now(), *self.shared.round_trip.lock() / 2);
        Ok(QueuedFrame {
            frame,
            arrived,
            latency,
            faults: Vec::new(),
            in_flight: None,
            _window_share: window_share,
        })
    }
}

fn garble(frame: &mut [u8], text: &str) {
    for at in 0..frame.len() {
        if frame[at..].starts_with(text.as_bytes()) {
            frame[at] ^= 1;
        }
    }
}

async fn read_head(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Head> {
    let mut head = Head::default();
    from.read_exact(&mut head).await?;
    Ok(head)
}

async fn until_closed(reading: impl Future<Output = io::Result<()>>) -> Result<(), Cut> {
    let _closed = reading.await;
    Ok(())
}

async fn deliver(
    mut queue: mpsc::UnboundedReceiver<QueuedFrame>,
    mut to: impl AsyncWrite + Unpin,
) -> Result<(), Cut> {
    while let Some(mut queued) = queue.recv().await {
        queued.wait_until_due().await?;
        // Before the write, or the client's next request could be counted beside this one.
        queued.in_flight = None;
        if to.write_all(&queued.frame).await.and(to.flush().await).is_err() {
            break;
        }
    }
    let _ = to.shutdown().await;
    Ok(())
}

impl QueuedFrame {
    async fn wait_until_due(&self) -> Result<(), Cut> {
        let delay = self.faults.iter().fold(self.latency, |sum, (effect, _)| match effect {
            Effect::Delay(delay) => sum.saturating_add(*delay),
            Effect::Hold | Effect::Cut => sum,
        });
        let left = delay.saturating_sub(self.arrived.elapsed());
        if !left.is_zero() {
            tokio::time::sleep(left).await;
        }
        for (effect, fault) in &self.faults {
            match effect {
                Effect::Hold => fault.released().await,
                Effect::Cut => return Err(Cut),
                Effect::Delay(_) => {}
            }
        }
        Ok(())
    }
}
