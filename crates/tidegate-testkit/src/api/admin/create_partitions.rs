//! CreatePartitions.
//!
//! Departures: the partitions are ready at once, and replica assignments are ignored.

use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::{code_and_message, distinct};
use crate::api::{Handler, Reply, RequestContext};
use crate::request_log::RequestSummary;
use crate::state::{State, Topics};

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
                        let topic = state.topics.get(&requested.name)?;
                        topic.check_growth(requested.count)?;
                        if !self.validate_only {
                            topic.grow(requested.count, &state.brokers);
                        }
                        Ok(())
                    }));
                CreatePartitionsTopicResult::default()
                    .with_name(requested.name.clone())
                    .with_error_code(code)
                    .with_error_message(message)
            });
        Reply::Now(CreatePartitionsResponse::default().with_results(results.collect()))
    }
}
