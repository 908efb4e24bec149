//! Three brokers of Apache Kafka, of which one at a time has a fault.

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use harness::{Kafka, PrivateKafka, Topic};
use tidegate::Config;

use super::child::Child;
use super::{BROKERS, Environment};
use crate::campaign::{self, FaultSchedule};
use crate::history::{Journal, TOPICS};
use crate::plan::Plan;
use crate::work::{HEARTBEAT_INTERVAL, Job, SESSION_TIMEOUT};

struct KafkaEnvironment<'a> {
    kafka: PrivateKafka,
    directory: &'a Path,
    frozen: Cell<bool>,
}

/// Runs a campaign, and leaves its history in `directory`.
pub(crate) fn on_kafka(plan: &Plan, directory: &Path) -> Result<()> {
    let journal = Journal::create(directory, 0)?;
    journal.capture_thread();
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let environment =
            KafkaEnvironment { kafka: start(plan).await?, directory, frozen: false.into() };
        campaign::run(&environment, plan, &journal).await
    })
}

async fn start(plan: &Plan) -> Result<PrivateKafka> {
    let kafka = Kafka::builder()
        .brokers(BROKERS.len() as u8)
        .feature("transaction.version", plan.transaction_version())
        .property("min.insync.replicas", 2)
        .property("transaction.state.log.min.isr", 2)
        .property("group.consumer.session.timeout.ms", SESSION_TIMEOUT.as_millis())
        .property("group.consumer.heartbeat.interval.ms", HEARTBEAT_INTERVAL.as_millis())
        // A killed broker reads its last segments again when it starts.
        .property("log.segment.bytes", 2 << 20)
        .start_out_of_turn()
        .await?;
    for name in &TOPICS[plan.topics()] {
        kafka.admin().create_topic(Topic::named(name).partitions(plan.partitions as usize)).await?;
    }
    // Asking creates the coordinators' topics, which needs every broker.
    kafka.admin().coordinator("any").await?;
    kafka.admin().transaction_coordinator("any").await?;
    Ok(kafka)
}

impl Environment for KafkaEnvironment<'_> {
    type Process = Child;

    const LONGEST_PAUSE: Duration = Duration::from_secs(20);

    fn config(&self) -> Config {
        Config::new(self.kafka.bootstrap())
    }

    fn addresses(&self) -> Vec<String> {
        self.kafka.bootstrap().split(',').map(String::from).collect()
    }

    fn timestamp(&self) -> i64 {
        UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
    }

    fn spawn(&self, job: Job) -> Result<Child> {
        Child::spawn(job, self.kafka.bootstrap(), self.directory)
    }

    async fn inject_fault(&self, plan: &Plan, schedule: &mut FaultSchedule) -> Result<bool> {
        let (kafka, broker) = (&self.kafka, schedule.pick(&BROKERS));
        let topic = schedule.pick(&TOPICS[plan.topics()]);
        match schedule.rng.u8(..8) {
            0 | 1 => {
                schedule.begin_fault("broker killed", broker);
                kafka.kill(broker).await?;
                schedule.wait_out_fault().await;
                kafka.restart(broker).await?;
            }
            2 => {
                schedule.begin_fault("broker stopped", broker);
                kafka.stop(broker).await?;
                schedule.wait_out_fault().await;
                kafka.restart(broker).await?;
            }
            3 | 4 => {
                schedule.begin_fault("broker frozen", broker);
                self.frozen.set(true);
                kafka.freeze(broker)?;
                schedule.wait_out_fault().await;
                kafka.thaw(broker)?;
            }
            _ => {
                schedule.begin_fault("leaders moved", topic);
                for partition in 0..plan.partitions {
                    // An election may be refused while a replica is catching up.
                    let moved =
                        kafka.admin().move_leader(topic, partition, schedule.pick(&BROKERS));
                    if moved.await.is_err() {
                        return Ok(false);
                    }
                }
            }
        }
        kafka.admin().await_in_sync(topic, 0, &BROKERS).await?;
        self.frozen.set(false);
        Ok(true)
    }

    fn may_be_stale(&self) -> bool {
        self.frozen.get()
    }
}
