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
use super::counts::{Flight, Meter};
use super::fault::{Action, Harm, Injected};
use super::{Shared, Stream, front};

/// The most bytes that one direction holds, which is also the largest frame.
const WINDOW: usize = 128 << 20;

/// A frame's length prefix and the next two bytes, which in a request are its API key.
type Head = [u8; 6];

pub(super) struct Relay {
    pub(super) shared: Arc<Shared>,
    pub(super) meter: Meter,
    /// Whether replies must name the proxy's listeners in place of brokers.
    pub(super) fronted: bool,
}

/// A request whose reply has yet to come. Brokers answer in order.
struct Awaited {
    flight: Flight,
    faults: Vec<(Harm, Injected)>,
}

/// A frame on its way.
struct Parcel {
    frame: Vec<u8>,
    arrived: Instant,
    latency: Duration,
    faults: Vec<(Harm, Injected)>,
    flight: Option<Flight>,
    _room: OwnedSemaphorePermit,
}

/// A fault ends the connection at once, with whatever is on its way.
struct Cut;

impl Relay {
    pub(super) async fn run(self, client: impl Stream, broker: impl Stream) {
        let (from_client, to_client) = tokio::io::split(client);
        let (from_broker, to_broker) = tokio::io::split(broker);
        // Each line's window bounds its channel. A broker's socket bounds what is awaited.
        let (requests, due_requests) = mpsc::unbounded_channel();
        let (replies, due_replies) = mpsc::unbounded_channel();
        let (awaited, answered) = mpsc::unbounded_channel();
        // When one side hangs up, what it had sent is still delivered.
        let _: Result<_, Cut> = tokio::try_join!(
            until_closed(self.read_requests(from_client, requests, awaited)),
            until_closed(self.read_replies(from_broker, replies, answered)),
            deliver(due_requests, to_broker),
            deliver(due_replies, to_client),
        );
    }

    async fn read_requests(
        &self,
        mut client: impl AsyncRead + Unpin,
        line: mpsc::UnboundedSender<Parcel>,
        awaited: mpsc::UnboundedSender<Awaited>,
    ) -> io::Result<()> {
        let window = Arc::new(Semaphore::new(WINDOW));
        loop {
            let head = read_head(&mut client).await?;
            let api = Api(i16::from_be_bytes([head[4], head[5]]));
            let (mut on_request, mut on_reply) = (Vec::new(), Vec::new());
            for fault in self.shared.faults_for(&self.meter.broker, Some(api)) {
                match fault.action {
                    Action::Request(harm) => on_request.push((harm, fault)),
                    Action::Reply(harm) => on_reply.push((harm, fault)),
                    Action::StopReading => fault.released().await,
                    Action::Refuse => {}
                }
            }
            let parcel = self.read_rest(&mut client, head, &window).await?;
            self.meter.count_request(api, parcel.frame.len());
            if expects_reply(api, &parcel.frame) {
                let _ =
                    awaited.send(Awaited { flight: self.meter.take_off(api), faults: on_reply });
            }
            line.send(Parcel { faults: on_request, ..parcel })
                .or(Err(io::ErrorKind::BrokenPipe))?;
        }
    }

    async fn read_replies(
        &self,
        mut broker: impl AsyncRead + Unpin,
        line: mpsc::UnboundedSender<Parcel>,
        mut awaited: mpsc::UnboundedReceiver<Awaited>,
    ) -> io::Result<()> {
        let window = Arc::new(Semaphore::new(WINDOW));
        loop {
            let head = read_head(&mut broker).await?;
            let mut parcel = self.read_rest(&mut broker, head, &window).await?;
            self.meter.update(|counts| counts.reply_bytes += parcel.frame.len() as u64);
            // librdkafka's mock cluster answers even a Produce with acks=0.
            if let Ok(Awaited { flight, faults }) = awaited.try_recv() {
                if self.fronted {
                    front::rewrite_addresses(&self.shared, flight.api, &mut parcel.frame)?;
                }
                (parcel.flight, parcel.faults) = (Some(flight), faults);
            }
            // With the client gone, reading on lets the broker get to the requests still held.
            let _ = line.send(parcel);
        }
    }

    async fn read_rest(
        &self,
        from: &mut (impl AsyncRead + Unpin),
        head: Head,
        window: &Arc<Semaphore>,
    ) -> io::Result<Parcel> {
        let length = u32::from_be_bytes([head[0], head[1], head[2], head[3]]);
        if !(2..=WINDOW).contains(&(length as usize)) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let room = Arc::clone(window).acquire_many_owned(length).await.map_err(io::Error::other)?;
        let mut frame = vec![0; 4 + length as usize];
        frame[..head.len()].copy_from_slice(&head);
        from.read_exact(&mut frame[head.len()..]).await?;
        let (arrived, latency) = (Instant::now(), *self.shared.round_trip.lock() / 2);
        Ok(Parcel { frame, arrived, latency, faults: Vec::new(), flight: None, _room: room })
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
    mut line: mpsc::UnboundedReceiver<Parcel>,
    mut to: impl AsyncWrite + Unpin,
) -> Result<(), Cut> {
    while let Some(mut parcel) = line.recv().await {
        parcel.travel().await?;
        // Before the write, or the client's next request could be counted beside this one.
        parcel.flight = None;
        if to.write_all(&parcel.frame).await.and(to.flush().await).is_err() {
            break;
        }
    }
    let _ = to.shutdown().await;
    Ok(())
}

impl Parcel {
    async fn travel(&self) -> Result<(), Cut> {
        let delay = self.faults.iter().fold(self.latency, |sum, (harm, _)| match harm {
            Harm::Delay(delay) => sum.saturating_add(*delay),
            Harm::Hold | Harm::Cut => sum,
        });
        let left = delay.saturating_sub(self.arrived.elapsed());
        if !left.is_zero() {
            tokio::time::sleep(left).await;
        }
        for (harm, fault) in &self.faults {
            match harm {
                Harm::Hold => fault.released().await,
                Harm::Cut => return Err(Cut),
                Harm::Delay(_) => {}
            }
        }
        Ok(())
    }
}
