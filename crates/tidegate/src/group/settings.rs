use std::sync::Arc;
use std::time::Duration;

use super::Assignor;
use crate::config::Config;
use crate::config::defaults::{self, Assignment};
use crate::error::{Error, Result};

/// The longest string that every version of the protocol can carry.
const MAX_NAME: usize = i16::MAX as usize;

/// How the members of a group agree on who reads what.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Protocol {
    /// The protocol of KIP-848, from Kafka 4.0: the broker assigns, and moves one partition
    /// without stopping the others.
    Consumer,
    /// The protocol that every broker speaks: all members rejoin, and one of them assigns.
    Classic,
}

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) group: Arc<str>,
    /// `None` leaves the choice to the cluster and the group.
    pub(crate) protocol: Option<Protocol>,
    /// In order of preference.
    pub(crate) assignors: Vec<Assignor>,
    pub(crate) server_assignor: Option<String>,
    pub(crate) instance_id: Option<String>,
    pub(crate) rack: Option<String>,
    pub(crate) session_timeout: Duration,
    pub(crate) heartbeat_interval: Duration,
    pub(crate) rebalance_timeout: Duration,
    /// Whether to find out when the whole group has come to rest, which costs extra requests.
    pub(crate) report_settled: bool,
}

impl Settings {
    pub(crate) fn new(group: &str, config: &Config) -> Self {
        let given = &config.defaults.group;
        Self {
            group: group.into(),
            protocol: None,
            assignors: Vec::new(),
            server_assignor: None,
            instance_id: given.instance_id.clone(),
            rack: config.rack.clone(),
            // Equal to the broker's default for KIP-848, which it does not tell its members.
            session_timeout: given.session_timeout.unwrap_or(Duration::from_secs(45)),
            heartbeat_interval: given.heartbeat_interval.unwrap_or(Duration::from_secs(3)),
            rebalance_timeout: given.rebalance_timeout.unwrap_or(Duration::from_secs(60)),
            report_settled: false,
        }
    }

    /// Takes the protocol and assignors from the client's properties, unless code has chosen otherwise.
    pub(crate) fn inherit_assignment(&mut self, config: &Config) {
        if !self.assignors.is_empty() || self.server_assignor.is_some() {
            return;
        }
        match (&config.defaults.group.assignment, self.protocol) {
            (Some(Assignment::Classic(assignors)), None | Some(Protocol::Classic)) => {
                let assignors = assignors.iter().map(|assignor| match assignor {
                    defaults::Assignor::CooperativeSticky => Assignor::CooperativeSticky,
                    defaults::Assignor::Range => Assignor::Range,
                    defaults::Assignor::RoundRobin => Assignor::RoundRobin,
                });
                (self.protocol, self.assignors) = (Some(Protocol::Classic), assignors.collect());
            }
            (Some(Assignment::Consumer(name)), None | Some(Protocol::Consumer)) => {
                (self.protocol, self.server_assignor) = (Some(Protocol::Consumer), name.clone());
            }
            _ => {}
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
        let shortest =
            self.session_timeout.min(self.heartbeat_interval).min(self.rebalance_timeout);
        let problem = if shortest < Duration::from_millis(1) {
            "session_timeout, heartbeat_interval and rebalance_timeout must be at least 1 ms"
        } else if !self.assignors.is_empty() && self.protocol == Some(Protocol::Consumer) {
            "an assignor needs the classic protocol; under KIP-848 name a server_assignor"
        } else if self.server_assignor.is_some() && self.required() == Some(Protocol::Classic) {
            "a server_assignor needs the KIP-848 protocol; under the classic one name an assignor"
        } else {
            return Ok(());
        };
        Err(Error::config(problem))
    }

    /// The protocol that was asked for, by name or by naming one of its assignors.
    pub(super) fn required(&self) -> Option<Protocol> {
        self.protocol
            .or((!self.assignors.is_empty()).then_some(Protocol::Classic))
            .or(self.server_assignor.as_ref().map(|_| Protocol::Consumer))
    }

    /// Leaves room in a session for a heartbeat to fail and another to succeed.
    pub(super) fn longest_silence(&self) -> Duration {
        self.session_timeout / 3
    }
}
