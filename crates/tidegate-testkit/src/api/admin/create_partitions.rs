//! CreatePartitions.
//!
//! Departures: the partitions are ready at once.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::{code_and_message, distinct};
use crate::api::{Handler, Reply, RequestContext};
use crate::request_log::RequestSummary;
use crate::state::{ApiError, State, Topics};

impl Handler for CreatePartitionsRequest {
    type Response = CreatePartitionsResponse;

    fn summary(&self, _: &Topics) -> RequestSummary {
        RequestSummary::of_topics(self.topics.iter().map(|topic| topic.name.as_str()))
    }

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let results =
            distinct(&self.topics, |topic| topic.name.clone()).map(|(requested, named_once)| {
                let (code, message) =
                    code_and_message(&context.with_faults_on(&requested.name, None, || {
                        named_once?;
                        grow(state, requested, self.validate_only)
                    }));
                CreatePartitionsTopicResult::default()
                    .with_name(requested.name.clone())
                    .with_error_code(code)
                    .with_error_message(message)
            });
        Reply::Now(CreatePartitionsResponse::default().with_results(results.collect()))
    }
}

fn grow(
    state: &mut State,
    requested: &CreatePartitionsTopic,
    dry_run: bool,
) -> Result<(), ApiError> {
    let topic = state.topics.get(&requested.name)?;
    topic.check_growth(requested.count)?;
    let Some(assignments) = &requested.assignments else {
        if !dry_run {
            topic.grow(requested.count, &state.brokers);
        }
        return Ok(());
    };
    let added = requested.count as usize - topic.partitions.len();
    if assignments.len() != added {
        let why = format!("{added} partitions are added, but {} are assigned", assignments.len());
        return Err(ApiError::new(ResponseError::InvalidReplicaAssignment, why));
    }
    let assignment = assignments.iter().map(|each| each.broker_ids.iter().map(|id| id.0).collect());
    let assignment = Vec::from_iter(assignment);
    topic.check_assignment(&assignment, &state.brokers)?;
    if !dry_run {
        topic.assign(&assignment, &state.brokers);
    }
    Ok(())
}
