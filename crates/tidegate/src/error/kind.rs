/// The classes of [`Error`](crate::Error).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is invalid, or at odds with another.
    #[doc(alias = "ConfigException")]
    Config,
    /// An argument or a record is invalid.
    InvalidInput,
    /// A broker's host name could not be resolved.
    Dns,
    /// A broker could not be reached, or the connection to it broke.
    Network,
    /// A deadline passed. The last cause says what stood in the way.
    #[doc(alias = "TimeoutException", alias = "MessageTimedOut")]
    Timeout,
    /// TLS could not be set up, or only one side expects it.
    #[doc(alias = "SslAuthenticationException")]
    Tls,
    /// The broker did not accept the login.
    #[doc(alias = "AuthenticationException")]
    Authentication,
    /// The login lacks a permission.
    #[doc(alias = "AuthorizationException")]
    Authorization,
    /// A reply made no sense.
    Protocol,
    /// The broker is too old for what was asked, or has it turned off.
    #[doc(alias = "UnsupportedVersionException")]
    Unsupported,
    /// A broker refused for a reason that has no kind of its own: see [`Error::code`](crate::Error::code).
    Broker,
    /// The topic or partition does not exist.
    #[doc(alias = "UnknownTopicOrPartitionException")]
    UnknownTopic,
    /// The producer has no room now. `send` would have waited.
    #[doc(alias = "QueueFull")]
    #[doc(alias = "BufferExhaustedException")]
    #[doc(alias = "ErrMaxBuffered")]
    Full,
    /// A record, batch or reply is over a limit.
    #[doc(alias = "RecordTooLargeException", alias = "MessageSizeTooLarge")]
    TooLarge,
    /// The client or the handle is closed.
    #[doc(alias = "ErrClientClosed")]
    Closed,
    /// The position is not in the log: its records were deleted, or do not exist yet.
    #[doc(alias = "OffsetOutOfRangeException")]
    OutOfRange,
    /// The log no longer holds what was read from it: it was truncated, or its topic was created anew.
    #[doc(alias = "LogTruncationException", alias = "ErrDataLoss")]
    Diverged,
    /// Fetched data cannot be decoded, or fails its checksum.
    #[doc(alias = "CorruptRecordException")]
    Corrupt,
    /// A record's `Ack` was dropped, or an output that it waited for failed.
    Unacknowledged,
    /// The partition is no longer assigned to this consumer, or a share consumer has lost its lock on the record.
    #[doc(alias = "CommitFailedException")]
    Revoked,
    /// Another instance has taken over this transactional id or group instance id.
    #[doc(alias = "ProducerFencedException")]
    #[doc(alias = "FencedInstanceIdException")]
    Fenced,
    /// The transaction was aborted: none of it took effect.
    #[doc(alias = "TransactionAbortedException")]
    Aborted,
    /// The operation may or may not have taken effect.
    OutcomeUnknown,
    /// A handler or another callback of yours failed. Its error is the last cause.
    Handler,
    /// `close` left work undone.
    Incomplete,
}
