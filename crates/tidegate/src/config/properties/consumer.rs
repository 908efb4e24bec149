//! The keys for readers and consumers.

use super::Origin;
use super::table::{Names, PropertyTable};
use super::value::{self, Problem};
use crate::config::{Assignor, ConsumerSettings, GroupSettings, Protocol};
use crate::position::{Isolation, Reset, ResetPolicy, Start};

const STRATEGY: Names = &["partition.assignment.strategy"];
const REMOTE_ASSIGNOR: Names = &["group.remote.assignor"];

const ISOLATIONS: [(&str, Isolation); 2] = [
    ("read_committed", Isolation::ReadCommitted),
    ("read_uncommitted", Isolation::ReadUncommitted),
];

const PROTOCOLS: [(&str, Protocol); 2] =
    [("classic", Protocol::Classic), ("consumer", Protocol::Consumer)];

const RESETS: [(&str, Reset); 8] = [
    ("earliest", Reset::Earliest),
    ("latest", Reset::Latest),
    ("none", Reset::Fail),
    ("smallest", Reset::Earliest),
    ("beginning", Reset::Earliest),
    ("largest", Reset::Latest),
    ("end", Reset::Latest),
    ("error", Reset::Fail),
];

const ASSIGNORS: [(&str, Assignor); 6] = [
    ("range", Assignor::Range),
    ("roundrobin", Assignor::RoundRobin),
    ("cooperative-sticky", Assignor::CooperativeSticky),
    ("RangeAssignor", Assignor::Range),
    ("RoundRobinAssignor", Assignor::RoundRobin),
    ("CooperativeStickyAssignor", Assignor::CooperativeSticky),
];

pub(super) fn read(table: &mut PropertyTable, settings: &mut ConsumerSettings) {
    let ConsumerSettings { fetch, group, commit_interval, .. } = settings;
    table.set(&mut fetch.budget, &["queued.max.messages.kbytes"], value::kibibytes(16));
    table.set(&mut fetch.isolation, &["isolation.level"], value::choice(&ISOLATIONS));
    table.set(&mut fetch.verify_checksums, &["check.crcs"], value::flag);
    table.set(
        &mut fetch.max_wait,
        &["fetch.max.wait.ms", "fetch.wait.max.ms"],
        value::clamped_millis,
    );
    group.instance_id = table.get(&["group.instance.id"], value::text);
    table.set(&mut group.session_timeout, &["session.timeout.ms"], value::positive_millis);
    table.set(&mut group.heartbeat_interval, &["heartbeat.interval.ms"], value::positive_millis);
    table.set(&mut group.rebalance_timeout, &["max.poll.interval.ms"], value::positive_millis);
    table.set(commit_interval, &["auto.commit.interval.ms"], value::clamped_millis);
    read_assignment(table, group);
}

/// Sets `reset`, and gives the start for a new group, since one key stands for both.
pub(super) fn read_offset_reset(
    table: &mut PropertyTable,
    reset: &mut ResetPolicy,
) -> Option<Start> {
    let Some(given) = table.get(&["auto.offset.reset"], reset_policy) else {
        return table.origin.map(|_| Start::Latest);
    };
    *reset = given;
    given.start()
}

fn reset_policy(policy: &str) -> Result<ResetPolicy, Problem> {
    match policy.trim().to_ascii_lowercase().strip_prefix("by_duration:") {
        Some(duration) => value::iso_duration(duration).map(ResetPolicy::ByDuration),
        None => value::choice(&RESETS)(policy)
            .map(Into::into)
            .map_err(|problem| problem + ", by_duration:PT1H"),
    }
}

fn read_assignment(table: &mut PropertyTable, group: &mut GroupSettings) {
    let protocol = table.get(&["group.protocol"], value::choice(&PROTOCOLS));
    let remote = table.get(REMOTE_ASSIGNOR, value::text);
    let assignors = table.get(STRATEGY, assignors).or(table.origin.map(|origin| match origin {
        Origin::Librdkafka => vec![Assignor::Range, Assignor::RoundRobin],
        // Java also offers the cooperative one, and prefers this.
        Origin::Java => vec![Assignor::Range],
    }));
    group.protocol = protocol
        .or(assignors.is_some().then_some(Protocol::Classic))
        .or(remote.is_some().then_some(Protocol::Consumer));
    match group.protocol {
        Some(Protocol::Classic) => {
            table.note(REMOTE_ASSIGNOR, "the group protocol is classic");
            group.assignors = assignors.unwrap_or_default();
        }
        Some(Protocol::Consumer) => {
            table.note(STRATEGY, "under this group protocol the broker assigns");
            group.server_assignor = remote;
        }
        None => {}
    }
}

fn assignors(list: &str) -> Result<Vec<Assignor>, Problem> {
    let names =
        value::list(list).map(|name| name.trim_start_matches("org.apache.kafka.clients.consumer."));
    names.map(value::choice(&ASSIGNORS)).collect()
}
