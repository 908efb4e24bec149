//! The APIs that connect, write and read.

use super::{Case, case};

pub(super) fn cases() -> Vec<Case> {
    vec![
        case! { add_offsets_to_txn::AddOffsetsToTxnRequest, AddOffsetsToTxnResponse:
            request { transactional_id producer_id producer_epoch group_id }
            response { throttle_time_ms error_code }
        },
        case! { add_partitions_to_txn::AddPartitionsToTxnRequest, AddPartitionsToTxnResponse:
            request {
                transactions(4..) [
                    transactional_id producer_id producer_epoch verify_only
                    topics [name partitions]
                ]
                v3_and_below_transactional_id(..=3) v3_and_below_producer_id(..=3)
                v3_and_below_producer_epoch(..=3)
                v3_and_below_topics(..=3) [name partitions]
            }
            response {
                throttle_time_ms error_code(4..)
                results_by_transaction(4..) [
                    transactional_id
                    topic_results [name results_by_partition [partition_index partition_error_code]]
                ]
                results_by_topic_v3_and_below(..=3) [
                    name
                    results_by_partition [partition_index partition_error_code]
                ]
            }
        },
        case! { api_versions::ApiVersionsRequest, ApiVersionsResponse:
            request { client_software_name(3..) client_software_version(3..) }
            response {
                error_code
                api_keys [api_key min_version max_version]
                throttle_time_ms(1..)
                supported_features(3..) [name min_version max_version]
                finalized_features_epoch(3..)
                finalized_features(3..) [name max_version_level min_version_level]
                zk_migration_ready(3..)
            }
        },
        case! { end_txn::EndTxnRequest, EndTxnResponse:
            request { transactional_id producer_id producer_epoch committed }
            response { throttle_time_ms error_code producer_id(5..) producer_epoch(5..) }
        },
        case! { fetch::FetchRequest, FetchResponse:
            request {
                cluster_id(12..) replica_id(..=14)
                replica_state { replica_id(15..) replica_epoch(15..) }
                max_wait_ms min_bytes max_bytes isolation_level session_id(7..) session_epoch(7..)
                topics [
                    topic(..=12) topic_id(13..)
                    partitions [
                        partition current_leader_epoch(9..) fetch_offset last_fetched_epoch(12..)
                        log_start_offset(5..) partition_max_bytes replica_directory_id(17..)
                        high_watermark(18..)
                    ]
                ]
                forgotten_topics_data(7..) [topic(..=12) topic_id(13..) partitions]
                rack_id(11..)
            }
            response {
                throttle_time_ms error_code(7..) session_id(7..)
                responses [
                    topic(..=12) topic_id(13..)
                    partitions [
                        partition_index error_code high_watermark last_stable_offset
                        log_start_offset(5..)
                        diverging_epoch { epoch(12..) end_offset(12..) }
                        current_leader { leader_id(12..) leader_epoch(12..) }
                        snapshot_id { end_offset(12..) epoch(12..) }
                        aborted_transactions [producer_id first_offset]
                        preferred_read_replica(11..) records
                    ]
                ]
                node_endpoints(16..) [node_id host port rack]
            }
        },
        case! { init_producer_id::InitProducerIdRequest, InitProducerIdResponse:
            request { transactional_id transaction_timeout_ms producer_id(3..) producer_epoch(3..) }
            response { throttle_time_ms error_code producer_id producer_epoch }
        },
        case! { list_offsets::ListOffsetsRequest, ListOffsetsResponse:
            request {
                replica_id isolation_level(2..)
                topics [name partitions [partition_index current_leader_epoch(4..) timestamp]]
                timeout_ms(10..)
            }
            response {
                throttle_time_ms(2..)
                topics [
                    name
                    partitions [partition_index error_code timestamp offset leader_epoch(4..)]
                ]
            }
        },
        case! { metadata::MetadataRequest, MetadataResponse:
            request {
                topics [topic_id(10..) name]
                allow_auto_topic_creation(4..) include_cluster_authorized_operations(8..=10)
                include_topic_authorized_operations(8..)
            }
            response {
                throttle_time_ms(3..)
                brokers [node_id host port rack(1..)]
                cluster_id(2..) controller_id(1..)
                topics [
                    error_code name topic_id(10..) is_internal(1..)
                    partitions [
                        error_code partition_index leader_id leader_epoch(7..) replica_nodes
                        isr_nodes offline_replicas(5..)
                    ]
                    topic_authorized_operations(8..)
                ]
                cluster_authorized_operations(8..=10) error_code(13..)
            }
        },
        case! { offset_for_leader_epoch::OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse:
            request {
                replica_id(3..)
                topics [topic partitions [partition current_leader_epoch leader_epoch]]
            }
            response {
                throttle_time_ms
                topics [topic partitions [error_code partition leader_epoch end_offset]]
            }
        },
        case! { produce::ProduceRequest, ProduceResponse:
            request {
                transactional_id acks timeout_ms
                topic_data [name(..=12) topic_id(13..) partition_data [index records]]
            }
            response {
                responses [
                    name(..=12) topic_id(13..)
                    partition_responses [
                        index error_code base_offset log_append_time_ms log_start_offset(5..)
                        record_errors(8..) [batch_index batch_index_error_message]
                        error_message(8..)
                        current_leader { leader_id(10..) leader_epoch(10..) }
                    ]
                ]
                throttle_time_ms
                node_endpoints(10..) [node_id host port rack]
            }
        },
        case! { sasl_authenticate::SaslAuthenticateRequest, SaslAuthenticateResponse:
            request { auth_bytes }
            response { error_code error_message auth_bytes session_lifetime_ms(1..) }
        },
        case! { sasl_handshake::SaslHandshakeRequest, SaslHandshakeResponse:
            request { mechanism }
            response { error_code mechanisms }
        },
        case! { txn_offset_commit::TxnOffsetCommitRequest, TxnOffsetCommitResponse:
            request {
                transactional_id group_id producer_id producer_epoch
                member_id(3..) group_instance_id(3..)
                topics [
                    name
                    partitions [
                        partition_index committed_offset committed_leader_epoch(2..)
                        committed_metadata
                    ]
                ]
            }
            response { throttle_time_ms topics [name partitions [partition_index error_code]] }
        },
    ]
}
