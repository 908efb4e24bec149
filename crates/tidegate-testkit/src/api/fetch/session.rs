//! Incremental fetch sessions: the partitions that a broker remembers for a client.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::FetchPartition;

use super::read::Found;
use crate::state::{State, TopicRef, Topics};
use crate::{Fault, Request};

const OPEN: i32 = 0;
const CLOSE: i32 = -1;

pub(super) type Key = (TopicRef, i32);

#[derive(Debug, Default)]
pub(crate) struct Sessions(BTreeMap<i32, Session>);

#[derive(Debug, Default)]
struct Session {
    next_epoch: i32,
    /// In the order in which they are read.
    partitions: IndexMap<Key, Cached>,
}

#[derive(Debug, Default)]
struct Cached {
    asked: FetchPartition,
    /// The high watermark and log start that the client last heard.
    told: Option<(i64, i64)>,
    just_served: bool,
}

/// One fetch's view of its session. Without a session, `id` is 0.
pub(super) struct Context {
    pub id: i32,
    pub incremental: bool,
    pub wanted: Vec<(Key, FetchPartition)>,
    next_epoch: i32,
}

/// Opens, advances or closes the session that `request` names.
pub(super) fn enter(
    state: &mut State,
    broker: i32,
    request: &FetchRequest,
) -> Result<Context, ResponseError> {
    let Sessions(sessions) = &mut state.brokers[broker].sessions;
    let (mut id, epoch) = (request.session_id, request.session_epoch);
    let incremental = epoch != OPEN && epoch != CLOSE;
    if !incremental {
        sessions.remove(&id);
        if epoch == CLOSE || state.settings.fetch_sessions == 0 {
            return Ok(Context {
                id: 0,
                incremental,
                wanted: named(request).collect(),
                next_epoch: 0,
            });
        }
        if sessions.len() >= state.settings.fetch_sessions {
            sessions.pop_first();
        }
        state.ids.fetch_session = successor(state.ids.fetch_session);
        id = state.ids.fetch_session;
        sessions.insert(id, Session::default());
    }
    let session = sessions.get_mut(&id).ok_or(ResponseError::FetchSessionIdNotFound)?;
    session.advance(request)?;
    let wanted = session.partitions.iter().map(|(key, cached)| (key.clone(), cached.asked.clone()));
    let context =
        Context { id, incremental, wanted: wanted.collect(), next_epoch: session.next_epoch };
    if context.wanted.is_empty() {
        sessions.remove(&id);
        return Ok(Context { id: 0, ..context });
    }
    Ok(context)
}

impl Session {
    fn advance(&mut self, request: &FetchRequest) -> Result<(), ResponseError> {
        if request.session_epoch != self.next_epoch {
            return Err(ResponseError::InvalidFetchSessionEpoch);
        }
        if let Some((((held, _), _), topic)) = self.partitions.first().zip(request.topics.first())
            && held.id.is_nil() != topic.topic_id.is_nil()
        {
            return Err(ResponseError::FetchSessionTopicIdError);
        }
        self.next_epoch = successor(self.next_epoch);
        for (key, asked) in named(request) {
            self.partitions.entry(key).or_default().asked = asked;
        }
        let forgotten: HashSet<Key> = forgotten(request).collect();
        self.partitions.retain(|key, _| !forgotten.contains(key));
        Ok(())
    }
}

impl Sessions {
    /// Keeps what is news to the client, and moves the partitions that had records to the back.
    pub(super) fn leave(&mut self, context: Context, found: Vec<Found>) -> Vec<(Key, Found)> {
        let all = context.wanted.into_iter().map(|(key, _)| key).zip(found);
        let current = self.0.get_mut(&context.id).filter(|s| s.next_epoch == context.next_epoch);
        let Some(session) = current else { return all.collect() };
        let mut news = Vec::new();
        for (cached, (key, found)) in session.partitions.values_mut().zip(all) {
            let marks = Some((found.data.high_watermark, found.data.log_start_offset));
            cached.just_served = context.incremental && found.size > 0;
            if std::mem::replace(&mut cached.told, marks) != marks
                || found.size > 0
                || found.is_urgent()
            {
                news.push((key, found));
            }
        }
        session.partitions.sort_by(|_, a, _, b| a.just_served.cmp(&b.just_served));
        news
    }

    /// Whether `request` continues a session that holds a partition that `fault` covers.
    pub(crate) fn implies(&self, request: &Request, fault: &Fault, topics: &Topics) -> bool {
        let continued = request.session().filter(|(_, epoch)| *epoch > OPEN);
        let Some(session) = continued.and_then(|(id, _)| self.0.get(&id)) else { return false };
        session.partitions.keys().any(|(topic, index)| {
            let name = topics.name_of(topic);
            let forgotten =
                || request.forgotten().iter().any(|p| p.topic == name && p.partition == *index);
            fault.covers(&name, Some(*index)) && !forgotten()
        })
    }
}

fn named(request: &FetchRequest) -> impl Iterator<Item = (Key, FetchPartition)> {
    request.topics.iter().flat_map(|asked| {
        let topic = TopicRef::new(&asked.topic, asked.topic_id);
        asked.partitions.iter().map(move |p| ((topic.clone(), p.partition), p.clone()))
    })
}

pub(super) fn forgotten(request: &FetchRequest) -> impl Iterator<Item = Key> {
    request.forgotten_topics_data.iter().flat_map(|gone| {
        gone.partitions.iter().map(|index| (TopicRef::new(&gone.topic, gone.topic_id), *index))
    })
}

/// Session ids and epochs wrap to 1.
fn successor(number: i32) -> i32 {
    number.checked_add(1).unwrap_or(1)
}
