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

use super::machine::{Answer, Ask};
use crate::cluster::{Cluster, Target};
use crate::consumer::Inputs;
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::group::Credentials;
use crate::net::{Call, Connection};
use crate::position::Position;
use crate::producer::{ProducerIdAndEpoch, TxnIdentity};
use crate::time::to_millis;
use crate::topic::{TopicPartition, by_topic, numbers_by_topic};

/// The version of EndTxn and TxnOffsetCommit by which a broker knows version 2 of transactions.
/// The next of TxnOffsetCommit names topics by id.
const FIRST_OF_VERSION_2: i16 = 5;

/// Later versions of AddPartitionsToTxn are for brokers.
const LAST_FOR_CLIENTS: i16 = 3;

/// Refusals of a member whose epoch is changing. If it has been evicted instead, it soon finds
/// that out, and its Acks become void.
const REBALANCING: [ErrorCode; 4] = [
    ErrorCode::ILLEGAL_GENERATION,
    ErrorCode::REBALANCE_IN_PROGRESS,
    ErrorCode::STALE_MEMBER_EPOCH,
    ErrorCode::UNKNOWN_MEMBER_ID,
];

#[derive(Debug)]
pub(super) struct Exchange {
    pub(super) cluster: Cluster,
    pub(super) id: Arc<str>,
    pub(super) timeout: Duration,
}

impl Exchange {
    pub(super) async fn carry(&self, ask: Ask, inputs: Arc<Inputs>) -> Result<Answer> {
        match ask {
            Ask::Identify(held) => self.identify(held).await.map(Answer::Identified),
            Ask::List(terms, partitions) => {
                self.list(&terms, &partitions).await.map(|()| Answer::Listed(partitions.len()))
            }
            Ask::Stage(deadline) => {
                inputs.stage(deadline).await.map(|()| Answer::Staged).map_err(Error::unsent)
            }
            Ask::Offer(terms) => self.offer(&terms, &inputs).await.map(|()| Answer::Offered),
            Ask::End { terms, commit } => self.end(&terms, commit).await,
        }
    }

    async fn identify(&self, held: Option<ProducerIdAndEpoch>) -> Result<TxnIdentity> {
        let request = InitProducerIdRequest {
            transactional_id: Some(self.id.to_string()),
            transaction_timeout_ms: to_millis(self.timeout),
            producer_id: held.map_or(-1, |held| held.id),
            producer_epoch: held.map_or(-1, |held| held.epoch),
        };
        self.call(self.coordinator(), &request, i16::MAX, |reply, connection| {
            Error::check(reply.error_code, None, "the coordinator gives no producer id")?;
            let identity =
                ProducerIdAndEpoch { id: reply.producer_id, epoch: reply.producer_epoch };
            Ok(TxnIdentity {
                transactional_id: Arc::clone(&self.id),
                producer: identity,
                is_v2: has_version_2(connection),
            })
        })
        .await
    }

    async fn list(&self, terms: &TxnIdentity, partitions: &[TopicPartition]) -> Result<()> {
        let topics = numbers_by_topic(partitions, |name, partitions| AddPartitionsToTxnTopic {
            name,
            partitions,
        });
        let request = AddPartitionsToTxnRequest {
            v3_and_below_transactional_id: self.id.to_string(),
            v3_and_below_producer_id: terms.producer.id,
            v3_and_below_producer_epoch: terms.producer.epoch,
            v3_and_below_topics: topics,
            ..Default::default()
        };
        self.call(self.coordinator(), &request, LAST_FOR_CLIENTS, |reply, _| {
            let rows = reply.results_by_topic_v3_and_below.iter().flat_map(|topic| {
                let results = topic.results_by_partition.iter();
                results.map(|it| ((&*topic.name, it.partition_index), it.partition_error_code))
            });
            check_each(partitions.iter(), rows.collect(), "extend the transaction to")
        })
        .await
    }

    async fn offer(&self, terms: &TxnIdentity, inputs: &Inputs) -> Result<()> {
        for (member, offsets) in inputs.offsets()? {
            if !terms.is_v2 {
                self.list_group(terms, &member.group).await?;
            }
            self.offer_for(terms, member, &offsets).await.map_err(|error| {
                let is_rebalancing = error.code().is_some_and(|code| REBALANCING.contains(&code));
                if is_rebalancing { error.retriable(true).unsent() } else { error }
            })?;
        }
        // From here on a new owner waits for the verdict. One that came earlier did not, and no
        // broker checks whose partitions these are.
        inputs.check()
    }

    async fn list_group(&self, terms: &TxnIdentity, group: &str) -> Result<()> {
        let request = AddOffsetsToTxnRequest {
            transactional_id: self.id.to_string(),
            producer_id: terms.producer.id,
            producer_epoch: terms.producer.epoch,
            group_id: group.to_owned(),
        };
        self.call(self.coordinator(), &request, i16::MAX, |reply, _| {
            Error::check(reply.error_code, None, format_args!("cannot add group `{group}`"))
        })
        .await
    }

    async fn offer_for(
        &self,
        terms: &TxnIdentity,
        member: Credentials,
        offsets: &[(TopicPartition, Position)],
    ) -> Result<()> {
        let outside = || {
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
            producer_id: terms.producer.id,
            producer_epoch: terms.producer.epoch,
            generation_id_or_member_epoch: member.epoch.ok_or_else(outside)?,
            member_id: member.member_id,
            group_instance_id: member.instance_id,
            topics: by_topic(rows, |name, partitions| TxnOffsetCommitRequestTopic {
                name,
                partitions,
                ..Default::default()
            }),
        };
        self.call(Target::Group(member.group), &request, max_version(terms), |reply, _| {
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

    async fn end(&self, terms: &TxnIdentity, commit: bool) -> Result<Answer> {
        let request = EndTxnRequest {
            transactional_id: self.id.to_string(),
            producer_id: terms.producer.id,
            producer_epoch: terms.producer.epoch,
            committed: commit,
        };
        self.call(self.coordinator(), &request, max_version(terms), |reply, connection| {
            Error::check(reply.error_code, None, "the coordinator did not end the transaction")?;
            let next = ProducerIdAndEpoch { id: reply.producer_id, epoch: reply.producer_epoch };
            let next = Some(next).filter(|next| next.id >= 0 && terms.is_v2);
            Ok(Answer::Ended { next, is_v2: has_version_2(connection) })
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
        attempt.await.inspect_err(|error| self.cluster.doubt(&target, error))
    }

    fn coordinator(&self) -> Target {
        Target::Transaction(Arc::clone(&self.id))
    }
}

/// The versions of requests that a broker offers do not tell: the whole cluster must have agreed.
fn has_version_2(connection: &Connection) -> bool {
    connection.feature("transaction.version") >= 2
        && connection.version::<EndTxnRequest>().is_ok_and(|it| it >= FIRST_OF_VERSION_2)
}

fn max_version(terms: &TxnIdentity) -> i16 {
    FIRST_OF_VERSION_2 - i16::from(!terms.is_v2)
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
    let is_echo = |error: &Error| error.code() == Some(ErrorCode::OPERATION_NOT_ATTEMPTED);
    errors.min_by_key(|error| (is_echo(error), error.is_retriable())).map_or(Ok(()), Err)
}
