//! Who does what in a run.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::campaign::WorkerFault;
use crate::history::{Log, RECREATED, TOPICS};

pub(crate) const SHARE_GROUP: &str = "share";
pub(crate) const DEAD_LETTERS: &str = "dlq.share";

/// A pipeline has a source's topic and the outputs of two stages.
const TOPICS_PER_PIPELINE: usize = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) seed: u64,
    pub(crate) length: Length,
    /// The one kind of fault that strikes workers, if not all do.
    pub(crate) worker_fault: Option<WorkerFault>,
    pub(crate) partitions: i32,
    /// How often a source writes, and about how long a transaction lasts.
    pub(crate) tick: Duration,
    /// The mean number of records that a source gives a partition at each tick.
    pub(crate) burst: u64,
    /// Half of the producers keep their batches to this, so that several are in flight together.
    pub(crate) small_batch_bytes: usize,
    /// Whether the sources pause before the faults, until the cluster forgets what is not in use.
    pub(crate) has_quiet_spell: bool,
    pub(crate) pipelines: usize,
    members: u32,
    has_java_member: bool,
    has_recreated_topic: bool,
    /// Of the last pipeline.
    has_compacted_topics: bool,
    share_members: u32,
    /// Whether the cluster keeps what the share group rejects, or gives up on.
    pub(crate) has_dead_letters: bool,
}

