//! The settings of a member of a consumer group.

use std::sync::Arc;
use std::time::Duration;

use super::Config;
use super::macros::settings;
use crate::error::{Error, Result};

/// The longest string that every version of the protocol can carry.
const MAX_NAME: usize = i16::MAX as usize;

/// Heartbeats come three times in a session, so a shorter one would have the member do little else.
const MIN_SESSION_TIMEOUT: Duration = Duration::from_millis(100);

/// The name of the broker's assignor that divides topics of equal size alike.
pub(crate) const RANGE: &str = "range";

settings! {
    #[derive(Clone, Debug)]
    pub(crate) struct GroupSettings {
        group: Arc<str> = Arc::default(),
        rack: Option<String> = None,
        /// In order of preference.
        assignors: Vec<Assignor> = Vec::new(),
        /// Whether to find out when the whole group is stable, which costs extra requests.
        report_stable: bool = false,
        is_co_partitioned: bool = false,
    }

    macro group_setters(self.settings.group) {
        /// Insists on one protocol. By default that of KIP-848 is used where the cluster and the group
        /// allow it, and the classic one elsewhere.
        #[doc(alias = "group.protocol")]
        protocol: Option<Protocol> = None => |protocol: Protocol| Some(protocol),

        /// Selects the protocol of KIP-848, and asks for one of the broker's assignors, such as `range`.
        #[doc(alias = "group.remote.assignor")]
        server_assignor: Option<String> = None => |name: impl Into<String>| Some(name.into()),

        /// Makes this a static member: when it closes, its partitions wait a session timeout for a
        /// consumer with the same id, so that a restart causes no rebalance. Each member needs its own.
        ///
        /// Before Kafka 2.3 it is ignored, with a warning.
        #[doc(alias = "group.instance.id")]
        instance_id: Option<String> = None => |id: impl Into<String>| Some(id.into()),

        /// How long the member may be out of touch with the coordinator before its partitions are lost.
        /// The default is 45 s, and the least is 100 ms.
        ///
        /// Under KIP-848 the broker has its own figure, `group.consumer.session.timeout.ms`, which it
        /// does not disclose. This one must be no longer, or a member that is cut off reads on too long.
        #[doc(alias = "session.timeout.ms")]
        // Equal to the broker's default for KIP-848.
        session_timeout: Duration = Duration::from_secs(45),

        /// How often a classic member sends a heartbeat, and so how soon it hears of a rebalance. The
        /// default is 3 s. Under KIP-848 the broker decides. Neither exceeds a third of the session timeout.
        #[doc(alias = "heartbeat.interval.ms")]
        heartbeat_interval: Duration = Duration::from_secs(3),

        /// How long the coordinator waits for this member in a rebalance. The default is 60 s.
        #[doc(alias = "max.poll.interval.ms")]
        rebalance_timeout: Duration = Duration::from_secs(60),
    } and {
        /// Selects the classic protocol, and offers this assignor. Call it again to offer more, in order
        /// of preference. Rebalances are incremental only if nothing but
        /// [`CooperativeSticky`](Assignor::CooperativeSticky) is offered.
        ///
        /// By default a classic member offers that one, and, if the group has none of it, the other two.
        /// librdkafka offers only those two by default, and cannot join a group that is already
        /// cooperative. To share a group with it in any order, offer [`Range`](Assignor::Range).
        #[doc(alias = "partition.assignment.strategy", alias = "Balancers")]
        pub fn assignor(mut self, assignor: Assignor) -> Self {
            if !self.settings.group.assignors.contains(&assignor) {
                self.settings.group.assignors.push(assignor);
            }
            self
        }
    }
}

impl GroupSettings {
    /// Leaves the protocol and assignors unset until [`inherit_assignment`](Self::inherit_assignment), so that those
    /// named in code replace the client's and are not added to them.
    pub(crate) fn new(group: &str, config: &Config) -> Self {
        Self {
            group: group.into(),
            rack: config.rack.clone(),
            protocol: None,
            assignors: Vec::new(),
            server_assignor: None,
            ..config.consumer.group.clone()
        }
    }

