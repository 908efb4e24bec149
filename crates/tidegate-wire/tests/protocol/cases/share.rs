//! The APIs of share groups.

use super::{Case, case};

pub(super) fn cases() -> Vec<Case> {
    vec![
        case! { alter_share_group_offsets::AlterShareGroupOffsetsRequest, AlterShareGroupOffsetsResponse:
            request { group_id topics [topic_name partitions [partition_index start_offset]] }
            response {
                throttle_time_ms error_code error_message
                responses [topic_name topic_id partitions [partition_index error_code error_message]]
            }
        },
        case! { delete_share_group_offsets::DeleteShareGroupOffsetsRequest, DeleteShareGroupOffsetsResponse:
            request { group_id topics [topic_name] }
            response {
                throttle_time_ms error_code error_message
                responses [topic_name topic_id error_code error_message]
            }
        },
        case! { describe_share_group_offsets::DescribeShareGroupOffsetsRequest, DescribeShareGroupOffsetsResponse:
            request { groups [group_id topics [topic_name partitions]] }
            response {
                throttle_time_ms
                groups [
                    group_id
                    topics [
                        topic_name topic_id
                        partitions [partition_index start_offset leader_epoch error_code error_message]
                    ]
                    error_code error_message
                ]
            }
        },
        case! { share_acknowledge::ShareAcknowledgeRequest, ShareAcknowledgeResponse:
            request {
                group_id member_id share_session_epoch
                topics [
                    topic_id
                    partitions [
                        partition_index
                        acknowledgement_batches [first_offset last_offset acknowledge_types]
                    ]
                ]
            }
            response {
                throttle_time_ms error_code error_message
                responses [
                    topic_id
                    partitions [
                        partition_index error_code error_message current_leader { leader_id leader_epoch }
                    ]
                ]
                node_endpoints [node_id host port rack]
            }
        },
        case! { share_fetch::ShareFetchRequest, ShareFetchResponse:
            request {
                group_id member_id share_session_epoch max_wait_ms min_bytes max_bytes max_records
                batch_size
                topics [
                    topic_id
                    partitions [
                        partition_index
                        acknowledgement_batches [first_offset last_offset acknowledge_types]
                    ]
                ]
                forgotten_topics_data [topic_id partitions]
            }
            response {
                throttle_time_ms error_code error_message acquisition_lock_timeout_ms
                responses [
                    topic_id
                    partitions [
                        partition_index error_code error_message acknowledge_error_code
                        acknowledge_error_message current_leader { leader_id leader_epoch } records
                        acquired_records [first_offset last_offset delivery_count]
                    ]
                ]
                node_endpoints [node_id host port rack]
            }
        },
        case! { share_group_describe::ShareGroupDescribeRequest, ShareGroupDescribeResponse:
            request { group_ids include_authorized_operations }
            response {
                throttle_time_ms
                groups [
                    error_code error_message group_id group_state group_epoch assignment_epoch
                    assignor_name
                    members [
                        member_id rack_id member_epoch client_id client_host subscribed_topic_names
                        assignment { topic_partitions [topic_id topic_name partitions] }
                    ]
                    authorized_operations
                ]
            }
        },
        case! { share_group_heartbeat::ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse:
            request { group_id member_id member_epoch rack_id subscribed_topic_names }
            response {
                throttle_time_ms error_code error_message member_id member_epoch
                heartbeat_interval_ms
                assignment? { topic_partitions [topic_id partitions] }
            }
        },
    ]
}
