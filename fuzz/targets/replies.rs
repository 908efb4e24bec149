//! Every reply, at every version.

#![no_main]

use bytes::Bytes;
use tidegate_wire::protocol::messages::*;
use tidegate_wire::protocol::{Request, decode};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [api, version, reply @ ..] = input {
        DECODERS[usize::from(*api) % DECODERS.len()](*version, reply);
    }
});

fn read<R: Request>(version: u8, reply: &[u8]) {
    let (min, max) = (R::API.min_version, R::API.max_version);
    let version = min + i16::from(version) % (max - min + 1);
    if let Err(error) = decode::<R>(Bytes::copy_from_slice(reply), version) {
        assert!(error.to_string().contains(R::API.name), "{error}");
    }
}

const DECODERS: &[fn(u8, &[u8])] = &[
    read::<add_offsets_to_txn::AddOffsetsToTxnRequest>,
    read::<add_partitions_to_txn::AddPartitionsToTxnRequest>,
    read::<alter_client_quotas::AlterClientQuotasRequest>,
    read::<alter_configs::AlterConfigsRequest>,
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
    read::<delete_topics::DeleteTopicsRequest>,
    read::<describe_acls::DescribeAclsRequest>,
    read::<describe_client_quotas::DescribeClientQuotasRequest>,
    read::<describe_configs::DescribeConfigsRequest>,
    read::<describe_groups::DescribeGroupsRequest>,
    read::<describe_user_scram_credentials::DescribeUserScramCredentialsRequest>,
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
    read::<metadata::MetadataRequest>,
    read::<offset_commit::OffsetCommitRequest>,
    read::<offset_delete::OffsetDeleteRequest>,
    read::<offset_fetch::OffsetFetchRequest>,
    read::<offset_for_leader_epoch::OffsetForLeaderEpochRequest>,
    read::<produce::ProduceRequest>,
    read::<sasl_authenticate::SaslAuthenticateRequest>,
    read::<sasl_handshake::SaslHandshakeRequest>,
    read::<sync_group::SyncGroupRequest>,
    read::<txn_offset_commit::TxnOffsetCommitRequest>,
];
