//! Choices that both peers understand.

use serde::Serialize;

/// Which other client a peer is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PeerKind {
    /// Apache Kafka's own client.
    Java,
    /// librdkafka, through the `rdkafka` crate.
    Librdkafka,
}

/// How a peer compresses its batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Codec {
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

impl Codec {
    /// Every codec.
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];
}

/// What becomes of a transaction once its records are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum TransactionEnd {
    /// It is committed.
    Commit,
    /// It is aborted.
    Abort,
    /// It stays open, for a later call with the same id to add to or end.
    Open,
}

/// Which transactional records a peer reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Isolation {
    /// Committed ones, up to the last stable offset.
    ReadCommitted,
    /// All of them.
    ReadUncommitted,
}

/// A group protocol and its assignor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// The consumer protocol of KIP-848, where the broker assigns.
    Consumer,
    /// The classic protocol with the range assignor.
    Range,
    /// The classic protocol with the round-robin assignor.
    RoundRobin,
    /// The classic protocol with the cooperative-sticky assignor.
    CooperativeSticky,
}

impl Protocol {
    pub(super) fn properties(self, kind: PeerKind) -> Vec<(&'static str, String)> {
        let (java, librdkafka) = match self {
            Self::Consumer => return vec![("group.protocol", "consumer".into())],
            Self::Range => ("RangeAssignor", "range"),
            Self::RoundRobin => ("RoundRobinAssignor", "roundrobin"),
            Self::CooperativeSticky => ("CooperativeStickyAssignor", "cooperative-sticky"),
        };
        let assignor = match kind {
            PeerKind::Java => format!("org.apache.kafka.clients.consumer.{java}"),
            PeerKind::Librdkafka => librdkafka.into(),
        };
        vec![
            ("group.protocol", "classic".into()),
            ("partition.assignment.strategy", assignor),
            // A classic member learns of a rebalance from its heartbeat.
            ("heartbeat.interval.ms", "200".into()),
        ]
    }
}
