//! The producer's requests and replies on the wire.

use std::time::Duration;

use tidegate_wire::protocol::Uuid;
use tidegate_wire::protocol::messages::init_producer_id::InitProducerIdRequest;
use tidegate_wire::protocol::messages::produce::{
    PartitionProduceData, PartitionProduceResponse, ProduceRequest, ProduceResponse,
    TopicProduceData,
};

use super::Acks;
use super::machine::{Identity, Shipment, Terms, Verdict};
use crate::cluster::{Cluster, Target};
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::net::{Call, Connection, Reply};
use crate::time::{from_millis, to_millis};
use crate::topic::TopicPartition;

/// The last version of Produce that names topics. Later ones need every topic's id.
const BY_NAME: i16 = 12;

/// The last version of Produce that does not add its partitions to a transaction.
const WITHOUT_ADDING: i16 = 11;

/// One attempt to get a producer id.
pub(super) async fn identify(cluster: &Cluster) -> Result<Identity> {
    const WHAT: &str = "cannot get a producer id, which idempotence needs";
    let request = InitProducerIdRequest {
        transactional_id: None,
        transaction_timeout_ms: i32::MAX,
        ..Default::default()
    };
    // The broker that was picked may be the one that hangs, and no record can leave meanwhile.
    let call = Call::new().timeout(cluster.config().connect_timeout);
    let reply =
        cluster.call(&Target::Any, &request, call).await.map_err(|error| error.context(WHAT))?;
    Error::check(reply.error_code, None, WHAT)?;
    Ok(Identity { id: reply.producer_id, epoch: reply.producer_epoch })
}

/// A Produce request that has been queued on its connection.
pub(super) struct Produce {
    connection: Connection,
    reply: Reply<ProduceRequest>,
    acks: Acks,
    /// In the order of the shipments, and without their bytes, so that those can be reused after the reply.
    sent: Vec<(TopicPartition, Uuid)>,
}

impl Produce {
    pub(super) fn send(
        connection: Connection,
        shipments: Vec<Shipment>,
        terms: Option<&Terms>,
        acks: Acks,
        timeout: Duration,
    ) -> Self {
        let request = ProduceRequest {
            transactional_id: terms.map(|terms| terms.id.to_string()),
            acks: match acks {
                Acks::All => -1,
                Acks::Leader => 1,
                Acks::None => 0,
            },
            // A leader that waits in vain for its followers should say so before the connection is given up.
            timeout_ms: to_millis(timeout - timeout / 6),
            topic_data: shipments
                .chunk_by(|a, b| a.partition.topic == b.partition.topic)
                .map(topic_data)
                .collect(),
        };
        let mut call = Call::new();
        if terms.is_some_and(|terms| !terms.version_2) {
            call = call.max_version(WITHOUT_ADDING);
        } else if shipments.iter().any(|shipment| shipment.uuid == Uuid::ZERO) {
            call = call.max_version(BY_NAME);
        }
        if acks == Acks::None {
            call = call.unanswered();
        }
        let reply = connection.send(&request, call);
        let sent =
            shipments.into_iter().map(|shipment| (shipment.partition, shipment.uuid)).collect();
        Self { connection, reply, acks, sent }
    }

    /// A verdict for each shipment, and how long the broker wants no more requests.
    pub(super) async fn verdicts(mut self, cluster: &Cluster) -> (Vec<Verdict>, Duration) {
        let for_all = match (&mut self.reply).await {
            Ok(_) if self.acks == Acks::None => {
                Verdict::Written { offset: None, append_time: None }
            }
            Ok(response) => {
                let throttle = from_millis(response.throttle_time_ms);
                return (self.read(response, cluster), throttle);
            }
            Err(error) => Verdict::Lost(error),
        };
        (vec![for_all; self.sent.len()], Duration::ZERO)
    }

    fn read(&self, mut response: ProduceResponse, cluster: &Cluster) -> Vec<Verdict> {
        for node in &response.node_endpoints {
            cluster.learn(node.node_id, &node.host, node.port);
        }
        for topic in &mut response.responses {
            topic.partition_responses.sort_unstable_by_key(|answer| answer.index);
        }
        let by_name = self.reply.version() <= BY_NAME;
        let mut verdicts = Vec::with_capacity(self.sent.len());
        for run in self.sent.chunk_by(|a, b| a.0.topic == b.0.topic) {
            let (name, uuid) = (run[0].0.topic(), run[0].1);
            let mut topics = response.responses.iter();
            let topic = topics
                .find(|topic| if by_name { topic.name == name } else { topic.topic_id == uuid });
            let answers = topic.map_or(&[][..], |topic| &topic.partition_responses);
            verdicts.extend(run.iter().map(|(partition, _)| {
                match answers.binary_search_by_key(&partition.partition, |answer| answer.index) {
                    Ok(at) => self.verdict(partition, &answers[at], cluster),
                    Err(_) => self.unanswered(partition),
                }
            }));
        }
        verdicts
    }

    fn verdict(
        &self,
        partition: &TopicPartition,
        answer: &PartitionProduceResponse,
        cluster: &Cluster,
    ) -> Verdict {
        let known = |value: i64| (value >= 0).then_some(value);
        let code = ErrorCode::new(answer.error_code);
        if matches!(code, ErrorCode::NONE | ErrorCode::DUPLICATE_SEQUENCE_NUMBER) {
            let offset = known(answer.base_offset).filter(|_| code == ErrorCode::NONE);
            return Verdict::Written { offset, append_time: known(answer.log_append_time_ms) };
        }
        let leader = &answer.current_leader;
        cluster.moved(
            partition.topic(),
            partition.partition,
            leader.leader_id,
            leader.leader_epoch,
        );

        let peer = self.connection.peer();
        let refusal = |text: &Option<String>| {
            let text = text.as_deref().or(answer.error_message.as_deref());
            Error::refused(format!("{peer} answered"), code, text).at_broker(peer.id)
        };
        let culprits = answer.record_errors.iter().filter_map(|culprit| {
            Some((
                u32::try_from(culprit.batch_index).ok()?,
                refusal(&culprit.batch_index_error_message),
            ))
        });
        Verdict::Refused { error: refusal(&None), culprits: culprits.collect() }
    }

    fn unanswered(&self, partition: &TopicPartition) -> Verdict {
        let peer = self.connection.peer();
        Verdict::Lost(
            peer.error(ErrorKind::Protocol, format!("{peer} left {partition} out of its reply"))
                .retriable(true),
        )
    }
}

/// `shipments` is not empty, and all of one topic.
fn topic_data(shipments: &[Shipment]) -> TopicProduceData {
    let data = |shipment: &Shipment| PartitionProduceData {
        index: shipment.partition.partition,
        records: Some(shipment.records.clone()),
    };
    TopicProduceData {
        name: shipments[0].partition.topic().to_owned(),
        topic_id: shipments[0].uuid,
        partition_data: shipments.iter().map(data).collect(),
    }
}