/// How long the faults go on.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Length {
    Time(Duration),
    Faults(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Role {
    Source {
        topic: usize,
    },
    Member {
        stage: Stage,
        number: u32,
    },
    /// Takes its share of a stage's input with the Java client, and copies nothing.
    JavaMember {
        stage: Stage,
    },
    /// Takes records of the [shared topic](Plan::shared_topic) in a share group.
    ShareMember {
        number: u32,
    },
    /// Reads this topic and the next, without a group.
    Reader {
        topic: usize,
    },
    /// Writes to the topic that faults delete and create again, and reads it back.
    Echo,
}

/// A group that copies each partition of a topic to the same partition of the next topic.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stage {
    pub(crate) input: usize,
    pub(crate) exactly_once: bool,
    /// `None` under KIP-848.
    pub(crate) classic: Option<ClassicAssignor>,
    /// Whether Tidegate's members have instance ids.
    pub(crate) is_static: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum ClassicAssignor {
    Range,
    CooperativeSticky,
}

impl Plan {
    /// Two pipelines, which between them have every kind of stage.
    pub(crate) fn full(seed: u64, length: Length, records_a_second: u64) -> Self {
        let (pipelines, partitions, ticks_a_second) = (2, 6, 2);
        let burst =
            records_a_second.div_ceil(pipelines as u64 * partitions as u64 * ticks_a_second);
        Self {
            seed,
            length,
            worker_fault: None,
            partitions,
            tick: Duration::from_secs(1) / ticks_a_second as u32,
            burst,
            small_batch_bytes: 148 + burst as usize * 16,
            has_quiet_spell: false,
            pipelines,
            members: 3,
            has_java_member: true,
            has_recreated_topic: true,
            has_compacted_topics: true,
            share_members: 2,
            has_dead_letters: true,
        }
    }

    /// One pipeline with little traffic, so that many seeds can be tried.
    pub(crate) fn small(seed: u64) -> Self {
        let mut rng = Rng::with_seed(!seed);
        Self {
            seed,
            length: Length::Time(Duration::from_secs(20)),
            worker_fault: None,
            partitions: 3,
            tick: Duration::from_secs(1),
            burst: 6,
            small_batch_bytes: 180,
            pipelines: 1,
            members: 2,
            has_java_member: false,
            has_recreated_topic: rng.u8(..3) == 0,
            has_compacted_topics: rng.bool(),
            has_quiet_spell: rng.u8(..5) == 0,
            share_members: if rng.u8(..3) == 0 { 2 } else { 0 },
            has_dead_letters: false,
        }
    }

    pub(crate) fn with_worker_fault(self, worker_fault: Option<WorkerFault>) -> Self {
        Self { worker_fault, ..self }
    }

    /// At the start.
    pub(crate) fn transaction_version(&self) -> u16 {
        if self.seed.is_multiple_of(2) { 2 } else { 1 }
    }

    /// Whether the cluster goes from version 1 of transactions to version 2 halfway.
    pub(crate) fn upgrades_transactions(&self) -> bool {
        self.seed % 4 == 3
    }

    /// Random numbers of their own for each `purpose`.
    pub(crate) fn rng(&self, purpose: u64) -> Rng {
        Rng::with_seed(Rng::with_seed(self.seed).u64(..) ^ Rng::with_seed(!purpose).u64(..))
    }

    pub(crate) fn pipeline_topics(&self) -> Range<usize> {
        0..self.pipelines * TOPICS_PER_PIPELINE
    }

    pub(crate) fn topics(&self) -> Vec<usize> {
        self.pipeline_topics().chain(self.has_recreated_topic.then_some(RECREATED)).collect()
    }

    pub(crate) fn compacted_topics(&self) -> Range<usize> {
        let end = self.pipeline_topics().end;
        if self.has_compacted_topics { end - TOPICS_PER_PIPELINE..end } else { end..end }
    }

    /// The topic that a share group reads too, if there is one. A stage writes it, so it may hold markers, aborted
    /// records and the gaps of compaction.
    pub(crate) fn shared_topic(&self) -> Option<usize> {
        (self.share_members > 0).then(|| self.pipeline_topics().end - 2)
    }

    /// Without dead letters, the share group must never give up on a record.
    pub(crate) fn share_configs(&self) -> Vec<(&'static str, &'static str)> {
        let last = match self.has_dead_letters {
            true => ("errors.deadletterqueue.topic.name", DEAD_LETTERS),
            false => ("share.delivery.count.limit", "100"),
        };
        vec![
            ("share.auto.offset.reset", "earliest"),
            ("share.isolation.level", "read_committed"),
            ("share.record.lock.duration.ms", "4000"),
            last,
        ]
    }

    pub(crate) fn logs(&self, topic: usize) -> impl Iterator<Item = Log> + use<> {
        (0..self.partitions).map(move |partition| Log { topic, partition })
    }

    /// Upstream first.
    pub(crate) fn stages(&self) -> Vec<Stage> {
        use ClassicAssignor::{CooperativeSticky, Range};

        let mut kinds = [(true, true), (true, false), (false, true), (false, false)];
        let mut rng = Rng::with_seed(self.seed);
        rng.shuffle(&mut kinds);
        let inputs = self.source_topics().flat_map(|source| [source, source + 1]);
        let stage = |(input, (exactly_once, is_classic)): (_, (_, bool))| {
            let assignor = if rng.u8(..3) == 0 { Range } else { CooperativeSticky };
            let classic = is_classic.then_some(assignor);
            Stage { input, exactly_once, classic, is_static: rng.bool() }
        };
        inputs.zip(kinds).map(stage).collect()
    }

    /// Those that run Tidegate.
    pub(crate) fn members(&self, stage: Stage) -> impl Iterator<Item = Role> + use<> {
        (0..self.members).map(move |number| Role::Member { stage, number })
    }

    pub(crate) fn roles(&self) -> Vec<Role> {
        let mut roles = Vec::from_iter(self.source_topics().map(|topic| Role::Source { topic }));
        for stage in self.stages() {
            roles.extend(self.members(stage));
            // Only in a classic group do members depend on what other clients send.
            if self.has_java_member && stage.classic.is_some() && !stage.exactly_once {
                roles.push(Role::JavaMember { stage });
            }
        }
        roles.extend(self.source_topics().map(|source| Role::Reader { topic: source + 1 }));
        roles.extend(self.has_recreated_topic.then_some(Role::Echo));
        roles.extend((0..self.share_members).map(|number| Role::ShareMember { number }));
        roles
    }

    /// Every other one of Tidegate's workers does.
    pub(crate) fn logs_in(&self, role: Role) -> bool {
        let index = self.roles().iter().position(|&other| other == role).unwrap_or(0);
        !matches!(role, Role::JavaMember { .. }) && (index % 2 == 0) == self.rng(0).bool()
    }

    fn source_topics(&self) -> impl Iterator<Item = usize> + use<> {
        self.pipeline_topics().step_by(TOPICS_PER_PIPELINE)
    }
}

impl Role {
    /// Whether one process has it for the whole run: so that a leak would show, or because a JVM is
    /// slow to start.
    pub(crate) fn is_long_lived(self) -> bool {
        matches!(
            self,
            Self::Member { number: 0, .. }
                | Self::ShareMember { number: 0 }
                | Self::Source { topic: 0 }
                | Self::JavaMember { .. }
        )
    }

    pub(crate) fn stage(self) -> Option<Stage> {
        match self {
            Self::Member { stage, .. } | Self::JavaMember { stage } => Some(stage),
            Self::Source { .. } | Self::Reader { .. } | Self::ShareMember { .. } | Self::Echo => {
                None
            }
        }
    }
}

impl Stage {
    pub(crate) fn output(self) -> usize {
        self.input + 1
    }

    pub(crate) fn group(self) -> String {
        let promise = if self.exactly_once { "exactly-once" } else { "at-least-once" };
        format!("{promise}-{}", if self.classic.is_some() { "classic" } else { "kip848" })
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (seed, version) = (self.seed, self.transaction_version());
        let upgrade = if self.upgrades_transactions() { " and then 2" } else { "" };
        write!(f, "Seed {seed}, {:?}, transaction.version {version}{upgrade}", self.length)?;
        for stage in self.stages() {
            let (input, output) = (TOPICS[stage.input], TOPICS[stage.output()]);
            write!(f, "\n  {input} -> {} -> {output}", stage.group())?;
            stage.classic.iter().try_for_each(|assignor| write!(f, ", {assignor:?}"))?;
            f.write_str(if stage.is_static { ", static" } else { "" })?;
        }
        write!(f, "\n  compacted: {:?}", &TOPICS[self.compacted_topics()])
    }
}

/// The client id, and a member's instance id and transactional id.
impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Source { topic } => write!(f, "source-{}", TOPICS[topic]),
            Self::Member { stage, number } => write!(f, "{}-{number}", stage.group()),
            Self::JavaMember { stage } => write!(f, "{}-java", stage.group()),
            Self::ShareMember { number } => write!(f, "{SHARE_GROUP}-{number}"),
            Self::Reader { topic } => write!(f, "reader-{}", TOPICS[topic]),
            Self::Echo => f.write_str("echo"),
        }
    }
}
