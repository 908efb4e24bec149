//! The keys for readers and consumers.

use super::Origin;
use super::sheet::{Names, Sheet};
use super::value::{self, Flaw};
use crate::config::defaults::{Assignment, Assignor, Fetch, Group};
use crate::position::{Isolation, Reset, Start};

const STRATEGY: Names = &["partition.assignment.strategy"];
const REMOTE_ASSIGNOR: Names = &["group.remote.assignor"];

const ISOLATIONS: [(&str, Isolation); 2] = [
    ("read_committed", Isolation::ReadCommitted),
    ("read_uncommitted", Isolation::ReadUncommitted),
];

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

/// Also gives the start for a new group.
pub(super) fn read_fetch(sheet: &mut Sheet) -> (Fetch, Option<Start>) {
    let fetch = Fetch {
        budget: sheet.get(&["queued.max.messages.kbytes"], value::kibibytes(16)),
        isolation: sheet.get(&["isolation.level"], value::choice(&ISOLATIONS)),
        reset: sheet.get(&["auto.offset.reset"], value::choice(&RESETS)),
        verify_checksums: sheet.get(&["check.crcs"], value::flag),
        max_wait: sheet.get(&["fetch.max.wait.ms", "fetch.wait.max.ms"], value::pause),
    };
    let start = match fetch.reset {
        Some(Reset::Earliest) => Some(Start::Earliest),
        Some(Reset::Latest) => Some(Start::Latest),
        Some(Reset::Fail) => None,
        None => sheet.origin.map(|_| Start::Latest),
    };
    (fetch, start)
}

pub(super) fn read_group(sheet: &mut Sheet) -> Group {
    Group {
        assignment: read_assignment(sheet),
        instance_id: sheet.get(&["group.instance.id"], value::text),
        session_timeout: sheet.get(&["session.timeout.ms"], value::period),
        heartbeat_interval: sheet.get(&["heartbeat.interval.ms"], value::period),
        rebalance_timeout: sheet.get(&["max.poll.interval.ms"], value::period),
        commit_interval: sheet.get(&["auto.commit.interval.ms"], value::pause),
    }
}

fn read_assignment(sheet: &mut Sheet) -> Option<Assignment> {
    let is_classic =
        sheet.get(&["group.protocol"], value::choice(&[("classic", true), ("consumer", false)]));
    let remote = sheet.get(REMOTE_ASSIGNOR, value::text);
    let assignors = sheet.get(STRATEGY, assignors).or(sheet.origin.map(|origin| match origin {
        Origin::Librdkafka => vec![Assignor::Range, Assignor::RoundRobin],
        // Java also offers the cooperative one, and prefers this.
        Origin::Java => vec![Assignor::Range],
    }));
    if is_classic.or(assignors.as_ref().map(|_| true)).or(remote.as_ref().map(|_| false))? {
        sheet.note(REMOTE_ASSIGNOR, "the group protocol is classic");
        Some(Assignment::Classic(assignors.unwrap_or_default()))
    } else {
        sheet.note(STRATEGY, "under this group protocol the broker assigns");
        Some(Assignment::Consumer(remote))
    }
}

fn assignors(list: &str) -> Result<Vec<Assignor>, Flaw> {
    let names =
        value::list(list).map(|name| name.trim_start_matches("org.apache.kafka.clients.consumer."));
    names.map(value::choice(&ASSIGNORS)).collect()
}
