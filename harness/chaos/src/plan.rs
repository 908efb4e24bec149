//! Who does what in a run.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::history::{Log, TOPICS};

/// A pipeline has a source's topic and the outputs of two stages.
const TOPICS_PER_PIPELINE: usize = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) seed: u64,
    /// How long the faults go on.
    pub(crate) length: Duration,
    pub(crate) partitions: i32,
    /// How often a source writes, and about how long a transaction lasts.
    pub(crate) tick: Duration,
    /// The mean number of records that a source gives a partition at each tick.
    pub(crate) burst: u64,
    /// Half of the producers keep their batches to this, so that several are in flight together.
    pub(crate) small_batch_bytes: usize,
    pipelines: usize,
    members: u32,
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
    /// Reads this topic and the next, without a group.
    Reader {
        topic: usize,
    },
}

/// A group that copies each partition of a topic to the same partition of the next topic.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stage {
    pub(crate) input: usize,
    pub(crate) exactly_once: bool,
    pub(crate) classic: bool,
}

impl Plan {
    /// Two pipelines, which between them have every kind of stage.
    pub(crate) fn full(seed: u64, length: Duration, records_a_second: u64) -> Self {
        let (pipelines, partitions, ticks_a_second) = (2, 6, 2);
        let burst =
            records_a_second.div_ceil(pipelines as u64 * partitions as u64 * ticks_a_second);
        let tick = Duration::from_secs(1) / ticks_a_second as u32;
        Self {
            seed,
            length,
            partitions,
            tick,
            burst,
            small_batch_bytes: 8 << 10,
            pipelines,
            members: 3,
        }
    }

    /// One pipeline with little traffic, so that many seeds can be tried.
    pub(crate) fn small(seed: u64) -> Self {
        let (length, tick) = (Duration::from_secs(20), Duration::from_secs(1));
        Self {
            seed,
            length,
            partitions: 3,
            tick,
            burst: 6,
            small_batch_bytes: 148,
            pipelines: 1,
            members: 2,
        }
    }

    pub(crate) fn transaction_version(&self) -> u16 {
        if self.seed.is_multiple_of(2) { 2 } else { 1 }
    }

    /// Random numbers of their own for each `purpose`.
    pub(crate) fn rng(&self, purpose: u64) -> Rng {
        Rng::with_seed(Rng::with_seed(self.seed).u64(..) ^ Rng::with_seed(!purpose).u64(..))
    }

    pub(crate) fn topics(&self) -> Range<usize> {
        0..self.pipelines * TOPICS_PER_PIPELINE
    }

    pub(crate) fn logs(&self, topic: usize) -> impl Iterator<Item = Log> + use<> {
        (0..self.partitions).map(move |partition| Log { topic, partition })
    }

    /// Upstream first.
    pub(crate) fn stages(&self) -> Vec<Stage> {
        let mut kinds = [(true, true), (true, false), (false, true), (false, false)];
        Rng::with_seed(self.seed).shuffle(&mut kinds);
        let inputs = self.source_topics().flat_map(|source| [source, source + 1]);
        let stage = |(input, (exactly_once, classic))| Stage { input, exactly_once, classic };
        inputs.zip(kinds).map(stage).collect()
    }

    pub(crate) fn roles(&self) -> Vec<Role> {
        let members = |stage| (0..self.members).map(move |number| Role::Member { stage, number });
        let sources = self.source_topics().map(|topic| Role::Source { topic });
        let readers = self.source_topics().map(|source| Role::Reader { topic: source + 1 });
        sources.chain(self.stages().into_iter().flat_map(members)).chain(readers).collect()
    }

    fn source_topics(&self) -> impl Iterator<Item = usize> + use<> {
        self.topics().step_by(TOPICS_PER_PIPELINE)
    }
}

impl Role {
    /// Whether one process has it for the whole run, so that a leak would show.
    pub(crate) fn is_long_lived(self) -> bool {
        matches!(self, Self::Member { number: 0, .. } | Self::Source { topic: 0 })
    }
}

impl Stage {
    pub(crate) fn output(self) -> usize {
        self.input + 1
    }

    pub(crate) fn group(self) -> String {
        let promise = if self.exactly_once { "exactly-once" } else { "at-least-once" };
        format!("{promise}-{}", if self.classic { "classic" } else { "kip848" })
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (seed, version) = (self.seed, self.transaction_version());
        write!(f, "Seed {seed}, {:?}, transaction.version {version}", self.length)?;
        self.stages().into_iter().try_for_each(|stage| {
            write!(
                f,
                "\n  {} -> {} -> {}",
                TOPICS[stage.input],
                stage.group(),
                TOPICS[stage.output()]
            )
        })
    }
}

/// The client id, and a member's transactional id.
impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Source { topic } => write!(f, "source-{}", TOPICS[topic]),
            Self::Member { stage, number } => write!(f, "{}-{number}", stage.group()),
            Self::Reader { topic } => write!(f, "reader-{}", TOPICS[topic]),
        }
    }
}
