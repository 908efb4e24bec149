//! The requests of a transactional producer on the wire.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tidegate_wire::protocol::Request;
use tidegate_wire::protocol::messages::add_offsets_to_txn::AddOffsetsToTxnRequest;
use tidegate_wire::protocol::messages::add_partitions_to_txn::{
    AddPartitionsToTxnRequest, AddPartitionsToTxnTopic,
};
use tidegate_wire::protocol::messages::end_txn::EndTxnRequest;
use tidegate_wire::protocol::messages::init_producer_id::InitProducerIdRequest;
use tidegate_wire::protocol::messages::txn_offset_commit::{
    TxnOffsetCommitRequest, TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use tokio::time::timeout_at;

use super::machine::{Action, Response};
use crate::cluster::{Cluster, Target};
use crate::consumer::TxnOffsets;
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::group::GroupMetadata;
use crate::net::{Call, Connection};
use crate::position::Position;
use crate::producer::{ProducerIdAndEpoch, TxnIdentity};
use crate::time::to_millis;
use crate::topic::{TopicPartition, by_topic, numbers_by_topic};

/// The version of EndTxn and TxnOffsetCommit by which a broker knows version 2 of transactions.
/// The next of TxnOffsetCommit names topics by id.
const FIRST_V2_VERSION: i16 = 5;

/// Later versions of AddPartitionsToTxn are for brokers.
const LAST_CLIENT_VERSION: i16 = 3;

/// The version from which InitProducerId names the producer that is asking.
const FIRST_RESUMING_VERSION: i16 = 3;

#[derive(Debug)]
pub(super) struct Requests {
    pub(super) cluster: Cluster,
    pub(super) id: Arc<str>,
    pub(super) timeout: Duration,
}

impl Requests {
    pub(super) async fn perform(
        &self,
        action: Action,
        inputs: Arc<TxnOffsets>,
    ) -> Result<Response> {
        match action {
            Action::InitProducerId(None) => self.init_producer_id(None).await,
            Action::InitProducerId(Some((current, deadline))) => {
                let late =
                    |_| Err(Error::new(ErrorKind::Timeout, "no new epoch was granted in time"));
                timeout_at(deadline, self.init_producer_id(Some(current)))
                    .await
                    .unwrap_or_else(late)
            }
            Action::AddPartitionsToTxn(identity, partitions) => self
                .add_partitions_to_txn(&identity, &partitions)
                .await
                .map(|()| Response::AddPartitionsToTxn(partitions.len())),
            Action::StageOffsets(deadline) => inputs
                .prepare(deadline)
                .await
                .map(|()| Response::StageOffsets)
                .map_err(Error::unsent),
            Action::TxnOffsetCommit(identity) => {
                self.commit_offsets(&identity, &inputs).await.map(|()| Response::TxnOffsetCommit)
            }
            Action::EndTxn { identity, commit } => self.end_txn(&identity, commit).await,
        }
    }

    async fn init_producer_id(&self, current: Option<ProducerIdAndEpoch>) -> Result<Response> {
        let request = InitProducerIdRequest {
            transactional_id: Some(self.id.to_string()),
            transaction_timeout_ms: to_millis(self.timeout),
            producer_id: current.map_or(-1, |current| current.id),
            producer_epoch: current.map_or(-1, |current| current.epoch),
        };
        self.call(self.coordinator(), &request, i16::MAX, |reply, connection| {
            Error::check(reply.error_code, None, "cannot get a producer id from the coordinator")?;
            let producer =
                ProducerIdAndEpoch { id: reply.producer_id, epoch: reply.producer_epoch };
            let identity = TxnIdentity {
                transactional_id: Arc::clone(&self.id),
                producer,
                is_v2: supports_v2(connection),
            };
            let version = connection.version::<InitProducerIdRequest>();
            let can_resume = version.is_ok_and(|version| version >= FIRST_RESUMING_VERSION);
            Ok(Response::InitProducerId { identity, can_resume })
        })
        .await
    }

    async fn add_partitions_to_txn(
        &self,
        identity: &TxnIdentity,
        partitions: &[TopicPartition],
    ) -> Result<()> {
        let topics = numbers_by_topic(partitions, |name, partitions| AddPartitionsToTxnTopic {
            name,
            partitions,
        });
        let request = AddPartitionsToTxnRequest {
            v3_and_below_transactional_id: self.id.to_string(),
            v3_and_below_producer_id: identity.producer.id,
            v3_and_below_producer_epoch: identity.producer.epoch,
            v3_and_below_topics: topics,
            ..Default::default()
        };
        self.call(self.coordinator(), &request, LAST_CLIENT_VERSION, |reply, _| {
            let rows = reply.results_by_topic_v3_and_below.iter().flat_map(|topic| {
                let results = topic.results_by_partition.iter();
                results.map(|it| ((&*topic.name, it.partition_index), it.partition_error_code))
            });
            check_each(partitions.iter(), rows.collect(), "extend the transaction to")
        })
        .await
    }

    async fn commit_offsets(&self, identity: &TxnIdentity, inputs: &TxnOffsets) -> Result<()> {
        for (member, offsets) in inputs.offsets()? {
            if !identity.is_v2 {
                self.add_offsets_to_txn(identity, &member.group).await?;
            }
            self.txn_offset_commit(identity, member, &offsets).await?;
        }
        // From here on a new owner waits for the outcome. One that came earlier did not, and no
        // broker checks whose partitions these are.
        inputs.check()
    }

    async fn add_offsets_to_txn(&self, identity: &TxnIdentity, group: &str) -> Result<()> {
        let request = AddOffsetsToTxnRequest {
            transactional_id: self.id.to_string(),
            producer_id: identity.producer.id,
            producer_epoch: identity.producer.epoch,
            group_id: group.to_owned(),
        };
        self.call(self.coordinator(), &request, i16::MAX, |reply, _| {
            Error::check(reply.error_code, None, format_args!("cannot add group `{group}`"))
        })
        .await
    }

    async fn txn_offset_commit(
        &self,
        identity: &TxnIdentity,
        member: GroupMetadata,
        offsets: &[(TopicPartition, Position)],
    ) -> Result<()> {
        let not_a_member = || {
            Error::refused("the consumer is not in its group", ErrorCode::UNKNOWN_MEMBER_ID, None)
        };
        let rows = offsets.iter().map(|(partition, position)| {
            let row = TxnOffsetCommitRequestPartition {
                partition_index: partition.partition(),
                committed_offset: position.offset(),
                committed_leader_epoch: position.leader_epoch().unwrap_or(-1),
                ..Default::default()
            };
            (partition, row)
        });
        let request = TxnOffsetCommitRequest {
            transactional_id: self.id.to_string(),
            group_id: member.group.to_string(),
            producer_id: identity.producer.id,
            producer_epoch: identity.producer.epoch,
            generation_id_or_member_epoch: member.epoch.ok_or_else(not_a_member)?,
            member_id: member.member_id,
            group_instance_id: member.instance_id,
            topics: by_topic(rows, |name, partitions| TxnOffsetCommitRequestTopic {
                name,
                partitions,
                ..Default::default()
            }),
        };
        self.call(Target::Group(member.group), &request, max_version(identity), |reply, _| {
            let rows = reply.topics.iter().flat_map(|topic| {
                topic
                    .partitions
                    .iter()
                    .map(|it| ((&*topic.name, it.partition_index), it.error_code))
            });
            check_each(offsets.iter().map(|(it, _)| it), rows.collect(), "commit the offset of")
        })
        .await
    }

    async fn end_txn(&self, identity: &TxnIdentity, commit: bool) -> Result<Response> {
        let request = EndTxnRequest {
            transactional_id: self.id.to_string(),
            producer_id: identity.producer.id,
            producer_epoch: identity.producer.epoch,
            committed: commit,
        };
        self.call(self.coordinator(), &request, max_version(identity), |reply, connection| {
            Error::check(reply.error_code, None, "the coordinator did not end the transaction")?;
            let next = ProducerIdAndEpoch { id: reply.producer_id, epoch: reply.producer_epoch };
            let next = Some(next).filter(|next| next.id >= 0 && identity.is_v2);
            Ok(Response::EndTxn { next, is_v2: supports_v2(connection) })
        })
        .await
    }

    /// One attempt. After a failure the target may be looked up afresh.
    async fn call<R: Request<Response: Default>, T>(
        &self,
        target: Target,
        request: &R,
        max_version: i16,
        read: impl FnOnce(R::Response, &Connection) -> Result<T>,
    ) -> Result<T> {
        let attempt = async {
            let connection = self.cluster.connection(&target).await.map_err(Error::unsent)?;
            let reply = connection.send(request, Call::new().max_version(max_version)).await?;
            read(reply, &connection).map_err(|error| error.at_broker(connection.peer().id))
        };
        attempt.await.inspect_err(|error| self.cluster.on_request_error(&target, error))
    }

    fn coordinator(&self) -> Target {
        Target::Transaction(Arc::clone(&self.id))
    }
}

/// The versions of requests that a broker offers do not tell: the whole cluster must have agreed.
fn supports_v2(connection: &Connection) -> bool {
    connection.feature("transaction.version") >= 2
        && connection.version::<EndTxnRequest>().is_ok_and(|it| it >= FIRST_V2_VERSION)
}

fn max_version(identity: &TxnIdentity) -> i16 {
    if identity.is_v2 { FIRST_V2_VERSION } else { FIRST_V2_VERSION - 1 }
}

/// Fails with the most telling of the errors that a reply gives for `partitions`.
fn check_each<'a>(
    partitions: impl Iterator<Item = &'a TopicPartition>,
    codes: BTreeMap<(&str, i32), i16>,
    verb: &str,
) -> Result<()> {
    let errors = partitions.filter_map(|partition| {
        let outcome = match codes.get(&(partition.topic(), partition.partition())) {
            Some(&code) => Error::check(code, None, format_args!("cannot {verb} {partition}")),
            None => Err(Error::new(ErrorKind::Protocol, format!("a reply left out {partition}"))),
        };
        outcome.err().map(|error| error.at_partition(partition.clone()))
    });
    let was_not_attempted =
        |error: &Error| error.code() == Some(ErrorCode::OPERATION_NOT_ATTEMPTED);
    errors.min_by_key(|error| (was_not_attempted(error), error.is_retriable())).map_or(Ok(()), Err)
}
