//! ShareFetch.
//!
//! Departures: a fetch is answered as soon as it has acquired anything, whatever its minimum size. Records that have
//! often been delivered do not come in smaller slices. Sessions are not limited in number, a throttled fetch is served
//! as usual, and a reply does not give the address of a new leader.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::share_fetch_response::{
    AcquiredRecords, LeaderIdAndEpoch, PartitionData, ShareFetchableTopicResponse,
};
use kafka_protocol::messages::{self as earlier, TopicName};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};
use uuid::Uuid;

use super::acknowledge::acknowledge;
use super::messages::{ShareFetchRequest, ShareFetchResponse};
use super::{CLOSE_EPOCH, OPEN_EPOCH};
use crate::RequestedPartition;
use crate::api::{Handler, Reply, RequestContext, code};
use crate::group::share::{ShareConfig, SharePartition};
use crate::log::Log;
use crate::request_log::RequestSummary;
use crate::state::{ShareSessionKey, State, TopicRef, Topics, millis};

type Results = BTreeMap<(Uuid, i32), PartitionData>;

impl Handler for ShareFetchRequest {
    type Response = ShareFetchResponse;

    fn summary(&self, topics: &Topics) -> RequestSummary {
        let named = |topic, index| RequestedPartition::new(topics.name_of_id(topic), index);
        let request = &self.earlier;
        let partitions = request.topics.iter().flat_map(|topic| {
            topic
                .partitions
                .iter()
                .map(|partition| named(topic.topic_id, partition.partition_index))
        });
        let forgotten = request.forgotten_topics_data.iter();
        let forgotten =
            forgotten.flat_map(|it| it.partitions.iter().map(|&index| named(it.topic_id, index)));
        RequestSummary {
            forgotten: forgotten.collect(),
            max_wait: Some(millis(request.max_wait_ms)),
            ..RequestSummary::of(partitions)
        }
    }

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        match self.begin(state, context) {
            Ok(fetch) => Reply::Later(Box::pin(fetch.long_poll(millis(self.earlier.max_wait_ms)))),
            Err(error) => {
                let earlier = earlier::ShareFetchResponse::default().with_error_code(error.code());
                Reply::Now(ShareFetchResponse { earlier })
            }
        }
    }
}

impl ShareFetchRequest {
    /// Applies the acknowledgements, and the changes to the session.
    fn begin(&self, state: &mut State, context: &RequestContext) -> Result<Fetch, ResponseError> {
        let request = &self.earlier;
        let epoch = request.share_session_epoch;
        let named = || {
            request
                .topics
                .iter()
                .flat_map(|it| it.partitions.iter().map(|each| (it.topic_id, each)))
        };
        let with_acks =
            || named().filter(|(_, partition)| !partition.acknowledgement_batches.is_empty());
        let fetches = request.max_records > 0 && request.max_bytes > 0;
        if (epoch == OPEN_EPOCH && with_acks().next().is_some()) || (self.is_renew_ack && fetches) {
            return Err(ResponseError::InvalidRequest);
        }
        let key =
            state.enter_share_session(context, (&request.group_id, &request.member_id), epoch)?;
        let mut results = Results::new();
        for (topic, partition) in with_acks() {
            let batches = partition.acknowledgement_batches.iter();
            let batches =
                batches.map(|it| (it.first_offset, it.last_offset, &it.acknowledge_types[..]));
            let partition = (topic, partition.partition_index);
            let result = acknowledge(
                state,
                context,
                &key,
                partition,
                &Vec::from_iter(batches),
                self.is_renew_ack,
            );
            entry(&mut results, partition).acknowledge_error_code = code(result);
        }
        let mut partitions = Vec::new();
        if epoch == CLOSE_EPOCH {
            state.close_share_session(&key);
        } else if let Some(session) = state.share_sessions.get_mut(&key) {
            session.partitions.extend(named().map(|(topic, it)| (topic, it.partition_index)));
            for topic in &request.forgotten_topics_data {
                for &index in &topic.partitions {
                    session.partitions.shift_remove(&(topic.topic_id, index));
                }
            }
            partitions.extend(session.partitions.iter().filter(|_| fetches));
            // As in Kafka, the epoch decides which partition comes first.
            let first = epoch as usize % partitions.len().max(1);
            partitions.rotate_left(first);
        }
        let limit = Limit {
            records: request.max_records.max(0) as usize,
            bytes: request.max_bytes.max(0) as usize,
            is_exact: self.is_record_limit,
            is_first: true,
        };
        let config = state.share_config(&key.group);
        Ok(Fetch { context: context.clone(), key, config, partitions, limit, results })
    }
}

struct Fetch {
    context: RequestContext,
    key: ShareSessionKey,
    config: ShareConfig,
    partitions: Vec<(Uuid, i32)>,
    limit: Limit,
    results: Results,
}

