//! Three brokers of Apache Kafka, of which one at a time has a fault.

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result};
use harness::{Builder, Kafka, PrivateKafka, Resource, Topic};
use tidegate::{Client, Config, Position};

use super::child::Child;
use super::tls::TlsServer;
use super::{BROKERS, Environment, LONGEST_ABSENCE, PASSWORD, USER, java};
use crate::campaign::{self, FaultSchedule};
use crate::history::{Event, Journal, RECREATED, RecordRun, TOPICS};
use crate::plan::{DEAD_LETTERS, Plan, SHARE_GROUP};
use crate::timeout::stepped_timeout;
use crate::work::{HANG_TIMEOUT, HEARTBEAT_INTERVAL, Job, SESSION_TIMEOUT};

/// The listener that asks for a login.
const LOGIN: &str = "LOGIN";

struct KafkaEnvironment<'a> {
    kafka: PrivateKafka,
    login_bootstrap: String,
    tls: TlsServer,
    directory: &'a Path,
    frozen: Cell<bool>,
    is_upgrade_due: Cell<bool>,
}

/// Runs a campaign, and leaves its history in `directory`.
pub(crate) fn on_kafka(plan: &Plan, directory: &Path) -> Result<()> {
    let journal = Journal::create(directory, 0)?;
    journal.capture_thread();
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let kafka = start(plan).await?;
        let environment = KafkaEnvironment {
            login_bootstrap: kafka.listener(LOGIN)?,
            kafka,
            tls: TlsServer::new()?,
            directory,
            frozen: false.into(),
            is_upgrade_due: plan.upgrades_transactions().into(),
        };
        campaign::run(&environment, plan, &journal).await
    })
}

async fn start(plan: &Plan) -> Result<PrivateKafka> {
    let kafka = with_logins(Kafka::builder())
        .brokers(BROKERS.len() as u8)
        .feature("transaction.version", plan.transaction_version())
        .property("auto.create.topics.enable", false)
        .property("min.insync.replicas", 2)
        .property("transaction.state.log.min.isr", 2)
        .property("group.consumer.session.timeout.ms", SESSION_TIMEOUT.as_millis())
        .property("group.consumer.heartbeat.interval.ms", HEARTBEAT_INTERVAL.as_millis())
        .property("share.coordinator.state.topic.min.isr", 2)
        // A killed broker reads its last segments again when it starts.
        .property("log.segment.bytes", 2 << 20)
        .start_out_of_turn()
        .await?;
    for index in plan.topics() {
        kafka.admin().create_topic(topic(plan, index)).await?;
    }
    let dead_letters =
        Topic::named(DEAD_LETTERS).config("errors.deadletterqueue.group.enable", true);
    kafka.admin().create_topic(dead_letters).await?;
    for (name, value) in plan.share_configs() {
        kafka.admin().set_config(Resource::Group(SHARE_GROUP), name, value).await?;
    }
    // This creates the share coordinator's topic, which needs every broker.
    if let Some(topic) = plan.shared_topic() {
        let starts = plan.logs(topic).map(|log| (log.topic_partition(), Position::new(0)));
        let client = Client::connect(kafka.bootstrap()).await?;
        client.admin().alter_share_offsets(SHARE_GROUP, starts).await.all()?;
    }
    // Asking creates the coordinators' topics, which needs every broker.
    kafka.admin().coordinator("any").await?;
    kafka.admin().transaction_coordinator("any").await?;
    Ok(kafka)
}

fn with_logins(cluster: Builder) -> Builder {
    const MODULES: &str = "org.apache.kafka.common.security";

    let plain = format!("{MODULES}.plain.PlainLoginModule required user_{USER}=\"{PASSWORD}\";");
    let scram = format!("{MODULES}.scram.ScramLoginModule required;");
    cluster
        .listener(LOGIN, "SASL_PLAINTEXT")
        .scram_user(USER, PASSWORD)
        .property("listener.name.login.sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256")
        .property("listener.name.login.plain.sasl.jaas.config", plain)
        .property("listener.name.login.scram-sha-256.sasl.jaas.config", scram)
        // Sessions are renewed amid the faults, and some run out under them.
        .property("listener.name.login.connections.max.reauth.ms", 20_000)
}

fn topic(plan: &Plan, index: usize) -> Topic {
    let topic = Topic::named(TOPICS[index]).partitions(plan.partitions as usize);
    if !plan.compacted_topics().contains(&index) {
        return topic;
    }
    // Each cleaning rewrites the whole log, so a lower ratio would soon take all of the CPU.
    let topic = topic.config("cleanup.policy", "compact").config("segment.ms", 10_000);
    topic.config("min.cleanable.dirty.ratio", 0.25)
}

impl KafkaEnvironment<'_> {
    fn bootstrap(&self, logs_in: bool) -> &str {
        if logs_in { &self.login_bootstrap } else { self.kafka.bootstrap() }
    }
}

impl Environment for KafkaEnvironment<'_> {
    type Process = Child;

    const LONGEST_PAUSE: Duration = Duration::from_secs(16);

    fn config(&self) -> Config {
        Config::new(self.kafka.bootstrap())
    }

    fn addresses(&self, logs_in: bool) -> Vec<String> {
        self.bootstrap(logs_in).split(',').map(String::from).collect()
    }

    fn timestamp(&self) -> i64 {
        UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
    }

    fn spawn(&self, job: Job) -> Result<Child> {
        let brokers = self.bootstrap(job.plan.logs_in(job.role));
        Child::spawn(job, brokers, &self.tls, self.directory)
    }

    async fn inject_fault(&self, plan: &Plan, schedule: &mut FaultSchedule<'_>) -> Result<bool> {
        let (kafka, broker) = (&self.kafka, schedule.pick(&BROKERS));
        let topic = schedule.pick(&TOPICS[plan.pipeline_topics()]);
        match schedule.rng.u8(..10) {
            _ if schedule.is_past_half() && self.is_upgrade_due.take() => {
                schedule.begin_fault("transactions upgraded", 2);
                let arguments = ["upgrade", "--feature", "transaction.version=2"];
                kafka.tool("org.apache.kafka.tools.FeatureCommand", &arguments).await?;
            }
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
            5 | 6 => {
                schedule.begin_fault("topic recreated", TOPICS[RECREATED]);
                kafka.admin().delete_topic(TOPICS[RECREATED]).await?;
                schedule.pause(LONGEST_ABSENCE).await;
                kafka.admin().create_topic(self::topic(plan, RECREATED)).await?;
                schedule.journal.record(Event::Recreated);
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

    async fn read_logs(&self, plan: &Plan) -> Result<Vec<RecordRun>> {
        let (topics, bootstrap) = (plan.topics(), self.kafka.bootstrap().to_owned());
        let log = self.directory.join("java-reader.log");
        // A runtime would wait for one of its own threads at its end, however long that hangs.
        let (done, read) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || done.send(java::read_whole(&topics, &bootstrap, &log)));
        stepped_timeout(HANG_TIMEOUT * 10, read).await.context("the last reading has hung")??
    }

    fn may_be_stale(&self) -> bool {
        self.frozen.get()
    }
}
