//! Every reply, at every version.

#![no_main]

use bytes::Bytes;
use tidegate_wire::protocol::messages::*;
use tidegate_wire::protocol::{FetchSplitter, Request, decode};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [api, version, reply @ ..] = input {
        DECODERS[usize::from(*api) % DECODERS.len()](*version, reply);
    }
});

fn version<R: Request>(choice: u8) -> i16 {
    let (min, max) = (R::API.min_version, R::API.max_version);
    min + i16::from(choice) % (max - min + 1)
}

fn read<R: Request>(choice: u8, reply: &[u8]) {
    if let Err(error) = decode::<R>(Bytes::copy_from_slice(reply), version::<R>(choice)) {
        assert!(error.to_string().contains(R::API.name), "{error}");
    }
}

/// A Fetch reply that arrives in pieces has the records that it has when it is read whole.
fn split(choice: u8, reply: &[u8]) {
    let (version, piece) = (version::<fetch::FetchRequest>(choice), usize::from(choice) + 1);
    let (mut splitter, mut records, mut at) =
        (FetchSplitter::new(version, reply.len()), Vec::new(), 0);
    while at < reply.len() {
        let arrived = reply.len().min(at + piece);
        let mut bytes = &reply[at..arrived];
        let length = splitter.split(&mut bytes);
        at = arrived - bytes.len();
        records.extend(length.map(|length| &reply[at..at + length]));
        at += length.unwrap_or(0);
    }
    let [whole, stripped] = [Bytes::copy_from_slice(reply), splitter.finish()]
        .map(|bytes| decode::<fetch::FetchRequest>(bytes, version).ok());
    assert_eq!(whole.is_some(), stripped.is_some());
    if let Some(whole) = whole {
        let partitions = whole.responses.iter().flat_map(|topic| &topic.partitions);
        assert!(partitions.map(|data| data.records.as_deref().unwrap_or_default()).eq(records));
    }
}

const DECODERS: &[fn(u8, &[u8])] = &[
    read::<add_offsets_to_txn::AddOffsetsToTxnRequest>,
    read::<add_partitions_to_txn::AddPartitionsToTxnRequest>,
    read::<alter_client_quotas::AlterClientQuotasRequest>,
    read::<alter_configs::AlterConfigsRequest>,
    read::<alter_partition_reassignments::AlterPartitionReassignmentsRequest>,
    read::<alter_replica_log_dirs::AlterReplicaLogDirsRequest>,
    read::<alter_share_group_offsets::AlterShareGroupOffsetsRequest>,
    read::<alter_user_scram_credentials::AlterUserScramCredentialsRequest>,
    read::<api_versions::ApiVersionsRequest>,
    read::<consumer_group_describe::ConsumerGroupDescribeRequest>,
    read::<consumer_group_heartbeat::ConsumerGroupHeartbeatRequest>,
    read::<create_acls::CreateAclsRequest>,
    read::<create_partitions::CreatePartitionsRequest>,
    read::<create_topics::CreateTopicsRequest>,
    read::<delete_acls::DeleteAclsRequest>,
    read::<delete_groups::DeleteGroupsRequest>,
    read::<delete_records::DeleteRecordsRequest>,
    read::<delete_share_group_offsets::DeleteShareGroupOffsetsRequest>,
    read::<delete_topics::DeleteTopicsRequest>,
    read::<describe_acls::DescribeAclsRequest>,
    read::<describe_client_quotas::DescribeClientQuotasRequest>,
    read::<describe_configs::DescribeConfigsRequest>,
    read::<describe_groups::DescribeGroupsRequest>,
    read::<describe_log_dirs::DescribeLogDirsRequest>,
    read::<describe_producers::DescribeProducersRequest>,
    read::<describe_share_group_offsets::DescribeShareGroupOffsetsRequest>,
    read::<describe_transactions::DescribeTransactionsRequest>,
    read::<describe_user_scram_credentials::DescribeUserScramCredentialsRequest>,
    read::<elect_leaders::ElectLeadersRequest>,
    read::<end_txn::EndTxnRequest>,
    read::<fetch::FetchRequest>,
    read::<find_coordinator::FindCoordinatorRequest>,
    read::<heartbeat::HeartbeatRequest>,
    read::<incremental_alter_configs::IncrementalAlterConfigsRequest>,
    read::<init_producer_id::InitProducerIdRequest>,
    read::<join_group::JoinGroupRequest>,
    read::<leave_group::LeaveGroupRequest>,
    read::<list_groups::ListGroupsRequest>,
    read::<list_offsets::ListOffsetsRequest>,
    read::<list_partition_reassignments::ListPartitionReassignmentsRequest>,
    read::<list_transactions::ListTransactionsRequest>,
    read::<metadata::MetadataRequest>,
    read::<offset_commit::OffsetCommitRequest>,
    read::<offset_delete::OffsetDeleteRequest>,
    read::<offset_fetch::OffsetFetchRequest>,
    read::<offset_for_leader_epoch::OffsetForLeaderEpochRequest>,
    read::<produce::ProduceRequest>,
    read::<sasl_authenticate::SaslAuthenticateRequest>,
    read::<sasl_handshake::SaslHandshakeRequest>,
    read::<share_acknowledge::ShareAcknowledgeRequest>,
    read::<share_fetch::ShareFetchRequest>,
    read::<share_group_describe::ShareGroupDescribeRequest>,
    read::<share_group_heartbeat::ShareGroupHeartbeatRequest>,
    read::<sync_group::SyncGroupRequest>,
    read::<txn_offset_commit::TxnOffsetCommitRequest>,
    read::<write_txn_markers::WriteTxnMarkersRequest>,
    split,
];
