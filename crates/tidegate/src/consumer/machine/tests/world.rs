//! A consumer's machine between models of its group, its application and its transactions.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::Instant;

use crate::consumer::machine::{
    AckId, Action, Assignment, ConsumerMachine, Timeouts, TxnId, Visit,
};
use crate::error::{Error, ErrorCode, ErrorKind};
use crate::group::{Commit, GroupEvent};
use crate::machine::Machine;
use crate::position::Position;
use crate::time::Backoff;
use crate::topic::TopicPartition;

pub(super) const PARTITIONS: usize = 3;
pub(super) const ACK_WINDOW: usize = 4;
pub(super) const TIMEOUTS: Timeouts = Timeouts {
    commit_interval: Duration::from_secs(1),
    refresh_interval: Duration::from_secs(3),
    revoke: Duration::from_secs(4),
    rebalance: Duration::from_secs(10),
    request: Duration::from_secs(3),
    close: Duration::from_secs(8),
    stall: None,
    backoff: Backoff { min: Duration::from_millis(100), max: Duration::from_secs(1) },
};

/// Every fifth offset is a transaction marker.
pub(super) fn is_record(offset: i64) -> bool {
    offset % 5 != 4
}

pub(super) fn name(partition: usize) -> TopicPartition {
    TopicPartition::new("in", partition as i32)
}

/// What is true of a partition, whatever the consumer believes.
#[derive(Default)]
pub(super) struct Log {
    pub(super) end: i64,
    pub(super) committed: Option<i64>,
    /// The records whose work is done for good, or that the application has skipped by a seek.
    pub(super) processed: BTreeSet<i64>,
    /// Its index in [`World::owners`], while the group counts it as this member's.
    pub(super) owner: Option<usize>,
    /// The commit that the group has been given and has not sent, and the one in flight.
    pub(super) queued: Option<Commit>,
    pub(super) in_flight: Option<Commit>,
    /// Requests that went unanswered, with the last moment at which each can arrive.
    strays: Vec<(i64, Instant)>,
    is_fetching_offset: bool,
    pub(super) release_by: Option<Instant>,
}

/// One assignment, and the application's side of it.
pub(super) struct Owner {
    pub(super) partition: usize,
    pub(super) assignment: Assignment,
    pub(super) offer: Option<i64>,
    pub(super) cursor: Option<i64>,
    /// Whether the stream was told to wait, and has not been woken.
    pub(super) is_asleep: bool,
    /// Whether a seek has yet to find its place.
    pub(super) is_seeking: bool,
    has_progressed: bool,
}

/// A record that was handed out.
pub(super) struct Work {
    pub(super) owner: usize,
    pub(super) id: AckId,
    pub(super) offset: i64,
    pub(super) is_held: bool,
    pub(super) deliveries: u32,
    pub(super) has_failed: bool,
    /// The transaction that has its Ack.
    pub(super) txn: Option<TxnId>,
}

#[derive(Default)]
pub(super) struct Txn {
    pub(super) id: TxnId,
    pub(super) owners: Vec<usize>,
    pub(super) must_abort: bool,
    pub(super) is_prepared: bool,
    /// The offsets, once the coordinator has them. A new owner then waits for the outcome.
    pub(super) offsets: Option<Vec<(usize, i64)>>,
}

