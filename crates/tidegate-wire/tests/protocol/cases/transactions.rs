//! The APIs that inspect and abort other producers' transactions.

use super::{Case, case};

pub(super) fn cases() -> Vec<Case> {
    vec![
        case! { describe_producers::DescribeProducersRequest, DescribeProducersResponse:
            request { topics [name partition_indexes] }
            response {
                throttle_time_ms
                topics [
                    name
                    partitions [
                        partition_index error_code error_message
                        active_producers [
                            producer_id producer_epoch last_sequence last_timestamp
                            coordinator_epoch current_txn_start_offset
                        ]
                    ]
                ]
            }
        },
        case! { describe_transactions::DescribeTransactionsRequest, DescribeTransactionsResponse:
            request { transactional_ids }
            response {
                throttle_time_ms
                transaction_states [
                    error_code transactional_id transaction_state transaction_timeout_ms
                    transaction_start_time_ms producer_id producer_epoch topics [topic partitions]
                ]
            }
        },
        case! { list_transactions::ListTransactionsRequest, ListTransactionsResponse:
            request {
                state_filters producer_id_filters duration_filter(1..) transactional_id_pattern(2..)
            }
            response {
                throttle_time_ms error_code unknown_state_filters
                transaction_states [transactional_id producer_id transaction_state]
            }
        },
        case! { write_txn_markers::WriteTxnMarkersRequest, WriteTxnMarkersResponse:
            request {
                markers [
                    producer_id producer_epoch transaction_result coordinator_epoch
                    topics [name partition_indexes]
                ]
            }
            response { markers [producer_id topics [name partitions [partition_index error_code]]] }
        },
    ]
}
