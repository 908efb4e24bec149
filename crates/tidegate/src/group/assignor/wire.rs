//! Subscriptions and assignments as the members of a classic group pass them to each other.

use std::collections::BTreeSet;

use bytes::Bytes;
use tidegate_wire::protocol::Embedded;
use tidegate_wire::protocol::messages::consumer_protocol::{
    self, ConsumerProtocolAssignment, ConsumerProtocolSubscription,
};

use super::Subscriber;
use crate::error::{Error, ErrorKind, Result};
use crate::group::topics::named;
use crate::topic::{TopicPartition, numbers_by_topic};

impl Subscriber {
    #[doc(hidden)]
    pub fn encode(&self, rack: Option<String>) -> Result<Bytes> {
        self.encode_with(self.generation, rack)
    }

    /// Before 3.4 a Java leader reads the generation from the user data, and gives away at once the partitions of a
    /// member that is behind the others there. Its own members put there the generation of their last assignment.
    pub(in crate::group) fn encode_with(
        &self,
        assigned_in: i32,
        rack: Option<String>,
    ) -> Result<Bytes> {
        let subscription = ConsumerProtocolSubscription {
            topics: self.topics.iter().map(ToString::to_string).collect(),
            user_data: Some(Bytes::copy_from_slice(&assigned_in.to_be_bytes())),
            owned_partitions: list(&self.owned),
            generation_id: self.generation,
            rack_id: rack,
        };
        encode(&subscription, ConsumerProtocolSubscription::MAX_VERSION)
    }

    pub(in crate::group) fn is_readable(bytes: &Bytes) -> bool {
        decode::<ConsumerProtocolSubscription>(bytes).is_some()
    }

    /// Reads as much as makes sense. A member that makes none subscribes to nothing, and cannot
    /// keep the others from working.
    pub fn decode(bytes: &Bytes) -> Self {
        let Some((subscription, version)) = decode::<ConsumerProtocolSubscription>(bytes) else {
            return Self::default();
        };
        // Before it had a field, the Java client sent the generation as the whole user data.
        let in_user_data = subscription.user_data.and_then(|data| data[..].try_into().ok());
        Self {
            topics: subscription.topics.into_iter().map(Into::into).collect(),
            owned: set(subscription.owned_partitions),
            generation: match in_user_data {
                Some(generation) if version < 2 => i32::from_be_bytes(generation),
                _ => subscription.generation_id,
            },
        }
    }
}

/// Every version has the same fields, and every client reads the first.
#[doc(hidden)]
pub fn encode_assignment(share: &[TopicPartition]) -> Result<Bytes> {
    encode(&ConsumerProtocolAssignment { assigned_partitions: list(share), user_data: None }, 0)
}

/// No bytes at all are an empty assignment.
#[doc(hidden)]
pub fn decode_assignment(bytes: &Bytes) -> Result<BTreeSet<TopicPartition>> {
    if bytes.is_empty() {
        return Ok(BTreeSet::new());
    }
    let (assignment, _) = ConsumerProtocolAssignment::from_bytes(bytes).map_err(|error| {
        Error::new(ErrorKind::Protocol, "the group's leader sent an unreadable assignment")
            .caused_by(error)
    })?;
    Ok(set(assignment.assigned_partitions))
}

fn encode(message: &impl Embedded, version: i16) -> Result<Bytes> {
    message
        .to_bytes(version)
        .map_err(|error| Error::config("a topic or rack name is too long").caused_by(error))
}

/// Some clients name a version and leave out its fields, so older versions are tried as well.
fn decode<M: Embedded>(bytes: &Bytes) -> Option<(M, i16)> {
    let (named, body) = bytes.split_first_chunk()?;
    (0..=i16::from_be_bytes(*named).min(M::MAX_VERSION))
        .rev()
        .find_map(|version| M::from_bytes(&[&version.to_be_bytes(), body].concat().into()).ok())
}

fn list<'a>(
    partitions: impl IntoIterator<Item = &'a TopicPartition>,
) -> Vec<consumer_protocol::TopicPartition> {
    numbers_by_topic(partitions, |topic, partitions| consumer_protocol::TopicPartition {
        topic,
        partitions,
    })
}

fn set(topics: Vec<consumer_protocol::TopicPartition>) -> BTreeSet<TopicPartition> {
    topics.into_iter().flat_map(|it| named(&it.topic.into(), it.partitions)).collect()
}
