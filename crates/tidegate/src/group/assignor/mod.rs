//! How the leader of a classic group shares out partitions.

mod sticky;
#[cfg(test)]
mod tests;
pub(crate) mod wire;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::topics::named;
use crate::config::Assignor;
use crate::topic::TopicPartition;

/// What a member said when it joined. It may come from any client, so none of it is trusted.
#[doc(hidden)]
#[expect(clippy::exhaustive_structs, reason = "public only for the fuzz target")]
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subscriber {
    /// Its subscription.
    pub topics: BTreeSet<Arc<str>>,
    /// The partitions that it claims.
    pub owned: BTreeSet<TopicPartition>,
    /// The generation in which it owned them.
    pub generation: i32,
}

/// The number of partitions in each topic.
pub(crate) type Counts = BTreeMap<Arc<str>, i32>;

/// The partitions of each member, in the order of the members.
type Shares = Vec<Vec<TopicPartition>>;

impl Assignor {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::CooperativeSticky => "cooperative-sticky",
            Self::Range => "range",
            Self::RoundRobin => "roundrobin",
        }
    }

    pub(crate) fn assign(self, members: &[Subscriber], counts: &Counts) -> Shares {
        match self {
            Self::CooperativeSticky => sticky::assign(members, counts),
            Self::Range => range(members, counts),
            Self::RoundRobin => round_robin(members, counts),
        }
    }
}

fn range(members: &[Subscriber], counts: &Counts) -> Shares {
    let mut shares = vec![Vec::new(); members.len()];
    for (topic, &count) in counts {
        let takers = takers(members, topic);
        let mut rest = Vec::from_iter(named(topic, 0..count)).into_iter();
        for (served, &member) in takers.iter().enumerate() {
            let run = rest.len().div_ceil(takers.len() - served);
            shares[member].extend(rest.by_ref().take(run));
        }
    }
    shares
}

fn round_robin(members: &[Subscriber], counts: &Counts) -> Shares {
    let mut shares = vec![Vec::new(); members.len()];
    let mut turn = 0;
    for (topic, &count) in counts {
        let takers = takers(members, topic);
        let skipped = takers.partition_point(|&member| member < turn);
        for (partition, &member) in named(topic, 0..count).zip(takers.iter().cycle().skip(skipped))
        {
            shares[member].push(partition);
            turn = member + 1;
        }
    }
    shares
}

/// The members that subscribe to a topic.
fn takers(members: &[Subscriber], topic: &str) -> Vec<usize> {
    (0..members.len()).filter(|&member| members[member].topics.contains(topic)).collect()
}
