//! The rules, the checks that judge them, and what they found on one shape.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rule {
    Fair,
    Isolated,
    Bounded,
    NoCliffs,
    Live,
    QuickToLetGo,
}

impl Rule {
    pub(crate) const ALL: [Self; 6] =
        [Self::Fair, Self::Isolated, Self::Bounded, Self::NoCliffs, Self::Live, Self::QuickToLetGo];
}

/// Each is explained where it is judged, in [`rules`](crate::rules).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Check {
    SenderShares,
    PartitionShares,
    StreamShares,
    Overtaking,
    IdleBroker,
    MergeOrder,
    StreamRate,
    BufferShare,
    ReaderHeap,
    ProducerHeap,
    HeldMessages,
    Statistics,
    Fetched,
    Unpacked,
    Growth,
    Progress,
    Starvation,
    Explanation,
    /// A run ends, and the same way each time. It is recorded only when it fails.
    Ends,
    Drain,
    ShareShares,
    ShareLimit,
    ShareHeap,
    ShareProgress,
    ShareDrain,
}

impl Check {
    pub(crate) fn rule(self) -> Rule {
        match self {
            Self::SenderShares
            | Self::PartitionShares
            | Self::StreamShares
            | Self::Overtaking
            | Self::IdleBroker
            | Self::ShareShares
            | Self::MergeOrder => Rule::Fair,
            Self::StreamRate | Self::BufferShare => Rule::Isolated,
            Self::ReaderHeap
            | Self::ProducerHeap
            | Self::HeldMessages
            | Self::Statistics
            | Self::ShareLimit
            | Self::ShareHeap => Rule::Bounded,
            Self::Fetched | Self::Unpacked | Self::Growth => Rule::NoCliffs,
            Self::Progress
            | Self::Starvation
            | Self::Explanation
            | Self::Ends
            | Self::ShareProgress => Rule::Live,
            Self::Drain | Self::ShareDrain => Rule::QuickToLetGo,
        }
    }

    pub(crate) fn is_of_share_consumer(self) -> bool {
        self >= Self::ShareShares
    }
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Verdict {
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Finding {
    pub check: Check,
    pub holds: bool,
    /// What was measured, beside what is allowed.
    pub text: String,
}

impl Verdict {
    pub(crate) fn judge(&mut self, check: Check, holds: bool, text: String) {
        self.findings.push(Finding { check, holds, text });
    }

    pub(crate) fn failures(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| !finding.holds)
    }

    pub(crate) fn has_judged(&self, rule: Rule) -> bool {
        self.findings.iter().any(|finding| finding.check.rule() == rule)
    }

    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a verdict has only plain fields")
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}/{:?}: {}", self.check.rule(), self.check, self.text)
    }
}

/// Bytes, for people.
pub(crate) fn size(bytes: f64) -> String {
    match bytes {
        ..10_240.0 => format!("{bytes:.0} B"),
        ..1_048_576.0 => format!("{:.0} KiB", bytes / 1024.0),
        _ => format!("{:.2} MiB", bytes / 1_048_576.0),
    }
}