pub(super) struct World {
    pub(super) seed: u64,
    pub(super) rng: Rng,
    pub(super) now: Instant,
    pub(super) machine: ConsumerMachine,
    pub(super) logs: [Log; PARTITIONS],
    pub(super) owners: Vec<Owner>,
    pub(super) work: Vec<Work>,
    pub(super) txns: [Txn; 2],
    /// Every Ack goes to a transaction, nothing seeks and no commit strays, so nothing may be repeated.
    pub(super) is_exactly_once: bool,
    pub(super) has_faults: bool,
    pub(super) seen: BTreeMap<&'static str, u64>,
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let now = Instant::now();
        Self {
            seed,
            machine: ConsumerMachine::new("group".into(), TIMEOUTS, rng.fork(), now),
            is_exactly_once: rng.bool(),
            rng,
            now,
            logs: Default::default(),
            owners: Vec::new(),
            work: Vec::new(),
            txns: [0, 1].map(|id| Txn { id, ..Txn::default() }),
            has_faults: true,
            seen: BTreeMap::new(),
        }
    }

    pub(super) fn count(&mut self, what: &'static str) {
        *self.seen.entry(what).or_default() += 1;
    }

    /// True once in `odds` times, while there are faults.
    pub(super) fn fault(&mut self, odds: u32) -> bool {
        self.has_faults && self.rng.u32(..odds) == 0
    }

    /// Moves the clock on, stopping at each of the machine's deadlines.
    pub(super) fn pass(&mut self, time: Duration) {
        let end = self.now + time;
        while self.now < end {
            let deadline = self.machine.deadline(self.now);
            assert!(
                deadline.is_none_or(|at| at > self.now),
                "seed {}: the machine spins",
                self.seed
            );
            let strays = self.logs.iter().flat_map(|log| &log.strays).map(|&(_, at)| at);
            self.now = deadline.into_iter().chain(strays).fold(end, Instant::min);
            for partition in 0..PARTITIONS {
                let now = self.now;
                let arrived =
                    self.logs[partition].strays.extract_if(.., |(_, at)| *at <= now).last();
                if let Some((offset, _)) = arrived {
                    self.count("stray commits");
                    self.store(partition, offset);
                }
            }
            self.drive();
        }
    }

    /// Does what the driver and the partitions' locks do.
    pub(super) fn drive(&mut self) {
        loop {
            for owner in &mut self.owners {
                let signals = take(&mut owner.assignment.signals);
                owner.is_asleep &= !signals.stream;
                if signals.review {
                    self.machine.request_visit(name(owner.partition), Visit::Review);
                }
                if signals.progress {
                    owner.has_progressed = true;
                    self.machine.on_progress(self.now);
                }
            }
            let Some(action) = self.machine.poll(self.now) else { break };
            self.act(action);
        }
        for log in &self.logs {
            assert!(
                log.release_by.is_none_or(|at| self.now <= at),
                "seed {}: a hand-over is late",
                self.seed
            );
        }
    }

    fn act(&mut self, action: Action) {
        let index = |partition: &TopicPartition| partition.partition() as usize;
        match action {
            Action::Assign(partition) => {
                self.logs[index(&partition)].owner = Some(self.owners.len());
                self.owners.push(Owner {
                    partition: index(&partition),
                    assignment: Assignment::new(partition, ACK_WINDOW),
                    offer: None,
                    cursor: None,
                    is_asleep: false,
                    is_seeking: false,
                    has_progressed: false,
                });
            }
            Action::Visit(partition, visit) => {
                if let Some(owner) = self.logs[index(&partition)].owner {
                    self.machine.visit(&mut self.owners[owner].assignment, visit, self.now);
                }
            }
            Action::StartCommitRound => {
                for owner in &mut self.owners {
                    if take(&mut owner.has_progressed) {
                        self.machine.request_visit(name(owner.partition), Visit::CommitRound);
                    }
                }
            }
            Action::Offer(partition, position) => {
                let owner = &mut self.owners[self.logs[index(&partition)].owner.unwrap()];
                assert_eq!(owner.cursor, None, "seed {}: a partition has two streams", self.seed);
                owner.offer = Some(position.map_or(0, Position::offset));
            }
            Action::StopFetching(partition) => {
                self.owners[self.logs[index(&partition)].owner.unwrap()].offer = None
            }
            Action::Commit(partition, commit) => {
                let owner = self.logs[index(&partition)].owner.unwrap();
                let is_in_commit = self
                    .txns
                    .iter()
                    .any(|txn| txn.offsets.is_some() && txn.owners.contains(&owner));
                assert!(
                    !is_in_commit,
                    "seed {}: a commit could overwrite a transaction's",
                    self.seed
                );
                self.logs[index(&partition)].queued = Some(commit);
            }
            Action::Release(partition) => self.on_released(index(&partition)),
            // The coordinator may never answer.
            Action::Leave { .. } if self.fault(2) => {}
            Action::Leave { .. } => self.machine.on_group_event(GroupEvent::Left, self.now),
            Action::SetGroupStable(_)
            | Action::CheckStalls
            | Action::Report(_)
            | Action::EndReceives(_)
            | Action::Emit(_) => {}
        }
    }

    fn on_released(&mut self, partition: usize) {
        let log = &mut self.logs[partition];
        let Some(owner) = log.owner else { return };
        let assignment = &self.owners[owner].assignment;
        assert!(assignment.is_released() && assignment.ending().is_some());
        // The coordinator refuses the commits of a member that has given the partition up.
        *log = Log {
            end: log.end,
            committed: log.committed,
            processed: take(&mut log.processed),
            ..Log::default()
        };
        self.count("releases");
    }

    pub(super) fn tell(&mut self, event: GroupEvent) {
        self.machine.on_group_event(event, self.now);
        self.drive();
    }

    /// The coordinator and the member take their next step for one partition.
    pub(super) fn step_group(&mut self, partition: usize) {
        let has_pending_offset =
            |txn: &Txn| txn.offsets.iter().flatten().any(|&(other, _)| other == partition);
        let is_stable = !self.txns.iter().any(has_pending_offset);
        let log = &mut self.logs[partition];
        if log.owner.is_none() {
            log.is_fetching_offset = true;
            self.tell(GroupEvent::Assigned(vec![name(partition)]));
        } else if log.is_fetching_offset && is_stable {
            log.is_fetching_offset = false;
            let committed = log.committed.map(Position::new);
            self.tell(GroupEvent::OffsetFetched(name(partition), committed));
        } else if let Some(commit) = log.in_flight.take() {
            self.answer(partition, commit);
        } else {
            log.in_flight = log.queued;
        }
    }

    fn answer(&mut self, partition: usize, commit: Commit) {
        let outcome = if self.fault(30) {
            self.count("refused commits");
            Err(Error::refused("refused", ErrorCode::TOPIC_AUTHORIZATION_FAILED, None))
        } else if self.fault(10) {
            Err(Error::refused("loading", ErrorCode::COORDINATOR_LOAD_IN_PROGRESS, None))
        } else if !self.is_exactly_once && self.fault(10) {
            let arrival = self.now + TIMEOUTS.request.mul_f64(0.01 + self.rng.f64() * 0.9);
            self.logs[partition].strays.push((commit.position.offset(), arrival));
            Err(Error::new(ErrorKind::Network, "no answer").retriable(true))
        } else {
            self.store(partition, commit.position.offset());
            Ok(commit)
        };
        if !outcome.as_ref().is_err_and(Error::is_retriable) {
            self.logs[partition].queued.take_if(|queued| *queued == commit);
        }
        self.tell(GroupEvent::Committed(name(partition), outcome));
    }

    pub(super) fn revoke(&mut self, partition: usize) {
        let log = &mut self.logs[partition];
        if log.owner.is_some() && log.release_by.is_none() {
            log.release_by = Some(self.now + TIMEOUTS.rebalance);
            self.tell(GroupEvent::Revoked(vec![name(partition)]));
        }
    }

    /// The coordinator stores an offset. No record before it may be left undone.
    pub(super) fn store(&mut self, partition: usize, offset: i64) {
        let (seed, log) = (self.seed, &mut self.logs[partition]);
        let lost =
            (0..offset).find(|&record| is_record(record) && !log.processed.contains(&record));
        assert_eq!(
            lost, None,
            "seed {seed}: offset {offset} of partition {partition} skips a record"
        );
        let last = log.committed.replace(offset).unwrap_or(0);
        let is_repeated = (offset..last).any(is_record);
        assert!(
            !(self.is_exactly_once && is_repeated),
            "seed {seed}: offset {last} went back to {offset}"
        );
    }
}