/// What is left of the reply's limits.
struct Limit {
    records: usize,
    bytes: usize,
    /// Otherwise the number of records is rounded up to the end of a batch.
    is_exact: bool,
    /// The reply's first batch is sent whole, whatever its size.
    is_first: bool,
}

impl Fetch {
    async fn long_poll(mut self, max_wait: Duration) -> ShareFetchResponse {
        let (deadline, changed) = (Instant::now() + max_wait, Arc::new(Notify::new()));
        let shared = Arc::clone(&self.context.shared);
        while let Some(wake_at) = shared.change(|state| self.read(state, &changed, deadline)) {
            let _ = timeout_at(wake_at, changed.notified()).await;
        }
        let mut topics = BTreeMap::<_, Vec<_>>::new();
        for ((topic, _), data) in self.results {
            topics.entry(topic).or_default().push(data);
        }
        let topics = topics.into_iter().map(|(id, partitions)| {
            ShareFetchableTopicResponse::default().with_topic_id(id).with_partitions(partitions)
        });
        let earlier = earlier::ShareFetchResponse::default()
            .with_acquisition_lock_timeout_ms(self.config.lock_duration.as_millis() as i32)
            .with_responses(topics.collect());
        ShareFetchResponse { earlier }
    }

    /// Gives the time at which to look again, unless the reply is due.
    fn read(
        &mut self,
        state: &mut State,
        changed: &Arc<Notify>,
        deadline: Instant,
    ) -> Option<Instant> {
        let (mut wake_at, mut must_respond) = (deadline, self.partitions.is_empty());
        for &partition in &self.partitions {
            if self.limit.records == 0 {
                break;
            }
            let topic = state.topics.name_of_id(partition.0).to_owned();
            let read = self.context.with_faults_on(&topic, partition.1, || {
                let (share, log) = state.share_partition(&self.key, partition, &self.config)?;
                log.watch(changed);
                let acquired = self.limit.acquire(share, log, &self.key, &self.config);
                wake_at = share.next_expiry.map_or(wake_at, |at| at.min(wake_at));
                Ok::<_, ResponseError>(acquired)
            });
            match read {
                Ok((_, ranges)) if ranges.is_empty() => continue,
                Ok((batches, ranges)) => {
                    let data = entry(&mut self.results, partition);
                    data.records = Some(batches.concat().into());
                    data.acquired_records = ranges;
                }
                Err(error) => {
                    let topic =
                        state.topics.find(&TopicRef::new(&TopicName::default(), partition.0));
                    let found = topic.and_then(|topic| topic.partition(partition.1)).ok();
                    let (leader, epoch) =
                        found.and_then(|it| it.leader_hint(error)).unwrap_or((-1, -1));
                    let data = entry(&mut self.results, partition);
                    data.error_code = error.code();
                    data.current_leader =
                        LeaderIdAndEpoch::default().with_leader_id(leader).with_leader_epoch(epoch);
                }
            }
            must_respond = true;
        }
        (!must_respond && Instant::now() < deadline).then_some(wake_at)
    }
}

impl Limit {
    /// Gives whole batches, and the offsets in them that are now the member's.
    fn acquire(
        &mut self,
        share: &mut SharePartition,
        log: &Log,
        session: &ShareSessionKey,
        config: &ShareConfig,
    ) -> (Vec<Bytes>, Vec<AcquiredRecords>) {
        let (mut batches, mut ranges) = (Vec::new(), Vec::<AcquiredRecords>::new());
        let end = log.visible_end(config.read_committed);
        let mut from = share.start;
        while self.records > 0
            && let Some(first) = { share.available(from, end, config).next() }
            && let Some(batch) = log.read(first, end).next()
            && (self.is_first || batch.bytes.len() <= self.bytes)
        {
            from = batch.end;
            if config.read_committed && batch.header().is_some_and(|it| log.is_aborted(&it)) {
                for offset in first..batch.end {
                    share.archive(offset);
                }
                continue;
            }
            let most = if self.is_exact { self.records } else { usize::MAX };
            for offset in Vec::from_iter(share.available(first, batch.end, config).take(most)) {
                let count = share.acquire(offset, &session.member, config);
                self.records = self.records.saturating_sub(1);
                match ranges.last_mut() {
                    Some(last)
                        if (last.last_offset + 1, last.delivery_count) == (offset, count) =>
                    {
                        last.last_offset = offset;
                    }
                    _ => ranges.push(
                        AcquiredRecords::default()
                            .with_first_offset(offset)
                            .with_last_offset(offset)
                            .with_delivery_count(count),
                    ),
                }
            }
            self.bytes = self.bytes.saturating_sub(batch.bytes.len());
            self.is_first = false;
            batches.push(batch.bytes.clone());
        }
        (batches, ranges)
    }
}

/// As in Kafka, a partition without an error names leader 0 in epoch 0.
fn entry(results: &mut Results, partition: (Uuid, i32)) -> &mut PartitionData {
    results
        .entry(partition)
        .or_insert_with(|| PartitionData::default().with_partition_index(partition.1))
}
