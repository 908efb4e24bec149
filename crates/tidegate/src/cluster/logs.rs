//! Log lines for changes to the metadata. The caller must hold no lock.

use tracing::debug;

use super::metadata::{MergeResult, Metadata, Partition, Topic};
use crate::config::Address;
use crate::log;
use crate::topic::BrokerId;

/// Logs what a refresh changed. Not the controller, since a KRaft cluster names any broker as that.
pub(super) fn log_changes(old: &Metadata, new: &Metadata, merge: &MergeResult) {
    if old.cluster_id != new.cluster_id {
        debug!(target: log::METADATA, cluster_id = new.cluster_id.as_deref(), "found the cluster");
    }
    for (&broker, address) in new.brokers.iter() {
        log_broker(broker, old.brokers.get(&broker), address);
    }
    for (broker, address) in old.brokers.iter() {
        if !new.brokers.contains_key(broker) {
            debug!(target: log::METADATA, broker, %address, "a broker has gone");
        }
    }
    for (old, new) in &merge.topics {
        log_topic(old, new);
    }
}

pub(super) fn log_broker(broker: BrokerId, old: Option<&Address>, address: &Address) {
    match old {
        Some(old) if old == address => {}
        Some(old_address) => {
            debug!(target: log::METADATA, broker, %old_address, %address, "a broker has moved");
        }
        None => debug!(target: log::METADATA, broker, %address, "found a broker"),
    }
}

fn log_topic(old: &Topic, new: &Topic) {
    let topic = &*new.name;
    let id = new.id;
    let partitions = new.partitions.len();
    if let Some(code) = new.error {
        if old.error != new.error {
            debug!(target: log::METADATA, topic, %code, "a topic cannot be used");
        }
        return;
    }
    if !old.partitions.is_empty() && old.id != new.id {
        debug!(target: log::METADATA, topic, old_id = %old.id, %id, partitions, "a topic has a new id");
        return;
    }
    if old.partitions.is_empty() || old.error.is_some() {
        debug!(target: log::METADATA, topic, %id, partitions, "found a topic");
    } else if old.partitions.len() != partitions {
        let old_partitions = old.partitions.len();
        let change = if partitions > old_partitions { "grown" } else { "shrunk" };
        debug!(target: log::METADATA, topic, old_partitions, partitions, "a topic has {change}");
    }
    for (partition, (&old, &new)) in (0..).zip(old.partitions.iter().zip(&new.partitions)) {
        log_leader(topic, partition, old, new);
    }
}

pub(super) fn log_leader(topic: &str, partition: i32, old: Partition, new: Partition) {
    if old.leader == new.leader {
        return;
    }
    let message = match new.leader {
        Some(_) => "a partition has a new leader",
        None => "a partition has no leader",
    };
    debug!(
        target: log::METADATA,
        topic,
        partition,
        old_leader = old.leader,
        leader = new.leader,
        leader_epoch = new.epoch,
        "{message}"
    );
}
