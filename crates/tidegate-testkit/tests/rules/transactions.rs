use std::time::Duration;

use tidegate_wire::batch::{Codec, Stamp};
use tidegate_wire::protocol::messages::add_offsets_to_txn::AddOffsetsToTxnRequest;
use tidegate_wire::protocol::messages::add_partitions_to_txn::{
    AddPartitionsToTxnRequest, AddPartitionsToTxnTopic,
};
use tidegate_wire::protocol::messages::end_txn::EndTxnRequest;
use tidegate_wire::protocol::messages::fetch::FetchRequest;
use tidegate_wire::protocol::messages::init_producer_id::InitProducerIdRequest;
use tidegate_wire::protocol::messages::produce::ProduceRequest;
use tidegate_wire::protocol::messages::txn_offset_commit::{
    TxnOffsetCommitRequest, TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use tokio::time::sleep;

use crate::expiration::{LIMIT, SECOND, expiring};
use crate::support::*;

const ID: &str = "x";
const NEW: ProducerIdAndEpoch = (-1, -1);
const TIMEOUT: Duration = Duration::from_secs(5);

type ProducerIdAndEpoch = (i64, i16);

/// How much to add to an API's version to speak each transaction protocol.
const V1: i16 = 0;
const V2: i16 = 1;

impl RawClient {
    async fn init(
        &mut self,
        (producer_id, producer_epoch): ProducerIdAndEpoch,
    ) -> Result<ProducerIdAndEpoch, i16> {
        let transaction_timeout_ms = TIMEOUT.as_millis() as i32;
        let request = InitProducerIdRequest {
            transactional_id: Some(ID.into()),
            transaction_timeout_ms,
            producer_id,
            producer_epoch,
        };
        let reply = self.call(&request, 5).await;
        identity(reply.error_code, (reply.producer_id, reply.producer_epoch))
    }

    async fn add_partition(&mut self, (id, epoch): ProducerIdAndEpoch) -> i16 {
        let request = message!(AddPartitionsToTxnRequest {
            v3_and_below_transactional_id: ID.into(),
            v3_and_below_producer_id: id,
            v3_and_below_producer_epoch: epoch,
            v3_and_below_topics: vec![AddPartitionsToTxnTopic {
                name: TOPIC.into(),
                partitions: vec![0]
            }],
        });
        self.call(&request, 3).await.results_by_topic_v3_and_below[0].results_by_partition[0]
            .partition_error_code
    }

    async fn write_in(
        &mut self,
        protocol: i16,
        (producer_id, producer_epoch): ProducerIdAndEpoch,
        base_sequence: i32,
    ) -> i16 {
        let stamp = Stamp { producer_id, producer_epoch, base_sequence, transactional: true };
        let request = ProduceRequest {
            transactional_id: Some(ID.into()),
            ..produce([batch_in(Codec::None, &["a"], stamp)])
        };
        written(self.call(&request, 11 + protocol).await).error_code
    }

    async fn commit_in(
        &mut self,
        protocol: i16,
        (producer_id, producer_epoch): ProducerIdAndEpoch,
        committed_offset: i64,
    ) -> i16 {
        let partitions = vec![message!(TxnOffsetCommitRequestPartition { committed_offset })];
        let topics = vec![message!(TxnOffsetCommitRequestTopic { name: TOPIC.into(), partitions })];
        let request = message!(TxnOffsetCommitRequest {
            transactional_id: ID.into(),
            group_id: GROUP.into(),
            producer_id,
            producer_epoch,
            topics
        });
        self.call(&request, 4 + protocol).await.topics[0].partitions[0].error_code
    }

    async fn end(
        &mut self,
        protocol: i16,
        (producer_id, producer_epoch): ProducerIdAndEpoch,
        committed: bool,
    ) -> Result<ProducerIdAndEpoch, i16> {
        let request =
            EndTxnRequest { transactional_id: ID.into(), producer_id, producer_epoch, committed };
        let reply = self.call(&request, 4 + protocol).await;
        identity(reply.error_code, (reply.producer_id, reply.producer_epoch))
    }

    /// The last stable offset, and how many transactions before it were aborted.
    async fn stable(&mut self) -> (i64, usize) {
        let data =
            self.read(&FetchRequest { isolation_level: 1, ..fetch(&[0], 1000) }).await.remove(0);
        (data.last_stable_offset, data.aborted_transactions.unwrap_or_default().len())
    }
}

fn identity(error_code: i16, identity: ProducerIdAndEpoch) -> Result<ProducerIdAndEpoch, i16> {
    if error_code == 0 { Ok(identity) } else { Err(error_code) }
}

#[deadline::test(start_paused = true)]
async fn version_1_needs_partitions_added_and_repeats_only_the_same_end_txn() {
    let (_cluster, mut client) = start(builder()).await;
    let producer = client.init(NEW).await.unwrap();
    assert_eq!(client.end(V1, producer, false).await, Err(InvalidTxnState.code()));
    assert_eq!(client.write_in(V1, producer, 0).await, TransactionAbortable.code());
    assert_eq!(
        (client.add_partition(producer).await, client.write_in(V1, producer, 0).await),
        (0, 0)
    );
    assert_eq!(client.stable().await, (0, 0));
    assert!(client.end(V1, producer, true).await.is_ok());
    assert!(client.end(V1, producer, true).await.is_ok());
    assert_eq!(client.end(V1, producer, false).await, Err(InvalidTxnState.code()));
    assert_eq!(client.stable().await, (2, 0));
    assert_eq!(
        (client.add_partition(producer).await, client.write_in(V1, producer, 1).await),
        (0, 0)
    );
}

#[deadline::test(start_paused = true)]
async fn version_2_gives_each_transaction_its_own_epoch() {
    let (_cluster, mut client) = start(builder()).await;
    let first = client.init(NEW).await.unwrap();
    assert_eq!(client.write_in(V2, first, 1).await, OutOfOrderSequenceNumber.code());
    assert_eq!(client.write_in(V2, first, 0).await, 0);
    let second = (first.0, first.1 + 1);
    assert_eq!(client.end(V2, first, false).await, Ok(second));
    assert_eq!(client.end(V2, first, false).await, Ok(second));
    assert_eq!(client.end(V2, first, true).await, Err(InvalidTxnState.code()));
    assert_eq!(client.stable().await, (2, 1));

    assert_eq!(client.write_in(V2, first, 1).await, InvalidProducerEpoch.code());
    assert_eq!(client.end(V2, second, true).await, Err(InvalidTxnState.code()));
    assert_eq!(client.end(V2, second, false).await, Ok((first.0, first.1 + 2)));
}

#[deadline::test(start_paused = true)]
async fn a_successor_aborts_the_open_transaction_and_fences_its_producer() {
    let (_cluster, mut client) = start(builder()).await;
    let old = client.init(NEW).await.unwrap();
    client.write_in(V2, old, 0).await;
    assert_eq!(client.init(NEW).await, Err(ConcurrentTransactions.code()));
    let new = client.init(NEW).await.unwrap();
    assert_eq!(client.stable().await, (2, 1));
    assert_eq!(client.write_in(V2, old, 1).await, InvalidProducerEpoch.code());
    assert_eq!(client.end(V2, old, true).await, Err(ProducerFenced.code()));
    assert_eq!(client.init(old).await, Err(ProducerFenced.code()));

    let bumped = Ok((new.0, new.1 + 1));
    assert_eq!((client.init(new).await, client.init(new).await), (bumped, bumped));
}

#[deadline::test(start_paused = true)]
async fn a_transaction_that_times_out_is_aborted() {
    let (_cluster, mut client) = start(builder()).await;
    let producer = client.init(NEW).await.unwrap();
    client.write_in(V2, producer, 0).await;
    tokio::time::sleep(4 * TIMEOUT).await;
    assert_eq!(client.stable().await, (2, 1));
    assert_eq!(client.write_in(V2, producer, 1).await, InvalidProducerEpoch.code());
    assert_eq!(client.end(V2, producer, true).await, Err(InvalidTxnState.code()));
    assert_eq!(client.end(V2, producer, false).await, Ok((producer.0, producer.1 + 1)));
}

#[deadline::test(start_paused = true)]
async fn offsets_are_unstable_until_the_transaction_ends() {
    let (_cluster, mut client) = start(builder()).await;
    let producer @ (producer_id, producer_epoch) = client.init(NEW).await.unwrap();
    assert_eq!(client.commit_in(V1, producer, 3).await, TransactionAbortable.code());
    let add = AddOffsetsToTxnRequest {
        transactional_id: ID.into(),
        producer_id,
        producer_epoch,
        group_id: GROUP.into(),
    };
    client.call(&add, 4).await;
    assert_eq!(client.commit_in(V1, producer, 3).await, 0);
    assert_eq!(client.committed().await, (UnstableOffsetCommit.code(), -1));
    client.end(V1, producer, true).await.unwrap();
    assert_eq!(client.committed().await, (0, 3));

    assert_eq!(client.commit_in(V2, producer, 9).await, 0);
    client.end(V2, producer, false).await.unwrap();
    assert_eq!(client.committed().await, (0, 3));
}

#[deadline::test(start_paused = true)]
async fn the_producer_id_changes_when_epochs_run_out() {
    let (_cluster, mut client) = start(builder().first_producer_epoch(i16::MAX - 1)).await;
    let last = client.init(NEW).await.unwrap();
    client.write_in(V2, last, 0).await;
    let next = Ok((last.0 + 1, 0));
    assert_eq!((client.end(V2, last, true).await, client.end(V2, last, true).await), (next, next));
    assert_eq!(client.stable().await, (2, 0));
}

#[deadline::test(start_paused = true)]
async fn a_client_shares_no_producer_id_with_an_appended_transaction() {
    let (cluster, mut client) = start(builder()).await;
    for id in 0..5 {
        cluster.append_transactional(TOPIC, 0, id, [tidegate_testkit::Record::new("appended")]);
    }
    let producer = client.init(NEW).await.unwrap();
    assert!(producer.0 > 1_000_000, "{producer:?}");
    assert_eq!(client.write_in(V2, producer, 0).await, 0);
}

#[deadline::test(start_paused = true)]
async fn an_idle_transactional_id_expires() {
    let (_cluster, mut client) = start(expiring()).await;
    let producer = client.init(NEW).await.unwrap();
    for _ in 0..2 {
        sleep(LIMIT - SECOND).await;
        assert_eq!(client.add_partition(producer).await, 0);
        client.end(V1, producer, true).await.unwrap();
    }
    sleep(LIMIT + 2 * SECOND).await;
    assert_eq!(client.add_partition(producer).await, InvalidProducerIdMapping.code());
    assert_ne!(client.init(producer).await.unwrap().0, producer.0);
}

#[deadline::test(start_paused = true)]
async fn an_open_transaction_keeps_its_id_its_producer_and_its_offsets() {
    let builder = expiring().offsets_retention(SECOND).transactional_id_expiration(SECOND);
    let (cluster, mut client) = start(builder).await;
    let producer = client.init(NEW).await.unwrap();
    assert_eq!(client.commit("", -1).await, 0);
    assert_eq!(client.commit_in(V2, producer, 7).await, 0);
    assert_eq!(client.write_in(V2, producer, 0).await, 0);
    sleep(TIMEOUT - SECOND).await;
    assert_eq!(client.write_in(V2, producer, 0).await, 0);
    assert_eq!(cluster.end_offset(TOPIC, 0), 1);
    assert_eq!(cluster.committed_offset(GROUP, TOPIC, 0), Some(5));
    assert!(client.end(V2, producer, true).await.is_ok());
}

#[deadline::test(start_paused = true)]
async fn a_fenced_producer_that_tries_to_recover_aborts_its_successors_transaction() {
    let (cluster, mut client) = start(builder()).await;
    let old = client.init(NEW).await.unwrap();
    let new = client.init(NEW).await.unwrap();
    assert_eq!(client.add_partition(new).await, 0);
    assert_eq!(client.init(old).await, Err(ConcurrentTransactions.code()));
    assert!(!cluster.in_transaction(ID));
    assert_eq!(client.init(old).await, Err(ProducerFenced.code()));
    assert_eq!(client.end(V1, new, true).await, Err(ProducerFenced.code()));
}
