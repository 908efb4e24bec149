//! Reading and writing committed offsets. One request of each kind is in flight at a time, so a
//! commit can be overtaken only if it went unanswered.

use std::collections::BTreeMap;

use tidegate_wire::protocol::Uuid;
use tidegate_wire::protocol::messages::offset_commit::{
    OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic,
    OffsetCommitResponse,
};
use tidegate_wire::protocol::messages::offset_fetch::{
    OffsetFetchRequest, OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
    OffsetFetchResponse,
};
use tokio::time::Instant;

use super::pace::Pace;
use super::seat::{Identity, Seat};
use super::{Ask, Commit, News};
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::position::Position;
use crate::topic::{TopicPartition, by_topic, numbers_by_topic};

#[derive(Debug, Default)]
pub(super) struct Lookups {
    pub(super) pace: Pace,
    term: u64,
}

impl Lookups {
    pub(super) fn ask(&mut self, seat: &Seat, now: Instant) -> Option<Ask> {
        if seat.unlocated.is_empty() || !self.pace.begin(now) {
            return None;
        }
        self.term = seat.term;
        let group_id = seat.settings.group.to_string();
        let before_v8 = numbers_by_topic(&seat.unlocated, |name, partition_indexes| {
            OffsetFetchRequestTopic { name, partition_indexes }
        });
        let topics = numbers_by_topic(&seat.unlocated, |name, partition_indexes| {
            OffsetFetchRequestTopics { name, partition_indexes, ..Default::default() }
        });
        let group = OffsetFetchRequestGroup {
            group_id: group_id.clone(),
            member_id: None,
            member_epoch: -1,
            topics: Some(topics),
        };
        Some(Ask::Lookup(OffsetFetchRequest {
            group_id,
            topics: Some(before_v8),
            groups: vec![group],
            // The last owner's transaction may still be open.
            require_stable: true,
        }))
    }

    /// A partition with an error, or missing from the reply, is asked for again. Only a clean -1
    /// means that nothing was ever committed.
    pub(super) fn answered(
        &mut self,
        seat: &mut Seat,
        answer: Result<OffsetFetchResponse>,
        now: Instant,
    ) {
        let found = answer.and_then(found).unwrap_or_else(|error| {
            seat.suffer(error);
            Vec::new()
        });
        for (partition, code, position) in found {
            if !seat.has_kept(&partition, self.term) {
                continue;
            }
            match Error::check(code, None, format_args!("cannot read the offset of {partition}")) {
                Ok(()) if seat.unlocated.remove(&partition) => {
                    let committed = Some(position).filter(|position| position.offset() >= 0);
                    seat.news.push_back(News::Located(partition, committed));
                }
                Ok(()) => {}
                Err(error) => seat.suffer(error.at_partition(partition)),
            }
        }
        if seat.unlocated.iter().any(|partition| seat.has_kept(partition, self.term)) {
            self.pace.failed(now, seat.backoff);
        } else {
            self.pace.succeeded(now);
        }
    }
}

/// Each partition's error code and position, from the layouts before and since version 8.
fn found(reply: OffsetFetchResponse) -> Result<Vec<(TopicPartition, i16, Position)>> {
    macro_rules! rows {
        ($topics:expr) => {
            $topics.flat_map(|topic| {
                topic.partitions.iter().map(|it| {
                    let position = Position::new(it.committed_offset)
                        .with_leader_epoch(it.committed_leader_epoch);
                    (TopicPartition::new(&*topic.name, it.partition_index), it.error_code, position)
                })
            })
        };
    }
    for code in reply.groups.iter().map(|group| group.error_code).chain([reply.error_code]) {
        Error::check(code, None, "cannot read the committed offsets")?;
    }
    let grouped = reply.groups.iter().flat_map(|group| &group.topics);
    Ok(rows!(reply.topics.iter()).chain(rows!(grouped)).collect())
}

#[derive(Debug, Default)]
pub(super) struct Commits {
    pub(super) pace: Pace,
    sent: BTreeMap<TopicPartition, Commit>,
    /// The names of the topics in the request, for a reply that has only their ids.
    names: BTreeMap<Uuid, String>,
    sent_as: Identity,
    term: u64,
}

