//! The APIs that administer a cluster.

use super::{Case, case};

pub(super) fn cases() -> Vec<Case> {
    vec![
        case! { alter_client_quotas::AlterClientQuotasRequest, AlterClientQuotasResponse:
            request { entries [entity [entity_type entity_name] ops [key value remove]] validate_only }
            response {
                throttle_time_ms
                entries [error_code error_message entity [entity_type entity_name]]
            }
        },
        case! { alter_configs::AlterConfigsRequest, AlterConfigsResponse:
            request { resources [resource_type resource_name configs [name value]] validate_only }
            response {
                throttle_time_ms
                responses [error_code error_message resource_type resource_name]
            }
        },
        case! { alter_user_scram_credentials::AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse:
            request {
                deletions [name mechanism]
                upsertions [name mechanism iterations salt salted_password]
            }
            response { throttle_time_ms results [user error_code error_message] }
        },
        case! { create_acls::CreateAclsRequest, CreateAclsResponse:
            request {
                creations [
                    resource_type resource_name resource_pattern_type principal host operation
                    permission_type
                ]
            }
            response { throttle_time_ms results [error_code error_message] }
        },
        case! { create_partitions::CreatePartitionsRequest, CreatePartitionsResponse:
            request { topics [name count assignments [broker_ids]] timeout_ms validate_only }
            response { throttle_time_ms results [name error_code error_message] }
        },
        case! { create_topics::CreateTopicsRequest, CreateTopicsResponse:
            request {
                topics [
                    name num_partitions replication_factor
                    assignments [partition_index broker_ids]
                    configs [name value]
                ]
                timeout_ms validate_only
            }
            response {
                throttle_time_ms
                topics [
                    name topic_id(7..) error_code error_message topic_config_error_code(5..)
                    num_partitions(5..) replication_factor(5..)
                    configs(5..) [name value read_only config_source is_sensitive]
                ]
            }
        },
        case! { delete_acls::DeleteAclsRequest, DeleteAclsResponse:
            request {
                filters [
                    resource_type_filter resource_name_filter pattern_type_filter principal_filter
                    host_filter operation permission_type
                ]
            }
            response {
                throttle_time_ms
                filter_results [
                    error_code error_message
                    matching_acls [
                        error_code error_message resource_type resource_name pattern_type principal
                        host operation permission_type
                    ]
                ]
            }
        },
        case! { delete_records::DeleteRecordsRequest, DeleteRecordsResponse:
            request { topics [name partitions [partition_index offset]] timeout_ms }
            response {
                throttle_time_ms
                topics [name partitions [partition_index low_watermark error_code]]
            }
        },
        case! { delete_topics::DeleteTopicsRequest, DeleteTopicsResponse:
            request { topics(6..) [name topic_id] topic_names(..=5) timeout_ms }
            response { throttle_time_ms responses [name topic_id(6..) error_code error_message(5..)] }
        },
        case! { describe_acls::DescribeAclsRequest, DescribeAclsResponse:
            request {
                resource_type_filter resource_name_filter pattern_type_filter principal_filter
                host_filter operation permission_type
            }
            response {
                throttle_time_ms error_code error_message
                resources [
                    resource_type resource_name pattern_type
                    acls [principal host operation permission_type]
                ]
            }
        },
        case! { describe_client_quotas::DescribeClientQuotasRequest, DescribeClientQuotasResponse:
            request { components [entity_type match_type] strict }
            response {
                throttle_time_ms error_code error_message
                entries [entity [entity_type entity_name] values [key value]]
            }
        },
        case! { describe_configs::DescribeConfigsRequest, DescribeConfigsResponse:
            request {
                resources [resource_type resource_name configuration_keys]
                include_synonyms include_documentation(3..)
            }
            response {
                throttle_time_ms
                results [
                    error_code error_message resource_type resource_name
                    configs [
                        name value read_only config_source is_sensitive
                        synonyms [name value source]
                        config_type(3..) documentation(3..)
                    ]
                ]
            }
        },
        case! { describe_user_scram_credentials::DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse:
            request { users [name] }
            response {
                throttle_time_ms error_code error_message
                results [user error_code error_message credential_infos [mechanism iterations]]
            }
        },
        case! { incremental_alter_configs::IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse:
            request {
                resources [resource_type resource_name configs [name config_operation value]]
                validate_only
            }
            response {
                throttle_time_ms
                responses [error_code error_message resource_type resource_name]
            }
        },
    ]
}
