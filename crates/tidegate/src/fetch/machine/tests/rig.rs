//! A machine that reads a topic `t`, whose partitions are led at first by broker 1 in epoch 0.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};
use std::time::Duration;

use fastrand::Rng;
use tidegate_wire::batch::{Builder, NewRecord, Stamp};
use tidegate_wire::protocol::Uuid;
use tidegate_wire::protocol::messages::fetch::{
    FetchRequest, FetchResponse, FetchableTopicResponse, PartitionData,
};
use tidegate_wire::protocol::messages::list_offsets::{
    ListOffsetsPartitionResponse, ListOffsetsResponse, ListOffsetsTopicResponse,
};
use tidegate_wire::protocol::messages::offset_for_leader_epoch::{
    EpochEndOffset, OffsetForLeaderEpochResponse, OffsetForLeaderTopicResult,
};
use tokio::time::Instant;

use crate::cluster::Metadata;
use crate::config::{Config, FetchSettings};
use crate::error::{Error, ErrorCode, ErrorKind};
use crate::fetch::machine::{
    Action, FetchMachine, ReadOptions, ReadOutcome, Request, RequestKind, SplitResponse, StreamId,
};
use crate::inbound::Chunk;
use crate::machine::Machine;
use crate::position::{Isolation, Position, Start};
use crate::time::Backoff;
use crate::topic::{BrokerId, TopicPartition};

/// The session that every broker grants.
pub(super) const SESSION_ID: i32 = 7;

pub(super) struct Rig {
    pub(super) machine: FetchMachine,
    pub(super) now: Instant,
    pub(super) last_fetch: FetchRequest,
    metadata: Metadata,
    wake_flag: Arc<WakeFlag>,
}

/// A [`ReadOutcome`] that can be compared.
#[derive(Debug, PartialEq)]
pub(super) enum Read {
    /// From this offset.
    Batch(i64),
    Pending,
    Reset,
    Failed(ErrorKind),
    Ended,
}

impl Rig {
    pub(super) fn new() -> Self {
        Self::with_settings(|_| {})
    }

    pub(super) fn with_settings(change: impl FnOnce(&mut FetchSettings)) -> Self {
        let mut config = Config::new("unused:9092");
        config.backoff = Backoff { min: Duration::from_millis(100), max: Duration::from_secs(1) };
        let mut settings = FetchSettings::new(&config);
        change(&mut settings);
        let now = Instant::now();
        Self {
            machine: FetchMachine::new(settings, &config, Rng::with_seed(1), now),
            now,
            last_fetch: FetchRequest::default(),
            metadata: Metadata::with_topic("t", 100, 1),
            wake_flag: Arc::default(),
        }
    }

    /// Starts to read a partition.
    pub(super) fn assign(&mut self, partition: i32, start: Start) -> StreamId {
        let partition = TopicPartition::new("t", partition);
        let (id, _) = self.machine.add(partition, None, &self.metadata, self.now);
        self.seek(id, start);
        self.machine.open(id, self.now);
        id
    }

    pub(super) fn set_leader(&mut self, id: StreamId, leader: BrokerId, epoch: i32) {
        self.machine.set_route(id, Uuid::ZERO, Some(leader), Some(epoch), self.now);
    }

    pub(super) fn seek(&mut self, id: StreamId, to: Start) {
        self.machine.seek(id, to, self.now);
    }

    pub(super) fn read(&mut self, id: StreamId) -> Read {
        let waker = Waker::from(Arc::clone(&self.wake_flag));
        let options =
            ReadOptions { waker: &waker, is_urgent: true, may_reset: true, may_join: false };
        match self.machine.next_batch(id, options, self.now) {
            ReadOutcome::Batch(batch, _) => Read::Batch(batch.from.offset()),
            ReadOutcome::Pending => Read::Pending,
            ReadOutcome::Reset => Read::Reset,
            ReadOutcome::Failed(error) => Read::Failed(error.kind()),
            ReadOutcome::Ended => Read::Ended,
        }
    }

