use std::fmt;

use super::ErrorKind;

/// An error code of the Kafka protocol. Codes without a constant here keep their number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[doc(alias = "RDKafkaErrorCode")]
#[doc(alias = "rd_kafka_resp_err_t")]
#[doc(alias = "kerr")]
pub struct ErrorCode(i16);

impl ErrorCode {
    /// The code with this number.
    pub const fn new(code: i16) -> Self {
        Self(code)
    }

    /// The number on the wire.
    pub const fn get(self) -> i16 {
        self.0
    }

    pub(crate) fn kind(self) -> ErrorKind {
        match self {
            Self::UNKNOWN_TOPIC_OR_PARTITION | Self::UNKNOWN_TOPIC_ID => ErrorKind::UnknownTopic,
            Self::TOPIC_AUTHORIZATION_FAILED
            | Self::GROUP_AUTHORIZATION_FAILED
            | Self::CLUSTER_AUTHORIZATION_FAILED
            | Self::TRANSACTIONAL_ID_AUTHORIZATION_FAILED => ErrorKind::Authorization,
            Self::SASL_AUTHENTICATION_FAILED
            | Self::UNSUPPORTED_SASL_MECHANISM
            | Self::ILLEGAL_SASL_STATE => ErrorKind::Authentication,
            Self::UNSUPPORTED_VERSION
            | Self::UNSUPPORTED_COMPRESSION_TYPE
            | Self::SECURITY_DISABLED => ErrorKind::Unsupported,
            Self::MESSAGE_TOO_LARGE | Self::RECORD_LIST_TOO_LARGE => ErrorKind::TooLarge,
            Self::INVALID_TOPIC_EXCEPTION | Self::INVALID_RECORD | Self::INVALID_TIMESTAMP => {
                ErrorKind::InvalidInput
            }
            Self::PRODUCER_FENCED | Self::FENCED_INSTANCE_ID | Self::UNRELEASED_INSTANCE_ID => {
                ErrorKind::Fenced
            }
            Self::OFFSET_OUT_OF_RANGE => ErrorKind::OutOfRange,
            _ => ErrorKind::Broker,
        }
    }

    /// What to try, for the codes whose name does not say.
    pub(super) fn hint(self) -> Option<&'static str> {
        Some(match self {
            _ if self.kind() == ErrorKind::Authorization => "the login lacks an ACL for this",
            Self::INVALID_TOPIC_EXCEPTION => {
                "a topic's name is 1 to 249 letters, digits, `.`, `_` and `-`"
            }
            Self::NOT_ENOUGH_REPLICAS => {
                "fewer replicas are in sync than the topic's min.insync.replicas"
            }
            Self::MESSAGE_TOO_LARGE => "see the topic's max.message.bytes",
            Self::INVALID_SESSION_TIMEOUT => {
                "see the broker's group.min.session.timeout.ms and its maximum"
            }
            Self::INVALID_PRODUCER_ID_MAPPING => {
                "the transactional id expired, after transactional.id.expiration.ms without a transaction"
            }
            Self::INVALID_TRANSACTION_TIMEOUT => "see the broker's transaction.max.timeout.ms",
            Self::INCONSISTENT_GROUP_PROTOCOL => {
                "the group's members have no assignor in common with this one"
            }
            Self::INVALID_RECORD_STATE => {
                "the lock of one of the records had expired, or the group forbids renewing it"
            }
            Self::SHARE_SESSION_LIMIT_REACHED => "see the broker's group.share.max.share.sessions",
            _ => return None,
        })
    }
}

impl From<ErrorCode> for i16 {
    fn from(code: ErrorCode) -> Self {
        code.0
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => f.write_str(name),
            None => write!(f, "error code {}", self.0),
        }
    }
}

impl fmt::Debug for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

