//! The testkit and every worker on one thread and a paused clock, where a seed decides everything.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use harness::BrokerId;
use parking_lot::Mutex;
use tidegate::{Config, ErrorCode};
use tidegate_testkit::{Api, Cluster, Fault};
use tokio::time::{Instant, timeout};

use super::task::Task;
use super::{BROKERS, Environment, LONGEST_ABSENCE};
use crate::campaign::{self, FaultSchedule, RETENTION};
use crate::history::{Entry, Event, FILLER, Journal, Log, RECREATED, RecordRun, TOPICS};
use crate::plan::{Plan, Role, SHARE_GROUP};
use crate::work::{HEARTBEAT_INTERVAL, Job, SESSION_TIMEOUT};

/// Errors that Kafka gives without having acted.
const ERRORS_BEFORE_ACTING: [(Api, ErrorCode); 11] = [
    (Api::Produce, ErrorCode::NOT_LEADER_OR_FOLLOWER),
    (Api::Produce, ErrorCode::NOT_ENOUGH_REPLICAS),
    (Api::Fetch, ErrorCode::NOT_LEADER_OR_FOLLOWER),
    (Api::OffsetCommit, ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
    (Api::OffsetFetch, ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
    (Api::Heartbeat, ErrorCode::NOT_COORDINATOR),
    (Api::ConsumerGroupHeartbeat, ErrorCode::NOT_COORDINATOR),
    (Api::InitProducerId, ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
    (Api::AddPartitionsToTxn, ErrorCode::CONCURRENT_TRANSACTIONS),
    (Api::TxnOffsetCommit, ErrorCode::NOT_COORDINATOR),
    (Api::EndTxn, ErrorCode::CONCURRENT_TRANSACTIONS),
];

/// Errors that Kafka can give after it has acted.
const ERRORS_AFTER_ACTING: [(Api, ErrorCode); 6] = [
    (Api::Produce, ErrorCode::NOT_LEADER_OR_FOLLOWER),
    (Api::Produce, ErrorCode::REQUEST_TIMED_OUT),
    (Api::Produce, ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND),
    (Api::OffsetCommit, ErrorCode::COORDINATOR_NOT_AVAILABLE),
    (Api::TxnOffsetCommit, ErrorCode::COORDINATOR_NOT_AVAILABLE),
    (Api::EndTxn, ErrorCode::COORDINATOR_NOT_AVAILABLE),
];

struct TestkitEnvironment {
    cluster: Cluster,
    history: Arc<Mutex<Vec<Entry>>>,
    start: Instant,
    is_upgrade_due: Cell<bool>,
}

/// Runs a campaign, and returns its history.
pub(crate) fn simulate(plan: &Plan) -> Result<Vec<Entry>> {
    // The client draws its jitter from this thread's generator.
    fastrand::seed(plan.seed);
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    // tokio draws the order in which a `watch` channel wakes its receivers, and in which `select!`
    // polls. Without this flag it has no way to be seeded, and a run cannot be replayed.
    #[cfg(tokio_unstable)]
    runtime.rng_seed(tokio::runtime::RngSeed::from_bytes(&plan.seed.to_be_bytes()));
    runtime.enable_time().start_paused(true).build()?.block_on(async {
        let cluster = start(plan).await?;
        let environment = TestkitEnvironment {
            cluster,
            history: Arc::default(),
            start: Instant::now(),
            is_upgrade_due: plan.upgrades_transactions().into(),
        };
        let journal = environment.journal(0, Arc::default());
        journal.capture_thread();
        journal.note(plan.to_string());
        campaign::run(&environment, plan, &journal).await?;
        Ok(std::mem::take(&mut *environment.history.lock()))
    })
}

async fn start(plan: &Plan) -> Result<Cluster> {
    let builder = Cluster::builder()
        .brokers(BROKERS.len() as i32)
        .in_memory()
        .auto_create(None)
        .seed(plan.seed)
        .latency(Duration::from_millis(plan.rng(u64::MAX / 2).u64(..40)))
        .transaction_version(plan.transaction_version() as i16)
        .session_timeout(SESSION_TIMEOUT)
        .heartbeat_interval(HEARTBEAT_INTERVAL);
    let builder = match plan.has_quiet_spell {
        true => builder
            .offsets_retention(RETENTION)
            .producer_id_expiration(RETENTION)
            .transactional_id_expiration(RETENTION)
            .expiration_check_interval(plan.tick),
        false => builder,
    };
    let topics = plan.topics().into_iter().map(|topic| TOPICS[topic]);
    let cluster =
        topics.fold(builder, |builder, name| builder.topic(name, plan.partitions)).start().await?;
    for (name, value) in plan.share_configs() {
        cluster.configure_group(SHARE_GROUP, name, value);
    }
    Ok(cluster)
}

impl Environment for TestkitEnvironment {
    type Process = Task;

    const LONGEST_PAUSE: Duration = Duration::from_secs(4);

    fn config(&self) -> Config {
        Config::new(self.cluster.bootstrap()).dialer(self.cluster.dialer())
    }

    fn addresses(&self, _logs_in: bool) -> Vec<String> {
        BROKERS.map(|broker| self.cluster.address(broker)).into()
    }

    fn timestamp(&self) -> i64 {
        1_700_000_000_000 + self.start.elapsed().as_millis() as i64
    }

    fn spawn(&self, job: Job) -> Result<Task> {
        let dead = Arc::default();
        let journal = self.journal(job.process, Arc::clone(&dead));
        Ok(Task::spawn(job, &self.cluster, journal, dead))
    }

    async fn inject_fault(&self, plan: &Plan, schedule: &mut FaultSchedule<'_>) -> Result<bool> {
        let broker = schedule.pick(&BROKERS);
        Ok(match schedule.rng.u8(..6) {
            _ if schedule.is_past_half() && self.is_upgrade_due.take() => {
                schedule.begin_fault("transactions upgraded", 2);
                self.cluster.set_transaction_version(2);
                true
            }
            0 => self.inject_broker_fault(broker, schedule).await.map(|()| true)?,
            1 => self.inject_errors(schedule).await,
            2 => self.stall_commits(plan, schedule).await,
            3 => self.recreate_topic(plan, schedule).await,
            4 => self.compact(plan, schedule),
            _ => self.inject_cluster_change(plan, broker, schedule),
        })
    }

    async fn read_logs(&self, plan: &Plan) -> Result<Vec<RecordRun>> {
        let read = |log: Log| {
            let records = self.cluster.committed_records(TOPICS[log.topic], log.partition);
            RecordRun::gather(log, records.iter().map(|it| (it.offset(), it.value())))
        };
        Ok(plan.topics().into_iter().flat_map(|topic| plan.logs(topic)).flat_map(read).collect())
    }
}

impl TestkitEnvironment {
    fn journal(&self, process: u32, dead: Arc<AtomicBool>) -> Journal {
        let (history, start) = (Arc::clone(&self.history), self.start);
        Journal::new(move |event| {
            if !dead.load(Ordering::Relaxed) {
                let millis = start.elapsed().as_millis() as u64;
                history.lock().push(Entry { millis, process, event });
            }
        })
    }

    async fn inject_broker_fault(
        &self,
        broker: BrokerId,
        schedule: &mut FaultSchedule<'_>,
    ) -> Result<()> {
        let cluster = &self.cluster;
        if schedule.rng.bool() {
            schedule.begin_fault("broker frozen", broker);
            cluster.pause_broker(broker);
            schedule.wait_out_fault().await;
            cluster.resume_broker(broker);
            return Ok(());
        }
        schedule.begin_fault("broker killed", broker);
        cluster.unplug_broker(broker);
        schedule.wait_out_fault().await;
        cluster.stop_broker(broker);
        schedule.wait_out_fault().await;
        Ok(cluster.start_broker(broker).await?)
    }

    async fn inject_errors(&self, schedule: &mut FaultSchedule<'_>) -> bool {
        let acted = schedule.rng.bool();
        let (api, code) =
            schedule.pick(if acted { &ERRORS_AFTER_ACTING[..] } else { &ERRORS_BEFORE_ACTING[..] });
        let (kind, fault) = match acted {
            true => ("errors after acting", Fault::error_after(code.get())),
            false => ("errors", Fault::error(code.get())),
        };
        schedule.begin_fault(kind, format_args!("{api:?}, {code}"));
        let fault = self.cluster.inject(fault.api(api).probability(schedule.pick(&[0.3, 1.0])));
        schedule.wait_out_fault().await;
        fault.release();
        fault.hits() > 0
    }

    /// Catches transactions in mid-commit, and often gives their inputs to another member meanwhile.
    /// Faults that are chosen one by one seldom meet like that.
    async fn stall_commits(&self, plan: &Plan, schedule: &mut FaultSchedule<'_>) -> bool {
        let Some(stage) = plan.stages().into_iter().find(|it| it.exactly_once) else {
            return false;
        };
        let api = schedule.pick(&[Api::EndTxn, Api::EndTxn, Api::TxnOffsetCommit]);
        let member = Role::Member { stage, number: schedule.rng.u32(..2) }.to_string();
        let fault =
            schedule.pick(&[Fault::hold(), Fault::hold_reply()]).api(api).client_id(&member);
        let fault = if schedule.rng.bool() { fault.times(1) } else { fault };
        schedule.begin_fault("commits stalled", format_args!("{member}, {api:?}"));
        let fault = self.cluster.inject(fault);
        let struck = timeout(plan.tick * 3, fault.hit(1)).await.is_ok();
        if struck {
            let (group, evict) = (stage.group(), schedule.rng.bool());
            let members = self.cluster.members(&group);
            for evicted in members.iter().filter(|it| evict && it.client_id() == member) {
                self.cluster.evict_member(&group, evicted.id());
            }
            schedule.wait_out_fault().await;
        }
        fault.release();
        struck
    }

    async fn recreate_topic(&self, plan: &Plan, schedule: &mut FaultSchedule<'_>) -> bool {
        if !plan.topics().contains(&RECREATED) {
            return false;
        }
        schedule.begin_fault("topic recreated", TOPICS[RECREATED]);
        self.cluster.delete_topic(TOPICS[RECREATED]);
        if schedule.rng.bool() {
            schedule.pause(LONGEST_ABSENCE).await;
        }
        self.cluster.create_topic(TOPICS[RECREATED], plan.partitions);
        schedule.journal.record(Event::Recreated);
        true
    }

    fn compact(&self, plan: &Plan, schedule: &mut FaultSchedule<'_>) -> bool {
        if plan.compacted_topics().is_empty() {
            return false;
        }
        schedule.begin_fault("logs compacted", format_args!("{:?}", plan.compacted_topics()));
        for Log { topic, partition } in plan.compacted_topics().flat_map(|it| plan.logs(it)) {
            self.cluster.compact(TOPICS[topic], partition, |record| record.key() != Some(FILLER));
        }
        true
    }

    fn inject_cluster_change(
        &self,
        plan: &Plan,
        broker: BrokerId,
        schedule: &mut FaultSchedule<'_>,
    ) -> bool {
        let (cluster, stage) = (&self.cluster, schedule.pick(&plan.stages()));
        let (group, id) = (stage.group(), Role::Member { stage, number: 0 }.to_string());
        match schedule.rng.u8(..4) {
            0 => {
                schedule.begin_fault("coordinators moved", &group);
                cluster.move_group_coordinator(&group, broker);
                cluster.move_transaction_coordinator(&id, broker);
            }
            1 => {
                let Some(member) = schedule.rng.choice(cluster.members(&group)) else {
                    return false;
                };
                schedule.begin_fault("member evicted", member.client_id());
                cluster.evict_member(&group, member.id());
            }
            2 if cluster.in_transaction(&id) => {
                schedule.begin_fault("transaction expired", &id);
                cluster.expire_transaction(&id);
            }
            _ => {
                let topic = schedule.pick(&TOPICS[plan.pipeline_topics()]);
                schedule.begin_fault("leaders moved", topic);
                for partition in 0..plan.partitions {
                    cluster.move_leader(topic, partition, schedule.pick(&BROKERS));
                }
            }
        }
        true
    }
}
