//! Metadata.
//!
//! Departures: a topic that the request creates is ready by the next request (as in Kafka, this
//! reply still calls it unknown). There are no internal topics and no authorized operations.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{BrokerId, MetadataRequest, MetadataResponse};

use super::{Call, Handler, Reply, endpoint, text};
use crate::Release;
use crate::journal::Summary;
use crate::state::{Brokers, Partition, State, Topic, TopicRef, Topics};

pub(super) const CLUSTER_ID: &str = "dGlkZWdhdGUtdGVzdGtpdA";

impl Handler for MetadataRequest {
    type Response = MetadataResponse;

    fn summary(&self, topics: &Topics) -> Summary {
        Summary::of_topics(
            self.topics.iter().flatten().map(|asked| topics.name_of(&reference(asked))),
        )
    }

    fn handle(&self, state: &mut State, call: &Call) -> Reply<Self::Response> {
        let frozen = state.brokers[call.broker].frozen_metadata.clone();
        // Version 0 has no null, and asks for everything with an empty list.
        let asked = self.topics.as_ref().filter(|asked| call.version > 0 || !asked.is_empty());
        let mut response = match (asked, frozen) {
            (None, frozen) => frozen.unwrap_or_else(|| snapshot(state)),
            (Some(asked), Some(frozen)) => {
                let topics = asked.iter().map(|asked| recall(&frozen, asked)).collect();
                frozen.with_topics(topics)
            }
            (Some(asked), None) => {
                let create = self.allow_auto_topic_creation;
                let topics = asked.iter().map(|asked| {
                    // An injected error keeps a topic from being created.
                    let name = reference(asked).name;
                    let found = call.attempt_on(&name, None, || Ok(look_up(state, asked, create)));
                    found.unwrap_or_else(|_: ResponseError| look_up(state, asked, false))
                });
                let topics = topics.collect();
                overview(&state.brokers).with_topics(topics)
            }
        };
        if let Err(error) = call.check_whole(|error| error == ResponseError::RebootstrapRequired) {
            return Reply::Now(MetadataResponse::default().with_error_code(error.code()));
        }
        response.topics.iter_mut().for_each(|topic| inject_errors(topic, call));
        Reply::Now(response)
    }
}

/// The whole cluster as it is now.
pub(crate) fn snapshot(state: &State) -> MetadataResponse {
    let topics = state.topics.iter().map(|topic| describe(topic, &state.brokers));
    overview(&state.brokers).with_topics(topics.collect())
}

fn overview(brokers: &Brokers) -> MetadataResponse {
    let running = brokers
        .running()
        .map(|broker| endpoint!(MetadataResponseBroker, broker).with_node_id(broker.id.into()));
    MetadataResponse::default()
        .with_brokers(running.collect())
        .with_cluster_id(Some(CLUSTER_ID.into()))
        .with_controller_id(brokers.controller().into())
}

fn look_up(state: &mut State, asked: &MetadataRequestTopic, create: bool) -> MetadataResponseTopic {
    let topic = reference(asked);
    let error = match state.topics.find(&topic) {
        Ok(found) => return describe(found, &state.brokers),
        Err(error) => error,
    };
    let partitions = state.settings.auto_create.filter(|_| create && topic.id.is_nil());
    let Some(partitions) = partitions else { return missing(asked, error) };
    let old = state.settings.release == Release::Kafka2_1;
    match state.create_topic(&crate::Topic::new(&topic.name, partitions)) {
        Ok(_) if old => missing(asked, ResponseError::LeaderNotAvailable),
        Ok(_) => missing(asked, error),
        Err(failure) => missing(asked, failure.error),
    }
}

fn recall(frozen: &MetadataResponse, asked: &MetadataRequestTopic) -> MetadataResponseTopic {
    let mut topics = frozen.topics.iter();
    let (found, error) = match asked.topic_id.is_nil() {
        true => (topics.find(|t| t.name == asked.name), ResponseError::UnknownTopicOrPartition),
        false => (topics.find(|t| t.topic_id == asked.topic_id), ResponseError::UnknownTopicId),
    };
    found.cloned().unwrap_or_else(|| missing(asked, error))
}

fn reference(asked: &MetadataRequestTopic) -> TopicRef {
    TopicRef { name: asked.name.clone().unwrap_or_default(), id: asked.topic_id }
}

fn missing(asked: &MetadataRequestTopic, error: ResponseError) -> MetadataResponseTopic {
    MetadataResponseTopic::default()
        .with_name(asked.name.clone())
        .with_topic_id(asked.topic_id)
        .with_error_code(error.code())
}

fn describe(topic: &Topic, brokers: &Brokers) -> MetadataResponseTopic {
    let partitions = (0..).zip(&topic.partitions).map(|(i, p)| describe_partition(i, p, brokers));
    MetadataResponseTopic::default()
        .with_name(Some(text(&topic.name)))
        .with_topic_id(topic.id)
        .with_partitions(partitions.collect())
}

fn describe_partition(index: i32, of: &Partition, brokers: &Brokers) -> MetadataResponsePartition {
    let replicas = || of.replicas.iter().copied().map(BrokerId);
    let (in_sync, offline) = replicas().partition(|id| brokers[id.0].running);
    MetadataResponsePartition::default()
        .with_partition_index(index)
        .with_error_code(of.leader.map_or(ResponseError::LeaderNotAvailable.code(), |_| 0))
        .with_leader_id(of.leader.unwrap_or(-1).into())
        .with_leader_epoch(of.log.epoch())
        .with_replica_nodes(replicas().collect())
        .with_isr_nodes(in_sync)
        .with_offline_replicas(offline)
}

fn inject_errors(topic: &mut MetadataResponseTopic, call: &Call) {
    let name = topic.name.clone().unwrap_or_default();
    if let Err(error) = call.attempt_on(&name, None, || Ok::<_, ResponseError>(())) {
        topic.error_code = error.code();
        topic.partitions.clear();
    }
}
