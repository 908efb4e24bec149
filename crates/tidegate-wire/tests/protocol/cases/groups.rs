//! The APIs of consumer groups.

use super::{Case, case};

pub(super) fn cases() -> Vec<Case> {
    vec![
        case! { consumer_group_describe::ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse:
            request { group_ids include_authorized_operations }
            response {
                throttle_time_ms
                groups [
                    error_code error_message group_id group_state group_epoch assignment_epoch
                    assignor_name
                    members [
                        member_id instance_id rack_id member_epoch client_id client_host
                        subscribed_topic_names subscribed_topic_regex
                        assignment { topic_partitions [topic_id topic_name partitions] }
                        target_assignment { topic_partitions [topic_id topic_name partitions] }
                        member_type(1..)
                    ]
                    authorized_operations
                ]
            }
        },
        case! { consumer_group_heartbeat::ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse:
            request {
                group_id member_id member_epoch instance_id rack_id rebalance_timeout_ms
                subscribed_topic_names subscribed_topic_regex(1..) server_assignor
                topic_partitions [topic_id partitions]
            }
            response {
                throttle_time_ms error_code error_message member_id member_epoch
                heartbeat_interval_ms
                assignment? { topic_partitions [topic_id partitions] }
            }
        },
        case! { delete_groups::DeleteGroupsRequest, DeleteGroupsResponse:
            request { groups_names }
            response { throttle_time_ms results [group_id error_code] }
        },
        case! { describe_groups::DescribeGroupsRequest, DescribeGroupsResponse:
            request { groups include_authorized_operations(3..) }
            response {
                throttle_time_ms(1..)
                groups [
                    error_code error_message(6..) group_id group_state protocol_type protocol_data
                    members [
                        member_id group_instance_id(4..) client_id client_host member_metadata
                        member_assignment
                    ]
                    authorized_operations(3..)
                ]
            }
        },
        case! { find_coordinator::FindCoordinatorRequest, FindCoordinatorResponse:
            request { key(..=3) key_type(1..) coordinator_keys(4..) }
            response {
                throttle_time_ms(1..) error_code(..=3) error_message(1..=3) node_id(..=3) host(..=3)
                port(..=3)
                coordinators(4..) [key node_id host port error_code error_message]
            }
        },
        case! { heartbeat::HeartbeatRequest, HeartbeatResponse:
            request { group_id generation_id member_id group_instance_id(3..) }
            response { throttle_time_ms(1..) error_code }
        },
        case! { join_group::JoinGroupRequest, JoinGroupResponse:
            request {
                group_id session_timeout_ms rebalance_timeout_ms(1..) member_id
                group_instance_id(5..) protocol_type
                protocols [name metadata]
                reason(8..)
            }
            response {
                throttle_time_ms(2..) error_code generation_id protocol_type(7..) protocol_name
                leader skip_assignment(9..) member_id
                members [member_id group_instance_id(5..) metadata]
            }
        },
        case! { leave_group::LeaveGroupRequest, LeaveGroupResponse:
            request { group_id member_id(..=2) members(3..) [member_id group_instance_id reason(5..)] }
            response {
                throttle_time_ms(1..) error_code
                members(3..) [member_id group_instance_id error_code]
            }
        },
        case! { list_groups::ListGroupsRequest, ListGroupsResponse:
            request { states_filter(4..) types_filter(5..) }
            response {
                throttle_time_ms(1..) error_code
                groups [group_id protocol_type group_state(4..) group_type(5..)]
            }
        },
        case! { offset_commit::OffsetCommitRequest, OffsetCommitResponse:
            request {
                group_id generation_id_or_member_epoch member_id group_instance_id(7..)
                retention_time_ms(..=4)
                topics [
                    name
                    partitions [
                        partition_index committed_offset committed_leader_epoch(6..)
                        committed_metadata
                    ]
                ]
            }
            response { throttle_time_ms(3..) topics [name partitions [partition_index error_code]] }
        },
        case! { offset_delete::OffsetDeleteRequest, OffsetDeleteResponse:
            request { group_id topics [name partitions [partition_index]] }
            response {
                error_code throttle_time_ms
                topics [name partitions [partition_index error_code]]
            }
        },
        case! { offset_fetch::OffsetFetchRequest, OffsetFetchResponse:
            request {
                group_id(..=7)
                topics(..=7) [name partition_indexes]
                groups(8..) [
                    group_id member_id(9..) member_epoch(9..)
                    topics [name partition_indexes]
                ]
                require_stable(7..)
            }
            response {
                throttle_time_ms(3..)
                topics(..=7) [
                    name
                    partitions [
                        partition_index committed_offset committed_leader_epoch(5..) metadata
                        error_code
                    ]
                ]
                error_code(2..=7)
                groups(8..) [
                    group_id
                    topics [
                        name
                        partitions [
                            partition_index committed_offset committed_leader_epoch metadata
                            error_code
                        ]
                    ]
                    error_code
                ]
            }
        },
        case! { sync_group::SyncGroupRequest, SyncGroupResponse:
            request {
                group_id generation_id member_id group_instance_id(3..) protocol_type(5..)
                protocol_name(5..)
                assignments [member_id assignment]
            }
            response {
                throttle_time_ms(1..) error_code protocol_type(5..) protocol_name(5..) assignment
            }
        },
    ]
}
