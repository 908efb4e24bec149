//! The producer's requests and replies on the wire.

use std::time::Duration;

use tidegate_wire::protocol::Uuid;
use tidegate_wire::protocol::messages::api_versions::ApiVersionsRequest;
use tidegate_wire::protocol::messages::init_producer_id::InitProducerIdRequest;
use tidegate_wire::protocol::messages::produce::{
    PartitionProduceData, PartitionProduceResponse, ProduceRequest, ProduceResponse,
    TopicProduceData,
};

use super::Acks;
use super::machine::{AttemptResult, PartitionBatch, ProducerIdAndEpoch, TxnIdentity};
use crate::cluster::{Cluster, Link, Target};
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::net::{Call, Connection, Reply};
use crate::time::{from_millis, to_millis};
use crate::topic::TopicPartition;

/// The last version of Produce that names topics. Later ones need every topic's id.
const BY_NAME: i16 = 12;

/// The last version of Produce that does not add its partitions to a transaction.
const WITHOUT_ADDING: i16 = 11;

/// One attempt to get a producer id.
pub(super) async fn init_producer_id(
    cluster: &Cluster,
    target: &Target,
) -> Result<ProducerIdAndEpoch> {
    const WHAT: &str = "cannot get a producer id, which idempotence needs";
    let request = InitProducerIdRequest {
        transactional_id: None,
        transaction_timeout_ms: i32::MAX,
        ..Default::default()
    };
    // The broker that was picked may be the one that hangs, and no record can leave meanwhile.
    let call = Call::new().timeout(cluster.config().connect_timeout);
    let reply = cluster.call(target, &request, call).await.map_err(|error| error.context(WHAT))?;
    Error::check(reply.error_code, None, WHAT)?;
    Ok(ProducerIdAndEpoch { id: reply.producer_id, epoch: reply.producer_epoch })
}

/// Succeeds if the broker answers at all. The first version of ApiVersions has no fields, and needs no permission.
pub(super) async fn probe(link: &Link) -> Result<()> {
    let connection = link.connect().await?;
    connection.send(&ApiVersionsRequest::default(), Call::new().max_version(0)).await.map(drop)
}

/// A Produce request that has been queued on its connection.
pub(super) struct PendingProduce {
    connection: Connection,
    reply: Reply<ProduceRequest>,
    acks: Acks,
    /// In the order of the request's batches, and without their bytes, so that those can be reused after the reply.
    sent: Vec<(TopicPartition, Uuid)>,
}

impl PendingProduce {
    pub(super) fn send(
        connection: Connection,
        batches: Vec<PartitionBatch>,
        txn: Option<&TxnIdentity>,
        acks: Acks,
        timeout: Duration,
    ) -> Self {
        let request = ProduceRequest {
            transactional_id: txn.map(|txn| txn.transactional_id.to_string()),
            acks: match acks {
                Acks::All => -1,
                Acks::Leader => 1,
                Acks::None => 0,
            },
            // A leader that waits in vain for its followers should say so before the connection is given up.
            timeout_ms: to_millis(timeout - timeout / 6),
            topic_data: batches
                .chunk_by(|a, b| a.partition.topic == b.partition.topic)
                .map(topic_data)
                .collect(),
        };
        let mut call = Call::new();
        if txn.is_some_and(|txn| !txn.is_v2) {
            call = call.max_version(WITHOUT_ADDING);
        } else if batches.iter().any(|batch| batch.uuid == Uuid::ZERO) {
            call = call.max_version(BY_NAME);
        }
        if acks == Acks::None {
            call = call.unanswered();
        }
        let reply = connection.send(&request, call);
        let sent = batches.into_iter().map(|batch| (batch.partition, batch.uuid)).collect();
        Self { connection, reply, acks, sent }
    }

    /// A result for each batch, and how long the broker wants no more requests.
    pub(super) async fn results(mut self, cluster: &Cluster) -> (Vec<AttemptResult>, Duration) {
        let for_all = match (&mut self.reply).await {
            Ok(_) if self.acks == Acks::None => {
                AttemptResult::Written { offset: None, append_time: None }
            }
            Ok(response) => {
                let throttle = from_millis(response.throttle_time_ms);
                return (self.read(response, cluster), throttle);
            }
            Err(error) => AttemptResult::Lost(error),
        };
        (vec![for_all; self.sent.len()], Duration::ZERO)
    }

    fn read(&self, mut response: ProduceResponse, cluster: &Cluster) -> Vec<AttemptResult> {
        for node in &response.node_endpoints {
            cluster.update_broker(node.node_id, &node.host, node.port);
        }
        for topic in &mut response.responses {
            topic.partition_responses.sort_unstable_by_key(|response| response.index);
        }
        let by_name = self.reply.version() <= BY_NAME;
        let mut results = Vec::with_capacity(self.sent.len());
        for run in self.sent.chunk_by(|a, b| a.0.topic == b.0.topic) {
            let (name, uuid) = (run[0].0.topic(), run[0].1);
            let mut topics = response.responses.iter();
            let topic = topics
                .find(|topic| if by_name { topic.name == name } else { topic.topic_id == uuid });
            let responses = topic.map_or(&[][..], |topic| &topic.partition_responses);
            results.extend(run.iter().map(|(partition, _)| {
                match responses
                    .binary_search_by_key(&partition.partition, |response| response.index)
                {
                    Ok(at) => self.read_partition(partition, &responses[at], cluster),
                    Err(_) => self.left_out(partition),
                }
            }));
        }
        results
    }

    fn read_partition(
        &self,
        partition: &TopicPartition,
        response: &PartitionProduceResponse,
        cluster: &Cluster,
    ) -> AttemptResult {
        let known = |value: i64| (value >= 0).then_some(value);
        let code = ErrorCode::new(response.error_code);
        if matches!(code, ErrorCode::NONE | ErrorCode::DUPLICATE_SEQUENCE_NUMBER) {
            let offset = known(response.base_offset).filter(|_| code == ErrorCode::NONE);
            return AttemptResult::Written {
                offset,
                append_time: known(response.log_append_time_ms),
            };
        }
        let leader = &response.current_leader;
        cluster.update_leader(
            partition.topic(),
            partition.partition,
            leader.leader_id,
            leader.leader_epoch,
        );

        let peer = self.connection.peer();
        let refusal = |text: &Option<String>| {
            let text = text.as_deref().or(response.error_message.as_deref());
            Error::refused(format!("{peer} answered"), code, text).at_broker(peer.id)
        };
        let record_errors = response.record_errors.iter().filter_map(|record_error| {
            Some((
                u32::try_from(record_error.batch_index).ok()?,
                refusal(&record_error.batch_index_error_message),
            ))
        });
        AttemptResult::Refused { error: refusal(&None), record_errors: record_errors.collect() }
    }

    fn left_out(&self, partition: &TopicPartition) -> AttemptResult {
        let peer = self.connection.peer();
        AttemptResult::Lost(
            peer.error(ErrorKind::Protocol, format!("{peer} left {partition} out of its reply"))
                .retriable(true),
        )
    }
}

/// `batches` is not empty, and all of one topic.
fn topic_data(batches: &[PartitionBatch]) -> TopicProduceData {
    let data = |batch: &PartitionBatch| PartitionProduceData {
        index: batch.partition.partition,
        records: Some(batch.records.clone()),
    };
    TopicProduceData {
        name: batches[0].partition.topic().to_owned(),
        topic_id: batches[0].uuid,
        partition_data: batches.iter().map(data).collect(),
    }
}
