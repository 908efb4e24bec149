//! What is generated, and what the schemas cannot say.

/// The release whose schemas are read.
pub(super) const KAFKA_VERSION: &str = "4.4.0";

/// The APIs that the client calls.
pub(super) const APIS: &[&str] = &[
    "AddOffsetsToTxn",
    "AddPartitionsToTxn",
    "AlterClientQuotas",
    "AlterConfigs",
    "AlterPartitionReassignments",
    "AlterReplicaLogDirs",
    "AlterShareGroupOffsets",
    "AlterUserScramCredentials",
    "ApiVersions",
    "ConsumerGroupDescribe",
    "ConsumerGroupHeartbeat",
    "CreateAcls",
    "CreatePartitions",
    "CreateTopics",
    "DeleteAcls",
    "DeleteGroups",
    "DeleteRecords",
    "DeleteShareGroupOffsets",
    "DeleteTopics",
    "DescribeAcls",
    "DescribeClientQuotas",
    "DescribeConfigs",
    "DescribeGroups",
    "DescribeLogDirs",
    "DescribeProducers",
    "DescribeShareGroupOffsets",
    "DescribeTransactions",
    "DescribeUserScramCredentials",
    "ElectLeaders",
    "EndTxn",
    "Fetch",
    "FindCoordinator",
    "Heartbeat",
    "IncrementalAlterConfigs",
    "InitProducerId",
    "JoinGroup",
    "LeaveGroup",
    "ListGroups",
    "ListOffsets",
    "ListPartitionReassignments",
    "ListTransactions",
    "Metadata",
    "OffsetCommit",
    "OffsetDelete",
    "OffsetFetch",
    "OffsetForLeaderEpoch",
    "Produce",
    "SaslAuthenticate",
    "SaslHandshake",
    "ShareAcknowledge",
    "ShareFetch",
    "ShareGroupDescribe",
    "ShareGroupHeartbeat",
    "SyncGroup",
    "TxnOffsetCommit",
    "WriteTxnMarkers",
];

/// What the members of a classic consumer group tell each other.
pub(super) const CONSUMER_PROTOCOL: [&str; 2] =
    ["ConsumerProtocolSubscription", "ConsumerProtocolAssignment"];

/// The fields that `Debug` hides, by message and name. Any config value may be a password.
pub(super) const SECRETS: &[(&str, &str)] = &[
    ("AlterConfigsRequest", "Value"),
    ("AlterUserScramCredentialsRequest", "Salt"),
    ("AlterUserScramCredentialsRequest", "SaltedPassword"),
    ("CreateTopicsRequest", "Value"),
    ("IncrementalAlterConfigsRequest", "Value"),
    ("SaslAuthenticateRequest", "AuthBytes"),
    ("SaslAuthenticateResponse", "AuthBytes"),
];

/// New names for structs that would clash with one in the request: message, old name, new name.
pub(super) const RENAMES: &[(&str, &str, &str)] =
    &[("AlterClientQuotasResponse", "EntryData", "EntryResult")];
