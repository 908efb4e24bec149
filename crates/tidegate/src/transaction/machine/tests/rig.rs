//! Plays the driver, with a clock that a test moves.

use std::time::Duration;

use fastrand::Rng;
use tokio::time::Instant;

use crate::consumer::TxnOutcome;
use crate::error::{Error, ErrorCode, ErrorKind};
use crate::machine::Machine;
use crate::producer::{ProducerIdAndEpoch, TxnIdentity, TxnProgress};
use crate::time::Backoff;
use crate::topic::TopicPartition;
use crate::transaction::machine::{Action, Command, Response, TransactionMachine};

pub(super) const TIMEOUT: Duration = Duration::from_secs(10);

const BACKOFF: Backoff = Backoff { min: Duration::from_millis(100), max: Duration::from_secs(1) };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Version {
    V1,
    V2,
}

pub(super) struct Rig {
    pub(super) machine: TransactionMachine,
    pub(super) now: Instant,
    /// What the producer says of the records.
    pub(super) records: TxnProgress,
    /// The cluster's.
    pub(super) version: Version,
    pub(super) can_resume: bool,
    pub(super) epoch: i16,
    in_flight: Option<Action>,
}

impl Rig {
    pub(super) fn new(version: Version) -> Self {
        Self {
            machine: TransactionMachine::new("id".into(), TIMEOUT, BACKOFF, Rng::with_seed(1)),
            now: Instant::now(),
            records: TxnProgress::default(),
            version,
            can_resume: true,
            epoch: -1,
            in_flight: None,
        }
    }

    /// A transaction under epoch 0, with no records.
    pub(super) fn open(version: Version) -> Self {
        let mut rig = Self::new(version);
        rig.expect("InitProducerId").succeed();
        rig.begin();
        rig
    }

    /// A transaction under epoch 0, with one record that has been written.
    pub(super) fn written(version: Version) -> Self {
        let mut rig = Self::open(version);
        rig.write();
        rig
    }

    /// A transaction whose first EndTxn is in flight.
    pub(super) fn committing(version: Version) -> Self {
        let mut rig = Self::written(version);
        rig.machine.on_commit(false, rig.now);
        rig.expect("EndTxn commit, epoch 0").commands();
        rig
    }

    #[track_caller]
    pub(super) fn begin(&mut self) {
        self.machine.begin(self.now).expect("it is ready").unwrap();
        self.records = TxnProgress::default();
        assert_eq!(self.commands(), ["Begin"]);
    }

    /// Admits a record for a partition that is new to the transaction.
    pub(super) fn admit(&mut self, partition: i32) {
        self.records.started = true;
        self.records.pending = true;
        if self.version == Version::V1 {
            self.records.new_partitions.push(TopicPartition::new("t", partition));
        }
    }

    #[track_caller]
    pub(super) fn write(&mut self) {
        self.admit(0);
        if self.version == Version::V1 {
            self.expect("AddPartitionsToTxn [0]").succeed();
            self.commands();
        }
        self.records.sent = true;
        self.records.pending = false;
        self.expect_idle();
    }

    #[track_caller]
    pub(super) fn expect(&mut self, action: &str) -> &mut Self {
        assert_eq!(self.poll().as_deref(), Some(action));
        self
    }

    #[track_caller]
    pub(super) fn expect_idle(&mut self) {
        assert_eq!(self.poll(), None);
    }

    pub(super) fn poll(&mut self) -> Option<String> {
        let progress = self.records.clone();
        self.records.new_partitions.clear();
        let delay_cause = || Some(refusal(ErrorCode::NOT_ENOUGH_REPLICAS));
        self.machine.on_progress(progress, delay_cause, self.now);
        let action = self.machine.poll(self.now)?;
        let description = describe(&action);
        assert!(self.in_flight.replace(action).is_none(), "two actions are in flight");
        Some(description)
    }