macro_rules! codes {
    (@retriable) => { true };
    ($($name:ident = $code:literal $(, $retriable:ident)?;)*) => {
        impl ErrorCode {
            $(
                #[doc = concat!("Code ", $code, ".")]
                pub const $name: Self = Self($code);
            )*

            fn name(self) -> Option<&'static str> {
                match self {
                    $(Self::$name => Some(stringify!($name)),)*
                    _ => None,
                }
            }

            /// Whether the same request may succeed later, perhaps on another broker.
            pub(crate) fn is_retriable(self) -> bool {
                match self {
                    $($(Self::$name => codes!(@$retriable),)?)*
                    _ => false,
                }
            }
        }
    };
}

codes! {
    UNKNOWN_SERVER_ERROR = -1;
    NONE = 0;
    OFFSET_OUT_OF_RANGE = 1;
    CORRUPT_MESSAGE = 2, retriable;
    UNKNOWN_TOPIC_OR_PARTITION = 3, retriable;
    LEADER_NOT_AVAILABLE = 5, retriable;
    NOT_LEADER_OR_FOLLOWER = 6, retriable;
    REQUEST_TIMED_OUT = 7, retriable;
    BROKER_NOT_AVAILABLE = 8, retriable;
    REPLICA_NOT_AVAILABLE = 9, retriable;
    MESSAGE_TOO_LARGE = 10;
    OFFSET_METADATA_TOO_LARGE = 12;
    NETWORK_EXCEPTION = 13, retriable;
    COORDINATOR_LOAD_IN_PROGRESS = 14, retriable;
    COORDINATOR_NOT_AVAILABLE = 15, retriable;
    NOT_COORDINATOR = 16, retriable;
    INVALID_TOPIC_EXCEPTION = 17;
    RECORD_LIST_TOO_LARGE = 18;
    NOT_ENOUGH_REPLICAS = 19, retriable;
    NOT_ENOUGH_REPLICAS_AFTER_APPEND = 20, retriable;
    INVALID_REQUIRED_ACKS = 21;
    ILLEGAL_GENERATION = 22;
    INCONSISTENT_GROUP_PROTOCOL = 23;
    INVALID_GROUP_ID = 24;
    UNKNOWN_MEMBER_ID = 25;
    INVALID_SESSION_TIMEOUT = 26;
    REBALANCE_IN_PROGRESS = 27;
    INVALID_COMMIT_OFFSET_SIZE = 28;
    TOPIC_AUTHORIZATION_FAILED = 29;
    GROUP_AUTHORIZATION_FAILED = 30;
    CLUSTER_AUTHORIZATION_FAILED = 31;
    INVALID_TIMESTAMP = 32;
    UNSUPPORTED_SASL_MECHANISM = 33;
    ILLEGAL_SASL_STATE = 34;
    UNSUPPORTED_VERSION = 35;
    TOPIC_ALREADY_EXISTS = 36;
    INVALID_PARTITIONS = 37;
    INVALID_REPLICATION_FACTOR = 38;
    INVALID_REPLICA_ASSIGNMENT = 39;
    INVALID_CONFIG = 40;
    NOT_CONTROLLER = 41, retriable;
    INVALID_REQUEST = 42;
    UNSUPPORTED_FOR_MESSAGE_FORMAT = 43;
    POLICY_VIOLATION = 44;
    OUT_OF_ORDER_SEQUENCE_NUMBER = 45;
    DUPLICATE_SEQUENCE_NUMBER = 46;
    INVALID_PRODUCER_EPOCH = 47;
    INVALID_TXN_STATE = 48;
    INVALID_PRODUCER_ID_MAPPING = 49;
    INVALID_TRANSACTION_TIMEOUT = 50;
    CONCURRENT_TRANSACTIONS = 51, retriable;
    TRANSACTION_COORDINATOR_FENCED = 52;
    TRANSACTIONAL_ID_AUTHORIZATION_FAILED = 53;
    SECURITY_DISABLED = 54;
    OPERATION_NOT_ATTEMPTED = 55;
    KAFKA_STORAGE_ERROR = 56, retriable;
    LOG_DIR_NOT_FOUND = 57;
    SASL_AUTHENTICATION_FAILED = 58;
    UNKNOWN_PRODUCER_ID = 59;
    REASSIGNMENT_IN_PROGRESS = 60;
    NON_EMPTY_GROUP = 68;
    GROUP_ID_NOT_FOUND = 69;
    FETCH_SESSION_ID_NOT_FOUND = 70, retriable;
    INVALID_FETCH_SESSION_EPOCH = 71, retriable;
    LISTENER_NOT_FOUND = 72, retriable;
    TOPIC_DELETION_DISABLED = 73;
    FENCED_LEADER_EPOCH = 74, retriable;
    UNKNOWN_LEADER_EPOCH = 75, retriable;
    UNSUPPORTED_COMPRESSION_TYPE = 76;
    OFFSET_NOT_AVAILABLE = 78, retriable;
    MEMBER_ID_REQUIRED = 79;
    PREFERRED_LEADER_NOT_AVAILABLE = 80, retriable;
    GROUP_MAX_SIZE_REACHED = 81;
    FENCED_INSTANCE_ID = 82;
    ELIGIBLE_LEADERS_NOT_AVAILABLE = 83, retriable;
    ELECTION_NOT_NEEDED = 84, retriable;
    NO_REASSIGNMENT_IN_PROGRESS = 85;
    GROUP_SUBSCRIBED_TO_TOPIC = 86;
    INVALID_RECORD = 87;
    UNSTABLE_OFFSET_COMMIT = 88, retriable;
    THROTTLING_QUOTA_EXCEEDED = 89, retriable;
    PRODUCER_FENCED = 90;
    RESOURCE_NOT_FOUND = 91;
    DUPLICATE_RESOURCE = 92;
    UNACCEPTABLE_CREDENTIAL = 93;
    UNKNOWN_TOPIC_ID = 100, retriable;
    INCONSISTENT_TOPIC_ID = 103, retriable;
    INCONSISTENT_CLUSTER_ID = 104;
    TRANSACTIONAL_ID_NOT_FOUND = 105;
    FETCH_SESSION_TOPIC_ID_ERROR = 106, retriable;
    FENCED_MEMBER_EPOCH = 110;
    UNRELEASED_INSTANCE_ID = 111;
    UNSUPPORTED_ASSIGNOR = 112;
    STALE_MEMBER_EPOCH = 113;
    TRANSACTION_ABORTABLE = 120;
    INVALID_RECORD_STATE = 121;
    SHARE_SESSION_NOT_FOUND = 122, retriable;
    INVALID_SHARE_SESSION_EPOCH = 123, retriable;
    FENCED_STATE_EPOCH = 124;
    INVALID_REGULAR_EXPRESSION = 128;
    REBOOTSTRAP_REQUIRED = 129, retriable;
    SHARE_SESSION_LIMIT_REACHED = 133, retriable;
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// The codes whose exception is a `RetriableException`, in `Errors` of kafka-clients 4.4.0.
    const RETRIABLE_IN_JAVA: [i16; 32] = [
        2, 3, 5, 6, 7, 9, 13, 14, 15, 16, 19, 20, 41, 51, 56, 70, 71, 72, 74, 75, 78, 80, 83, 84,
        88, 89, 100, 103, 106, 122, 123, 133,
    ];

    /// Another broker can answer after either of these.
    const RETRIABLE_ONLY_HERE: [ErrorCode; 2] =
        [ErrorCode::BROKER_NOT_AVAILABLE, ErrorCode::REBOOTSTRAP_REQUIRED];

    #[test]
    fn the_retriable_codes_are_those_of_the_java_client() {
        let ours = (i16::MIN..=i16::MAX).filter(|&code| ErrorCode::new(code).is_retriable());
        let expected = RETRIABLE_IN_JAVA.into_iter().chain(RETRIABLE_ONLY_HERE.map(ErrorCode::get));
        assert_eq!(BTreeSet::from_iter(ours), BTreeSet::from_iter(expected));
    }
}
