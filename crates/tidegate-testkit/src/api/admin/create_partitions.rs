//! CreatePartitions.
//!
//! Departures: the partitions are ready at once, and replica assignments are ignored.

use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::verdict;
use crate::api::{Call, Handler, Reply};
use crate::journal::Summary;
use crate::state::{State, Topics};

impl Handler for CreatePartitionsRequest {
    type Response = CreatePartitionsResponse;

    fn summary(&self, _: &Topics) -> Summary {
        Summary::of_topics(self.topics.iter().map(|topic| topic.name.as_str()))
    }

    fn handle(&self, state: &mut State, call: &Call) -> Reply<Self::Response> {
        let results = self.topics.iter().map(|asked| {
            let (code, message) = verdict(&call.attempt_on(&asked.name, None, || {
                let topic = state.topics.get(&asked.name)?;
                topic.check_growth(asked.count)?;
                if !self.validate_only {
                    topic.grow(asked.count, &state.brokers);
                }
                Ok(())
            }));
            CreatePartitionsTopicResult::default()
                .with_name(asked.name.clone())
                .with_error_code(code)
                .with_error_message(message)
        });
        Reply::Now(CreatePartitionsResponse::default().with_results(results.collect()))
    }
}
