//! The APIs that move replicas and leaders.

use super::{Case, case};

pub(super) fn cases() -> Vec<Case> {
    vec![
        case! { alter_partition_reassignments::AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse:
            request {
                timeout_ms allow_replication_factor_change(1..)
                topics [name partitions [partition_index replicas]]
            }
            response {
                throttle_time_ms allow_replication_factor_change(1..) error_code error_message
                responses [name partitions [partition_index error_code error_message]]
            }
        },
        case! { alter_replica_log_dirs::AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse:
            request { dirs [path topics [name partitions]] }
            response { throttle_time_ms results [topic_name partitions [partition_index error_code]] }
        },
        case! { describe_log_dirs::DescribeLogDirsRequest, DescribeLogDirsResponse:
            request { topics [topic partitions] }
            response {
                throttle_time_ms error_code(3..)
                results [
                    error_code log_dir total_bytes(4..) usable_bytes(4..)
                    topics [name partitions [partition_index partition_size offset_lag is_future_key]]
                ]
            }
        },
        case! { elect_leaders::ElectLeadersRequest, ElectLeadersResponse:
            request { election_type(1..) topic_partitions [topic partitions] timeout_ms }
            response {
                throttle_time_ms error_code(1..)
                replica_election_results [topic partition_result [partition_id error_code error_message]]
            }
        },
        case! { list_partition_reassignments::ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse:
            request { timeout_ms topics [name partition_indexes] }
            response {
                throttle_time_ms error_code error_message
                topics [name partitions [partition_index replicas adding_replicas removing_replicas]]
            }
        },
    ]
}
