//! Incremental fetch sessions: the partitions that a broker remembers for a client.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::FetchPartition;

use super::read::PartitionResult;
use crate::state::{State, TopicRef, Topics};
use crate::{Fault, Request};

const INITIAL_EPOCH: i32 = 0;
const FINAL_EPOCH: i32 = -1;

pub(super) type PartitionKey = (TopicRef, i32);

#[derive(Debug, Default)]
pub(crate) struct FetchSessions(BTreeMap<i32, Session>);

#[derive(Debug, Default)]
struct Session {
    next_epoch: i32,
    /// In the order in which they are read.
    partitions: IndexMap<PartitionKey, CachedPartition>,
}

#[derive(Debug, Default)]
struct CachedPartition {
    requested: FetchPartition,
    /// The high watermark and log start that were last sent to the client.
    last_sent: Option<(i64, i64)>,
    just_served: bool,
}

/// One fetch's view of its session. Without a session, `id` is 0.
pub(super) struct FetchContext {
    pub id: i32,
    pub incremental: bool,
    pub partitions: Vec<(PartitionKey, FetchPartition)>,
    next_epoch: i32,
}

/// Opens, advances or closes the session that `request` names.
pub(super) fn new_context(
    state: &mut State,
    broker: i32,
    request: &FetchRequest,
) -> Result<FetchContext, ResponseError> {
    let FetchSessions(sessions) = &mut state.brokers[broker].sessions;
    let mut id = request.session_id;
    let epoch = request.session_epoch;
    let incremental = epoch != INITIAL_EPOCH && epoch != FINAL_EPOCH;
    if !incremental {
        sessions.remove(&id);
        if epoch == FINAL_EPOCH || state.settings.fetch_sessions == 0 {
            return Ok(FetchContext {
                id: 0,
                incremental,
                partitions: requested_partitions(request).collect(),
                next_epoch: 0,
            });
        }
        if sessions.len() >= state.settings.fetch_sessions {
            sessions.pop_first();
        }
        state.ids.fetch_session = wrapping_next(state.ids.fetch_session);
        id = state.ids.fetch_session;
        sessions.insert(id, Session::default());
    }
    let session = sessions.get_mut(&id).ok_or(ResponseError::FetchSessionIdNotFound)?;
    session.advance(request)?;
    let partitions =
        session.partitions.iter().map(|(key, cached)| (key.clone(), cached.requested.clone()));
    let fetch = FetchContext {
        id,
        incremental,
        partitions: partitions.collect(),
        next_epoch: session.next_epoch,
    };
    if fetch.partitions.is_empty() {
        sessions.remove(&id);
        return Ok(FetchContext { id: 0, ..fetch });
    }
    Ok(fetch)
}

impl Session {
    fn advance(&mut self, request: &FetchRequest) -> Result<(), ResponseError> {
        if request.session_epoch != self.next_epoch {
            return Err(ResponseError::InvalidFetchSessionEpoch);
        }
        if let Some((((cached_topic, _), _), topic)) =
            self.partitions.first().zip(request.topics.first())
            && cached_topic.id.is_nil() != topic.topic_id.is_nil()
        {
            return Err(ResponseError::FetchSessionTopicIdError);
        }
        self.next_epoch = wrapping_next(self.next_epoch);
        for (key, requested) in requested_partitions(request) {
            self.partitions.entry(key).or_default().requested = requested;
        }
        let forgotten: HashSet<PartitionKey> = forgotten(request).collect();
        self.partitions.retain(|key, _| !forgotten.contains(key));
        Ok(())
    }
}

impl FetchSessions {
    /// Keeps the partitions that have changed for the client. Those with records move to the back
    /// of the session.
    pub(super) fn filter_response(
        &mut self,
        fetch: FetchContext,
        results: Vec<PartitionResult>,
    ) -> Vec<(PartitionKey, PartitionResult)> {
        let all = fetch.partitions.into_iter().map(|(key, _)| key).zip(results);
        let current = self.0.get_mut(&fetch.id).filter(|s| s.next_epoch == fetch.next_epoch);
        let Some(session) = current else { return all.collect() };
        let mut updates = Vec::new();
        for (cached, (key, result)) in session.partitions.values_mut().zip(all) {
            let offsets = Some((result.data.high_watermark, result.data.log_start_offset));
            cached.just_served = fetch.incremental && result.size > 0;
            let moved = cached.last_sent != offsets;
            cached.last_sent = offsets;
            if moved || result.size > 0 || result.must_respond() {
                updates.push((key, result));
            }
        }
        session.partitions.sort_by(|_, a, _, b| a.just_served.cmp(&b.just_served));
        updates
    }

    /// Whether `request` continues a session that holds a partition that `fault` covers.
    pub(crate) fn holds_partition_of(
        &self,
        request: &Request,
        fault: &Fault,
        topics: &Topics,
    ) -> bool {
        let continued = request.session().filter(|(_, epoch)| *epoch > INITIAL_EPOCH);
        let Some(session) = continued.and_then(|(id, _)| self.0.get(&id)) else { return false };
        session.partitions.keys().any(|(topic, index)| {
            let name = topics.name_of(topic);
            let forgotten =
                || request.forgotten().iter().any(|p| p.topic == name && p.partition == *index);
            fault.covers(&name, Some(*index)) && !forgotten()
        })
    }
}

fn requested_partitions(
    request: &FetchRequest,
) -> impl Iterator<Item = (PartitionKey, FetchPartition)> {
    request.topics.iter().flat_map(|requested| {
        let topic = TopicRef::new(&requested.topic, requested.topic_id);
        requested.partitions.iter().map(move |p| ((topic.clone(), p.partition), p.clone()))
    })
}

pub(super) fn forgotten(request: &FetchRequest) -> impl Iterator<Item = PartitionKey> {
    request.forgotten_topics_data.iter().flat_map(|gone| {
        gone.partitions.iter().map(|index| (TopicRef::new(&gone.topic, gone.topic_id), *index))
    })
}

/// Session ids and epochs wrap to 1.
fn wrapping_next(number: i32) -> i32 {
    number.checked_add(1).unwrap_or(1)
}