    /// Takes a producer that needs a new epoch as far as its InitProducerId.
    #[track_caller]
    pub(super) fn expect_new_epoch(&mut self) -> &mut Self {
        self.machine.set_begin_deadline(Some(self.now + TIMEOUT));
        self.expect(&format!("EndTxn abort, epoch {}", self.epoch));
        self.refuse(ErrorCode::INVALID_TXN_STATE);
        self.expect(&format!("InitProducerId, epoch {}", self.epoch))
    }

    pub(super) fn succeed(&mut self) {
        let is_v2 = self.version == Version::V2;
        let response = match self.in_flight.take().unwrap() {
            Action::InitProducerId(_) => Response::InitProducerId {
                identity: TxnIdentity {
                    transactional_id: "id".into(),
                    producer: self.bump_epoch(),
                    is_v2,
                },
                can_resume: self.can_resume,
            },
            Action::AddPartitionsToTxn(_, partitions) => {
                Response::AddPartitionsToTxn(partitions.len())
            }
            Action::StageOffsets(_) => Response::StageOffsets,
            Action::TxnOffsetCommit(_) => Response::TxnOffsetCommit,
            Action::EndTxn { identity, .. } => {
                Response::EndTxn { next: identity.is_v2.then(|| self.bump_epoch()), is_v2 }
            }
        };
        self.machine.on_response(Ok(response), self.now);
    }

    pub(super) fn refuse(&mut self, code: ErrorCode) {
        self.fail(refusal(code));
    }

    pub(super) fn lose_response(&mut self) {
        self.fail(Error::new(ErrorKind::Network, "the connection broke"));
    }

    pub(super) fn fail(&mut self, error: Error) {
        self.in_flight.take().unwrap();
        self.machine.on_response(Err(error), self.now);
    }

    /// Moves the clock to the deadline, and gives how far that was.
    #[track_caller]
    pub(super) fn wait(&mut self) -> Duration {
        self.expect_idle();
        let wait = self.machine.deadline(self.now).expect("there is a deadline") - self.now;
        self.now += wait;
        wait
    }

    /// The commands since the last call.
    pub(super) fn commands(&mut self) -> Vec<String> {
        let describe = |command| match command {
            Command::Begin(_) => "Begin".to_owned(),
            Command::Settle(TxnOutcome::Unknown(_)) => "Settle(Unknown)".to_owned(),
            command => format!("{command:?}"),
        };
        std::iter::from_fn(|| self.machine.next_command()).map(describe).collect()
    }

    #[track_caller]
    pub(super) fn outcome(&self) -> Result<(), ErrorKind> {
        assert!(self.machine.is_complete(), "the transaction is not complete");
        self.machine.outcome().map_err(|error| error.kind())
    }

    pub(super) fn readiness(&self) -> Option<Result<(), ErrorKind>> {
        Some(self.machine.readiness(self.now)?.map_err(|error| error.kind()))
    }

    fn bump_epoch(&mut self) -> ProducerIdAndEpoch {
        self.epoch += 1;
        ProducerIdAndEpoch { id: 7, epoch: self.epoch }
    }
}

pub(super) fn refusal(code: ErrorCode) -> Error {
    Error::refused("refused", code, None)
}

fn describe(action: &Action) -> String {
    match action {
        Action::InitProducerId(None) => "InitProducerId".to_owned(),
        Action::InitProducerId(Some((current, _))) => {
            format!("InitProducerId, epoch {}", current.epoch)
        }
        Action::AddPartitionsToTxn(_, partitions) => {
            let numbers: Vec<_> = partitions.iter().map(TopicPartition::partition).collect();
            format!("AddPartitionsToTxn {numbers:?}")
        }
        Action::StageOffsets(_) => "StageOffsets".to_owned(),
        Action::TxnOffsetCommit(_) => "TxnOffsetCommit".to_owned(),
        Action::EndTxn { identity, commit } => {
            let verb = if *commit { "commit" } else { "abort" };
            format!("EndTxn {verb}, epoch {}", identity.producer.epoch)
        }
    }
}
