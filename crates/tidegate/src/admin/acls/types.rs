//! The protocol's codes for the parts of an ACL.

use crate::admin::codes::codes;

codes! {
    /// The kind of thing that an ACL protects.
    ResourceType {
        /// Topics.
        TOPIC = 2,
        /// Groups.
        GROUP = 3,
        /// The cluster as a whole.
        CLUSTER = 4,
        /// Transactional ids.
        TRANSACTIONAL_ID = 5,
        /// Delegation tokens.
        DELEGATION_TOKEN = 6,
        /// Users, for whom others may handle tokens.
        USER = 7,
    }
}

codes! {
    /// How an ACL's resource name is read.
    PatternType {
        /// As a whole name, where `*` stands for every name.
        LITERAL = 3,
        /// As the beginning of names.
        PREFIXED = 4,
    }
}

codes! {
    /// What an ACL allows or denies.
    AclOperation {
        /// Everything.
        ALL = 2,
        /// Fetching from a topic, or being in a group.
        READ = 3,
        /// Producing to a topic, or using a transactional id.
        WRITE = 4,
        /// Creating topics.
        CREATE = 5,
        /// Deleting topics, records, groups or offsets.
        DELETE = 6,
        /// Adding partitions, or changing ACLs and users.
        ALTER = 7,
        /// Seeing metadata and offsets.
        DESCRIBE = 8,
        /// What brokers ask of each other.
        CLUSTER_ACTION = 9,
        /// Reading configs and quotas.
        DESCRIBE_CONFIGS = 10,
        /// Changing configs and quotas.
        ALTER_CONFIGS = 11,
        /// Producing idempotently, before Kafka 2.8.
        IDEMPOTENT_WRITE = 12,
        /// Creating delegation tokens for a user.
        CREATE_TOKENS = 13,
        /// Seeing a user's delegation tokens.
        DESCRIBE_TOKENS = 14,
    }
}

codes! {
    /// Whether an ACL allows or denies.
    #[doc(alias = "AclPermissionType")]
    Permission {
        /// It denies, whatever others allow.
        DENY = 2,
        /// It allows.
        ALLOW = 3,
    }
}
