//! Where a campaign runs: on Kafka with a process for each worker, or on the testkit in one thread.

mod child;
mod java;
mod kafka;
mod login;
mod task;
mod testkit;
mod tls;

use std::time::Duration;

use anyhow::Result;
use harness::{BrokerId, Proxy};
use tidegate::Config;

pub(crate) use self::child::run_worker;
pub(crate) use self::kafka::on_kafka;
pub(crate) use self::testkit::simulate;
use crate::campaign::FaultSchedule;
use crate::history::RecordRun;
use crate::plan::Plan;
use crate::work::Job;

const BROKERS: [BrokerId; 3] = [1, 2, 3];

/// The login of the workers that have one.
pub(crate) const USER: &str = "alice";
const PASSWORD: &str = "secret";

/// The longest that a recreated topic is missing.
const LONGEST_ABSENCE: Duration = Duration::from_secs(3);

/// A cluster that has the plan's topics, and a way to run workers on it.
pub(crate) trait Environment {
    type Process: Process;

    /// The longest pause between two of the cluster's faults.
    const LONGEST_PAUSE: Duration;

    /// Reaches the brokers directly.
    fn config(&self) -> Config;

    /// Where workers with or without a login reach them.
    fn addresses(&self, logs_in: bool) -> Vec<String>;

    /// A time that the brokers accept on a record.
    fn timestamp(&self) -> i64;

    fn spawn(&self, job: Job) -> Result<Self::Process>;

    /// Injects one fault into the cluster, heals it, and says whether anything was struck.
    async fn inject_fault(&self, plan: &Plan, schedule: &mut FaultSchedule<'_>) -> Result<bool>;

    /// The committed records of every topic, read without Tidegate.
    async fn read_logs(&self, plan: &Plan) -> Result<Vec<RecordRun>>;

    /// Whether a broker may still believe that it leads partitions which it has lost.
    fn may_be_stale(&self) -> bool {
        false
    }
}

/// A running worker. Dropping it is a kill.
pub(crate) trait Process {
    /// All of its connections go through this, and nobody else's.
    fn proxy(&self) -> &Proxy;

    fn freeze(&mut self) -> Result<()>;

    fn thaw(&mut self) -> Result<()>;

    /// Asks it to leave its group, and to keep its transactional producer without using it.
    fn go_idle(&mut self) -> Result<()>;

    /// Asks it to end, and waits for that.
    async fn stop(self) -> Result<()>;
}
