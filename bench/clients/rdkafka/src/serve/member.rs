use std::collections::BTreeMap;
use std::mem::take;
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};
use serde::Serialize;

use super::read::POLL;
use super::{Properties, Record, configure};

const DEFAULTS: &[(&str, &str)] =
    &[("auto.offset.reset", "earliest"), ("enable.auto.commit", "false"), ("check.crcs", "true")];

type Partition = (String, i32);

/// A request to commit, as the channel for its outcome.
type Commit = Sender<KafkaResult<()>>;

/// A group member that polls on its own thread.
pub(super) struct Member {
    context: MemberContext,
    running: Option<(Sender<Commit>, JoinHandle<KafkaResult<()>>)>,
}

/// The assignment now, and what has happened since the last observation.
#[derive(Serialize)]
pub(super) struct Observation {
    assigned: Vec<Partition>,
    revoked: Vec<Partition>,
    records: Vec<Record>,
}

#[derive(Clone, Default)]
struct MemberContext(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// Each assigned partition, with the offset after its last record, until that is committed.
    assigned: BTreeMap<Partition, Option<i64>>,
    revoked: Vec<Partition>,
    records: Vec<Record>,
    fatal: Option<KafkaError>,
}

impl Member {
    pub(super) fn join(config: &Properties, topics: &[String]) -> Result<Self> {
        let context = MemberContext::default();
        let consumer: BaseConsumer<_> =
            configure(DEFAULTS, config).create_with_context(context.clone())?;
        consumer.subscribe(&topics.iter().map(String::as_str).collect::<Vec<_>>())?;
        let (commits, requests) = channel();
        Ok(Self {
            context,
            running: Some((commits, thread::spawn(move || poll_loop(&consumer, &requests)))),
        })
    }

    pub(super) fn observe(&self) -> Result<Observation> {
        let mut state = self.context.lock();
        state.fatal.clone().map_or(Ok(()), Err)?;
        let assigned = state.assigned.keys().cloned().collect();
        Ok(Observation {
            assigned,
            revoked: take(&mut state.revoked),
            records: take(&mut state.records),
        })
    }

    pub(super) fn commit(&self) -> Result<()> {
        let (commits, _) = self.running.as_ref().context("the member has left")?;
        let (reply, outcome) = channel();
        commits.send(reply)?;
        Ok(outcome.recv()??)
    }

    pub(super) fn leave(&mut self) -> Result<()> {
        let (commits, thread) = self.running.take().context("the member has left")?;
        drop(commits);
        Ok(thread.join().map_err(|_| anyhow!("the member's thread panicked"))??)
    }
}

/// Polls until the sender of `commits` is dropped.
fn poll_loop(
    consumer: &BaseConsumer<MemberContext>,
    commits: &Receiver<Commit>,
) -> KafkaResult<()> {
    let context = consumer.context();
    loop {
        match consumer.poll(POLL) {
            Some(Ok(message)) => {
                let mut state = context.lock();
                state.records.push(Record::from(&message));
                let partition = (message.topic().to_owned(), message.partition());
                state
                    .assigned
                    .entry(partition)
                    .and_modify(|next| *next = Some(message.offset() + 1));
            }
            Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => {
                context.lock().fatal = Some(error)
            }
            Some(Err(error)) => eprintln!("rdkafka-peer: {error}"),
            None => {}
        }
        match commits.try_recv() {
            Ok(reply) => _ = reply.send(commit_received(consumer)),
            Err(TryRecvError::Empty) => {}
            Err(TryRecvError::Disconnected) => return commit_received(consumer),
        }
    }
}

fn commit_received(consumer: &BaseConsumer<MemberContext>) -> KafkaResult<()> {
    let mut offsets = TopicPartitionList::new();
    for ((topic, partition), next) in &consumer.context().lock().assigned {
        if let Some(next) = *next {
            offsets.add_partition_offset(topic, *partition, Offset::Offset(next))?;
        }
    }
    if offsets.count() > 0 {
        consumer.commit(&offsets, CommitMode::Sync)?;
    }
    // Committing them again on leaving would fail if the group were rebalancing by then.
    for next in consumer.context().lock().assigned.values_mut() {
        *next = None;
    }
    Ok(())
}

impl MemberContext {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ClientContext for MemberContext {}

impl ConsumerContext for MemberContext {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        match rebalance {
            Rebalance::Assign(gained) => {
                self.lock().assigned.extend(partitions(gained).map(|gained| (gained, None)))
            }
            Rebalance::Revoke(lost) => {
                if !consumer.assignment_lost()
                    && let Err(error) = commit_received(consumer)
                {
                    eprintln!("rdkafka-peer: committing on revocation: {error}");
                }
                let mut state = self.lock();
                for partition in partitions(lost) {
                    state.assigned.remove(&partition);
                    state.revoked.push(partition);
                }
            }
            Rebalance::Error(error) => eprintln!("rdkafka-peer: {error}"),
        }
    }
}

fn partitions(list: &TopicPartitionList) -> impl Iterator<Item = Partition> {
    list.elements().into_iter().map(|element| (element.topic().to_owned(), element.partition()))
}