    #[track_caller]
    pub(super) fn expect_batches(&mut self, id: StreamId, offsets: Range<i64>) {
        for offset in offsets {
            assert_eq!(self.read(id), Read::Batch(offset));
        }
    }

    /// Whether the reader has been woken since the last call.
    pub(super) fn take_woken(&mut self) -> bool {
        self.machine.take_effects().run();
        self.wake_flag.0.swap(false, Ordering::Relaxed)
    }

    /// Asserts all that the machine sends now.
    #[track_caller]
    pub(super) fn expect(&mut self, expected: &[&str]) {
        assert_eq!(self.requests(), expected);
    }

    /// All that the machine sends now, as in "Fetch to 1: t[0] at 5, forget t[1]".
    pub(super) fn requests(&mut self) -> Vec<String> {
        let mut requests = Vec::new();
        while let Some(action) = self.machine.poll(self.now) {
            match action {
                Action::Send(broker, request) => {
                    let partitions = describe_partitions(&request).join(", ");
                    requests.push(format!("{:?} to {broker}: {partitions}", request.kind()));
                    if let Request::Fetch { request, .. } = request {
                        self.last_fetch = request;
                    }
                }
                Action::CancelFetch(broker) => requests.push(format!("Cancel to {broker}")),
                Action::RefreshMetadata => requests.push("Metadata".to_owned()),
                Action::TrimBuffers => {}
            }
        }
        requests
    }

    /// The session id and epoch of the last fetch.
    pub(super) fn session(&self) -> (i32, i32) {
        (self.last_fetch.session_id, self.last_fetch.session_epoch)
    }

    /// Moves the clock to the machine's deadline, and says how far that was.
    pub(super) fn advance_to_deadline(&mut self) -> Duration {
        let wait = self.machine.deadline(self.now).unwrap() - self.now;
        self.now += wait;
        wait
    }

    /// Whether a Fetch reply of this size may leave its socket.
    pub(super) fn admits(&mut self, broker: BrokerId, size: usize) -> bool {
        let request = (broker, RequestKind::Fetch);
        self.machine.poll_admit(request, size, Waker::noop(), self.now).is_ready()
    }

    pub(super) fn reply_fetch(&mut self, broker: BrokerId, partitions: &[PartitionData]) {
        let mut chunks = Vec::new();
        for data in partitions {
            let bytes = data.records.clone().unwrap_or_default();
            chunks.push([Chunk { capacity: bytes.len(), bytes }].into());
        }
        let topic = FetchableTopicResponse {
            topic: "t".to_owned(),
            partitions: partitions.to_vec(),
            ..Default::default()
        };
        let reply =
            FetchResponse { session_id: SESSION_ID, responses: vec![topic], ..Default::default() };
        let reply = SplitResponse::new(reply, chunks, Isolation::ReadCommitted);
        self.machine.on_fetch_response(broker, RequestKind::Fetch, reply, self.now);
    }

    pub(super) fn refuse_fetch(&mut self, broker: BrokerId, code: ErrorCode) {
        let reply = FetchResponse { error_code: code.get(), ..Default::default() };
        let reply = SplitResponse::new(reply, Vec::new(), Isolation::ReadCommitted);
        self.machine.on_fetch_response(broker, RequestKind::Fetch, reply, self.now);
    }

    pub(super) fn disconnect(&mut self, broker: BrokerId, kind: RequestKind) {
        let error = Error::new(ErrorKind::Network, "the connection closed").retriable(true);
        self.machine.on_request_error(broker, kind, &error, self.now);
    }

    /// Answers ListOffsets for partition 0.
    pub(super) fn reply_offset(&mut self, broker: BrokerId, offset: i64) {
        let partitions = vec![ListOffsetsPartitionResponse { offset, ..Default::default() }];
        let topics = vec![ListOffsetsTopicResponse { name: "t".to_owned(), partitions }];
        let reply = ListOffsetsResponse { topics, ..Default::default() };
        self.machine.on_list_offsets_response(broker, reply, self.now);
    }

