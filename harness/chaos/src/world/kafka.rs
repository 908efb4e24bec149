//! Three brokers of Apache Kafka, of which one at a time is harmed.

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use harness::{Kafka, PrivateKafka, Topic};
use tidegate::Config;

use super::child::Child;
use super::{BROKERS, World};
use crate::campaign::{self, Turn};
use crate::history::{Journal, TOPICS};
use crate::plan::Plan;
use crate::work::{HEARTBEAT_INTERVAL, Job, SESSION_TIMEOUT};

struct Real<'a> {
    kafka: PrivateKafka,
    directory: &'a Path,
    frozen: Cell<bool>,
}

/// Runs a campaign, and leaves its history in `directory`.
pub(crate) fn on_kafka(plan: &Plan, directory: &Path) -> Result<()> {
    let journal = Journal::create(directory, 0)?;
    journal.adopt_thread();
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let world = Real { kafka: start(plan).await?, directory, frozen: false.into() };
        campaign::run(&world, plan, &journal).await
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

impl World for Real<'_> {
    type Process = Child;

    const REST: Duration = Duration::from_secs(20);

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

    async fn harm(&self, plan: &Plan, turn: &mut Turn) -> Result<bool> {
        let (kafka, broker) = (&self.kafka, turn.pick(&BROKERS));
        let topic = turn.pick(&TOPICS[plan.topics()]);
        match turn.rng.u8(..8) {
            0 | 1 => {
                turn.begin("broker killed", broker);
                kafka.kill(broker).await?;
                turn.endure().await;
                kafka.restart(broker).await?;
            }
            2 => {
                turn.begin("broker stopped", broker);
                kafka.stop(broker).await?;
                turn.endure().await;
                kafka.restart(broker).await?;
            }
            3 | 4 => {
                turn.begin("broker frozen", broker);
                self.frozen.set(true);
                kafka.freeze(broker)?;
                turn.endure().await;
                kafka.thaw(broker)?;
            }
            _ => {
                turn.begin("leaders moved", topic);
                for partition in 0..plan.partitions {
                    // An election may be refused while a replica is catching up.
                    let moved = kafka.admin().move_leader(topic, partition, turn.pick(&BROKERS));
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