    /// Takes the protocol and assignors from the client's properties, unless code has chosen otherwise.
    pub(crate) fn inherit_assignment(&mut self, config: &Config) {
        let inherited = &config.consumer.group;
        let names_assignor = !self.assignors.is_empty() || self.server_assignor.is_some();
        let names_other_protocol = self.protocol.is_some() && self.protocol != inherited.protocol;
        if names_assignor || names_other_protocol {
            return;
        }
        if self.is_co_partitioned {
            self.protocol = inherited.required();
        } else {
            self.protocol = inherited.protocol;
            self.assignors.clone_from(&inherited.assignors);
            self.server_assignor.clone_from(&inherited.server_assignor);
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let names =
            [("a group id", Some(&*self.group)), ("instance_id", self.instance_id.as_deref())];
        for (what, name) in names {
            if name.is_some_and(|name| name.trim().is_empty() || name.len() > MAX_NAME) {
                return Err(Error::config(format!(
                    "{what} must be 1 to {MAX_NAME} bytes, and not blank"
                )));
            }
        }
        let names_other_assignor = self.assignors.iter().any(|&it| it != Assignor::Range)
            || self.server_assignor.as_ref().is_some_and(|name| name != RANGE);
        let problem = if self.session_timeout < MIN_SESSION_TIMEOUT {
            "session_timeout must be at least 100 ms"
        } else if self.heartbeat_interval.min(self.rebalance_timeout) < Duration::from_millis(1) {
            "heartbeat_interval and rebalance_timeout must be at least 1 ms"
        } else if !self.assignors.is_empty() && self.protocol == Some(Protocol::Consumer) {
            "an assignor needs the classic protocol; under KIP-848 name a server_assignor"
        } else if self.server_assignor.is_some() && self.required() == Some(Protocol::Classic) {
            "a server_assignor needs the KIP-848 protocol; under the classic one name an assignor"
        } else if self.is_co_partitioned && names_other_assignor {
            "co_partitioned needs the range assignor, which it chooses by itself"
        } else {
            return Ok(());
        };
        Err(Error::config(problem))
    }

    /// The protocol that was asked for, by name or by naming one of its assignors.
    pub(crate) fn required(&self) -> Option<Protocol> {
        self.protocol
            .or((!self.assignors.is_empty()).then_some(Protocol::Classic))
            .or(self.server_assignor.as_ref().map(|_| Protocol::Consumer))
    }

    /// Leaves room in a session for a heartbeat to fail and another to succeed.
    pub(crate) fn longest_silence(&self) -> Duration {
        self.session_timeout / 3
    }
}

/// How the members of a group agree on who reads what.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "GroupProtocol")]
pub enum Protocol {
    /// The protocol of KIP-848, from Kafka 4.0: the broker assigns, and moves one partition
    /// without stopping the others.
    #[doc(alias = "KIP-848")]
    Consumer,
    /// The protocol that every broker speaks: all members rejoin, and one of them assigns.
    Classic,
}

/// A way to share out partitions under the [classic protocol](Protocol::Classic).
///
/// Each works with the assignor of the same name in the Java client and in librdkafka.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "ConsumerPartitionAssignor", alias = "GroupBalancer")]
pub enum Assignor {
    /// Balances all partitions and moves as few as it can. The others flow during a rebalance.
    #[doc(alias = "cooperative-sticky", alias = "CooperativeStickyAssignor")]
    CooperativeSticky,
    /// Gives each member a run of each topic's partitions, so that topics of equal size are
    /// divided alike. Every rebalance stops every partition.
    #[doc(alias = "RangeAssignor")]
    Range,
    /// Gives out all partitions one by one, to each member in rotation. Every rebalance stops every partition.
    #[doc(alias = "RoundRobinAssignor")]
    RoundRobin,
}