impl Commits {
    /// A deleted topic is left out: a retry that goes by name would succeed on its successor.
    pub(super) fn ask(&mut self, seat: &mut Seat, now: Instant) -> Option<Ask> {
        if seat.uncommitted.is_empty() || !self.pace.begin(now) {
            return None;
        }
        (self.sent, self.sent_as) = (seat.uncommitted.clone(), seat.identity.clone());
        self.term = seat.term;

        let rows = self.sent.iter().map(|(partition, Commit { position, .. })| {
            let row = OffsetCommitRequestPartition {
                partition_index: partition.partition(),
                committed_offset: position.offset(),
                committed_leader_epoch: position.leader_epoch().unwrap_or(-1),
                ..Default::default()
            };
            (partition, row)
        });
        let mut topics = by_topic(rows, |name, partitions| OffsetCommitRequestTopic {
            topic_id: seat.catalog.id(&name),
            name,
            partitions,
        });
        topics.retain(|topic| !seat.catalog.deleted.contains(&*topic.name));
        self.names = topics.iter().map(|topic| (topic.topic_id, topic.name.clone())).collect();
        if topics.is_empty() {
            self.answered(seat, Ok(OffsetCommitResponse::default()), now);
            return None;
        }
        Some(Ask::Commit(OffsetCommitRequest {
            group_id: seat.settings.group.to_string(),
            generation_id_or_member_epoch: seat.identity.epoch,
            member_id: seat.identity.member_id.clone(),
            group_instance_id: seat.settings.instance_id.clone(),
            topics,
            ..Default::default()
        }))
    }

    /// Returns the error, if there was one, by which the coordinator disowned the member as it
    /// now is.
    pub(super) fn answered(
        &mut self,
        seat: &mut Seat,
        answer: Result<OffsetCommitResponse>,
        now: Instant,
    ) -> Option<Error> {
        let names = std::mem::take(&mut self.names);
        let codes = answer.as_ref().map(|reply| {
            let rows = reply.topics.iter().flat_map(|topic| {
                let by_id = names.get(&topic.topic_id).filter(|_| topic.name.is_empty());
                let name = by_id.unwrap_or(&topic.name).as_str();
                topic.partitions.iter().map(move |it| ((name, it.partition_index), it.error_code))
            });
            BTreeMap::from_iter(rows)
        });
        let (mut failed, mut fence) = (false, None);
        for (partition, commit) in std::mem::take(&mut self.sent) {
            if !seat.has_kept(&partition, self.term) {
                continue;
            }
            let outcome = match &codes {
                Ok(codes) => {
                    let code = codes.get(&(partition.topic(), partition.partition()));
                    verdict(code, seat.catalog.deleted.contains(partition.topic()))
                }
                Err(error) => Err(Error::clone(error)),
            };
            let outcome = outcome.map_err(|error| {
                failed = true;
                let passing = self.weigh(seat, &error, &mut fence);
                let what = format!("cannot commit offset {} of {partition}", commit.position);
                error.context(what).at_partition(partition.clone()).retriable(passing)
            });
            let is_over = !outcome.as_ref().is_err_and(Error::is_retriable);
            if is_over && seat.uncommitted.get(&partition) == Some(&commit) {
                seat.uncommitted.remove(&partition);
            }
            seat.news.push_back(News::Committed(partition, outcome.map(|()| commit)));
        }

        seat.stats.commits += 1;
        seat.stats.failed_commits += u64::from(failed);
        if failed {
            self.pace.failed(now, seat.backoff);
        } else {
            self.pace.succeeded(now);
        }
        fence.filter(|_| self.sent_as == seat.identity)
    }

    /// Acts on what a failure says about the member. Says whether to try again, should the
    /// partition still be owned.
    fn weigh(&self, seat: &mut Seat, error: &Error, fence: &mut Option<Error>) -> bool {
        seat.note(error);
        match error.code() {
            Some(ErrorCode::STALE_MEMBER_EPOCH | ErrorCode::REBALANCE_IN_PROGRESS) => {
                if self.sent_as == seat.identity {
                    seat.heartbeat.hasten();
                }
            }
            Some(
                ErrorCode::UNKNOWN_MEMBER_ID
                | ErrorCode::ILLEGAL_GENERATION
                | ErrorCode::FENCED_MEMBER_EPOCH
                | ErrorCode::GROUP_ID_NOT_FOUND,
            ) => *fence = Some(error.clone()),
            _ if error.is_passing() || error.kind() == ErrorKind::Fenced => {
                seat.suffer(error.clone())
            }
            _ => return false,
        }
        true
    }
}

fn verdict(code: Option<&i16>, is_deleted: bool) -> Result<()> {
    match code {
        Some(&code) => Error::check(code, None, "the coordinator refused"),
        None if is_deleted => {
            Error::check(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.get(), None, "its topic is gone")
        }
        None => Err(Error::new(ErrorKind::Protocol, "the reply left it out").retriable(true)),
    }
}
