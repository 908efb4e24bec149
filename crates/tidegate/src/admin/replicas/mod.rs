//! Where replicas live, and which of them leads.

mod elect;
mod log_dirs;
mod move_to_log_dir;
mod reassign;

use std::collections::BTreeMap;

pub use elect::Election;
pub use log_dirs::{LogDir, Replica};
pub use reassign::Reassignment;

use super::{Admin, Operation, Outcomes};
use crate::error::Result;
use crate::topic::TopicPartition;

impl Admin {
    /// Starts to move each partition to these brokers, preferred leader first. It takes Kafka 2.4 or
    /// later.
    ///
    /// The brokers copy in the background, for as long as
    /// [`list_reassignments`](Self::list_reassignments) names the partition. A new target replaces
    /// that of a move in progress.
    ///
    /// # Errors
    ///
    /// A broker that is unknown or is named twice has the code
    /// [`INVALID_REPLICA_ASSIGNMENT`](crate::ErrorCode::INVALID_REPLICA_ASSIGNMENT).
    ///
    /// # Cancel safety
    ///
    /// Cancelling ends the retries, but what has been sent may still take effect.
    #[doc(alias = "alterPartitionReassignments")]
    pub fn reassign_partitions(
        &self,
        partitions: impl IntoIterator<Item = (TopicPartition, impl IntoIterator<Item = i32>)>,
    ) -> Operation<Outcomes<TopicPartition, ()>> {
        self.dispatch_all(partitions.into_iter().map(|(partition, replicas)| {
            reassign::AlterReassignment { partition, replicas: Some(Vec::from_iter(replicas)) }
        }))
    }

    /// Returns partitions that are being moved to the brokers that they had, though perhaps in
    /// another order.
    ///
    /// # Errors
    ///
    /// One that is not being moved has the code
    /// [`NO_REASSIGNMENT_IN_PROGRESS`](crate::ErrorCode::NO_REASSIGNMENT_IN_PROGRESS).
    ///
    /// # Cancel safety
    ///
    /// Cancelling ends the retries, but what has been sent may still take effect.
    pub fn cancel_reassignments(
        &self,
        partitions: impl IntoIterator<Item = TopicPartition>,
    ) -> Operation<Outcomes<TopicPartition, ()>> {
        let cancel = |partition| reassign::AlterReassignment { partition, replicas: None };
        self.dispatch_all(partitions.into_iter().map(cancel))
    }

    /// Every partition that is being moved between brokers.
    ///
    /// # Errors
    ///
    /// Fails as [`Unsupported`](crate::ErrorKind::Unsupported) before Kafka 2.4.
    ///
    /// # Cancel safety
    ///
    /// Cancelling changes nothing.
    #[doc(alias = "listPartitionReassignments")]
    pub fn list_reassignments(&self) -> Operation<Result<BTreeMap<TopicPartition, Reassignment>>> {
        self.dispatch_one(reassign::ListReassignments)
    }

    /// Elects the leaders of these partitions, which the brokers learn of a moment later. One that
    /// needs no such election is no error.
    ///
    /// # Errors
    ///
    /// A partition without a candidate fails at once, with the code
    /// [`PREFERRED_LEADER_NOT_AVAILABLE`](crate::ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE) or
    /// [`ELIGIBLE_LEADERS_NOT_AVAILABLE`](crate::ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE).
    ///
    /// # Cancel safety
    ///
    /// Cancelling ends the retries, but what has been sent may still take effect.
    #[doc(alias = "electLeaders")]
    pub fn elect_leaders(
        &self,
        election: Election,
        partitions: impl IntoIterator<Item = TopicPartition>,
    ) -> Operation<Outcomes<TopicPartition, ()>> {
        let elect = |partition| elect::ElectLeader { partition, election };
        self.dispatch_all(partitions.into_iter().map(elect))
    }

    /// The log directories of these brokers, by path, with the size of every replica in them.
    ///
    /// # Errors
    ///
    /// A broker speaks only for itself, so one that is down or does not exist fails at the timeout.
    ///
    /// # Cancel safety
    ///
    /// Cancelling changes nothing.
    #[doc(alias = "describeLogDirs")]
    pub fn describe_log_dirs(
        &self,
        brokers: impl IntoIterator<Item = i32>,
    ) -> Operation<Outcomes<i32, Vec<LogDir>>> {
        self.dispatch_all(brokers.into_iter().map(log_dirs::DescribeLogDirs))
    }

    /// Starts to move a broker's replicas to other log directories of its own, given by their
    /// absolute paths. Until it has caught up, each copy is a [future](Replica::is_future) replica.
    ///
    /// # Errors
    ///
    /// A path that is not among the broker's `log.dirs` has the code
    /// [`LOG_DIR_NOT_FOUND`](crate::ErrorCode::LOG_DIR_NOT_FOUND). A partition that the broker does
    /// not hold has [`REPLICA_NOT_AVAILABLE`](crate::ErrorCode::REPLICA_NOT_AVAILABLE), and the
    /// broker then uses that directory if it is given the partition later.
    ///
    /// # Cancel safety
    ///
    /// Cancelling ends the retries, but what has been sent may still take effect.
    #[doc(alias = "alterReplicaLogDirs")]
    pub fn move_to_log_dirs(
        &self,
        broker: i32,
        replicas: impl IntoIterator<Item = (TopicPartition, impl Into<String>)>,
    ) -> Operation<Outcomes<TopicPartition, ()>> {
        self.dispatch_all(replicas.into_iter().map(|(partition, path)| {
            move_to_log_dir::MoveToLogDir { broker, partition, path: path.into() }
        }))
    }
}
