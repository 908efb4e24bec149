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

use super::{Handler, Reply, RequestContext, endpoint, text};
use crate::Release;
use crate::request_log::RequestSummary;
use crate::state::{Brokers, Partition, State, Topic, TopicRef, Topics};

pub(super) const CLUSTER_ID: &str = "dGlkZWdhdGUtdGVzdGtpdA";

impl Handler for MetadataRequest {
    type Response = MetadataResponse;

    fn summary(&self, topics: &Topics) -> RequestSummary {
        RequestSummary::of_topics(
            self.topics.iter().flatten().map(|requested| topics.name_of(&topic_ref(requested))),
        )
    }

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let frozen = state.brokers[context.broker].frozen_metadata.clone();
        // Version 0 has no null, and asks for everything with an empty list.
        let requested =
            self.topics.as_ref().filter(|requested| context.version > 0 || !requested.is_empty());
        let mut response = match (requested, frozen) {
            (None, frozen) => frozen.unwrap_or_else(|| snapshot(state)),
            (Some(requested), Some(frozen)) => {
                let topics =
                    requested.iter().map(|requested| look_up_frozen(&frozen, requested)).collect();
                frozen.with_topics(topics)
            }
            (Some(requested), None) => {
                let create = self.allow_auto_topic_creation;
                let topics = requested.iter().map(|requested| {
                    // An injected error keeps a topic from being created.
                    let name = topic_ref(requested).name;
                    let found = context
                        .with_faults_on(&name, None, || Ok(look_up(state, requested, create)));
                    found.unwrap_or_else(|_: ResponseError| look_up(state, requested, false))
                });
                let topics = topics.collect();
                without_topics(&state.brokers).with_topics(topics)
            }
        };
        if let Err(error) =
            context.check_top_level_error(|error| error == ResponseError::RebootstrapRequired)
        {
            return Reply::Now(MetadataResponse::default().with_error_code(error.code()));
        }
        for topic in &mut response.topics {
            inject_errors(topic, context);
        }
        Reply::Now(response)
    }
}

/// The whole cluster as it is now.
pub(crate) fn snapshot(state: &State) -> MetadataResponse {
    let topics = state.topics.iter().map(|topic| describe(topic, &state.brokers));
    without_topics(&state.brokers).with_topics(topics.collect())
}

fn without_topics(brokers: &Brokers) -> MetadataResponse {
    let running = brokers
        .running()
        .map(|broker| endpoint!(MetadataResponseBroker, broker).with_node_id(broker.id.into()));
    MetadataResponse::default()
        .with_brokers(running.collect())
        .with_cluster_id(Some(CLUSTER_ID.into()))
        .with_controller_id(brokers.controller().into())
}

fn look_up(
    state: &mut State,
    requested: &MetadataRequestTopic,
    create: bool,
) -> MetadataResponseTopic {
    let topic = topic_ref(requested);
    let error = match state.topics.find(&topic) {
        Ok(found) => return describe(found, &state.brokers),
        Err(error) => error,
    };
    let partitions = state.settings.auto_create.filter(|_| create && topic.id.is_nil());
    let Some(partitions) = partitions else { return topic_error(requested, error) };
    let old = state.settings.release == Release::Kafka2_1;
    match state.create_topic(&crate::Topic::new(&topic.name, partitions)) {
        Ok(_) if old => topic_error(requested, ResponseError::LeaderNotAvailable),
        Ok(_) => topic_error(requested, error),
        Err(failure) => topic_error(requested, failure.error),
    }
}

fn look_up_frozen(
    frozen: &MetadataResponse,
    requested: &MetadataRequestTopic,
) -> MetadataResponseTopic {
    let mut topics = frozen.topics.iter();
    let (found, error) = if requested.topic_id.is_nil() {
        (topics.find(|t| t.name == requested.name), ResponseError::UnknownTopicOrPartition)
    } else {
        (topics.find(|t| t.topic_id == requested.topic_id), ResponseError::UnknownTopicId)
    };
    found.cloned().unwrap_or_else(|| topic_error(requested, error))
}

fn topic_ref(requested: &MetadataRequestTopic) -> TopicRef {
    TopicRef { name: requested.name.clone().unwrap_or_default(), id: requested.topic_id }
}

fn topic_error(requested: &MetadataRequestTopic, error: ResponseError) -> MetadataResponseTopic {
    MetadataResponseTopic::default()
        .with_name(requested.name.clone())
        .with_topic_id(requested.topic_id)
        .with_error_code(error.code())
}

fn describe(topic: &Topic, brokers: &Brokers) -> MetadataResponseTopic {
    let partitions = (0..).zip(&topic.partitions).map(|(i, p)| describe_partition(i, p, brokers));
    MetadataResponseTopic::default()
        .with_name(Some(text(&topic.name)))
        .with_topic_id(topic.id)
        .with_partitions(partitions.collect())
}

fn describe_partition(
    index: i32,
    partition: &Partition,
    brokers: &Brokers,
) -> MetadataResponsePartition {
    let replicas = || partition.replicas.iter().copied().map(BrokerId);
    let (in_sync, offline) = replicas().partition(|id| brokers[id.0].running);
    MetadataResponsePartition::default()
        .with_partition_index(index)
        .with_error_code(partition.leader.map_or(ResponseError::LeaderNotAvailable.code(), |_| 0))
        .with_leader_id(partition.leader.unwrap_or(-1).into())
        .with_leader_epoch(partition.log.epoch())
        .with_replica_nodes(replicas().collect())
        .with_isr_nodes(in_sync)
        .with_offline_replicas(offline)
}

fn inject_errors(topic: &mut MetadataResponseTopic, context: &RequestContext) {
    let name = topic.name.clone().unwrap_or_default();
    if let Err(error) = context.with_faults_on(&name, None, || Ok::<_, ResponseError>(())) {
        topic.error_code = error.code();
        topic.partitions.clear();
    }
}