    /// Answers a look-up for partition 0 with an error.
    pub(super) fn refuse_lookup(&mut self, broker: BrokerId, kind: RequestKind, code: ErrorCode) {
        let (name, error_code) = ("t".to_owned(), code.get());
        if kind == RequestKind::ListOffsets {
            let partitions =
                vec![ListOffsetsPartitionResponse { error_code, ..Default::default() }];
            let topics = vec![ListOffsetsTopicResponse { name, partitions }];
            let reply = ListOffsetsResponse { topics, ..Default::default() };
            self.machine.on_list_offsets_response(broker, reply, self.now);
        } else {
            let partitions = vec![EpochEndOffset { error_code, ..Default::default() }];
            let topics = vec![OffsetForLeaderTopicResult { topic: name, partitions }];
            let reply = OffsetForLeaderEpochResponse { topics, ..Default::default() };
            self.machine.on_offset_for_leader_epoch_response(broker, reply, self.now);
        }
    }

    /// Answers OffsetForLeaderEpoch for partition 0.
    pub(super) fn reply_epoch_end(&mut self, broker: BrokerId, leader_epoch: i32, end_offset: i64) {
        let partitions = vec![EpochEndOffset { leader_epoch, end_offset, ..Default::default() }];
        let topics = vec![OffsetForLeaderTopicResult { topic: "t".to_owned(), partitions }];
        let reply = OffsetForLeaderEpochResponse { topics, ..Default::default() };
        self.machine.on_offset_for_leader_epoch_response(broker, reply, self.now);
    }
}

pub(super) fn at(offset: i64) -> Start {
    Start::At(Position::new(offset))
}

/// A batch of epoch 0 for each offset.
pub(super) fn records(partition: i32, offsets: Range<i64>, high_watermark: i64) -> PartitionData {
    PartitionData {
        partition_index: partition,
        high_watermark,
        records: Some(offsets.flat_map(encode_batch).collect()),
        ..Default::default()
    }
}

pub(super) fn partition_error(partition: i32, code: ErrorCode) -> PartitionData {
    PartitionData { partition_index: partition, error_code: code.get(), ..Default::default() }
}

pub(super) fn batch_size() -> usize {
    encode_batch(0).len()
}

fn encode_batch(offset: i64) -> Vec<u8> {
    const BASE_OFFSET: Range<usize> = 0..8;
    const LEADER_EPOCH: Range<usize> = 12..16;
    let record = NewRecord::new(0, None, Some(&[0; 2000]), []);
    let mut builder = Builder::new(Vec::new());
    builder.grow_to(builder.size_with(&record));
    builder.push(&record).unwrap();
    let mut batch = builder.finish().stamp(Stamp::NONE).bytes().to_vec();
    batch[BASE_OFFSET].copy_from_slice(&offset.to_be_bytes());
    batch[LEADER_EPOCH].fill(0);
    batch
}

fn describe_partitions(request: &Request) -> Vec<String> {
    let mut parts = Vec::new();
    match request {
        Request::Fetch { request, .. } => {
            for fetched in request.topics.iter().flat_map(|topic| &topic.partitions) {
                parts.push(format!("t[{}] at {}", fetched.partition, fetched.fetch_offset));
            }
            for topic in &request.forgotten_topics_data {
                parts.extend(topic.partitions.iter().map(|index| format!("forget t[{index}]")));
            }
        }
        Request::ListOffsets(request) => {
            for lookup in request.topics.iter().flat_map(|topic| &topic.partitions) {
                let target = match lookup.timestamp {
                    -1 => "latest".to_owned(),
                    -2 => "earliest".to_owned(),
                    time => format!("time {time}"),
                };
                parts.push(format!("t[{}] {target}", lookup.partition_index));
            }
        }
        Request::OffsetForLeaderEpoch(request) => {
            for lookup in request.topics.iter().flat_map(|topic| &topic.partitions) {
                parts.push(format!("t[{}] epoch {}", lookup.partition, lookup.leader_epoch));
            }
        }
    }
    parts
}

#[derive(Default)]
struct WakeFlag(AtomicBool);

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}
