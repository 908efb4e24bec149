//! Reading and writing committed offsets. One request of each kind is in flight at a time, so a
//! commit can be overtaken only if it went unanswered.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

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

use super::logs::log_later;
use super::member::{Identity, MemberState};
use super::{Action, Commit, GroupEvent};
use crate::error::{Error, ErrorCode, ErrorKind, Result};
use crate::machine::Pacer;
use crate::position::Position;
use crate::topic::{TopicPartition, by_topic, numbers_by_topic};

#[derive(Debug, Default)]
pub(super) struct OffsetFetches {
    pub(super) pacer: Pacer,
    assignment_version: u64,
}

impl OffsetFetches {
    pub(super) fn poll(&mut self, member: &MemberState, now: Instant) -> Option<Action> {
        if member.missing_offsets.is_empty() || !self.pacer.try_start(now) {
            return None;
        }
        self.assignment_version = member.assignment_version;
        let group_id = member.settings.group.to_string();
        let before_v8 = numbers_by_topic(&member.missing_offsets, |name, partition_indexes| {
            OffsetFetchRequestTopic { name, partition_indexes }
        });
        let topics = numbers_by_topic(&member.missing_offsets, |name, partition_indexes| {
            OffsetFetchRequestTopics { name, partition_indexes, ..Default::default() }
        });
        let group = OffsetFetchRequestGroup {
            group_id: group_id.clone(),
            member_id: None,
            member_epoch: -1,
            topics: Some(topics),
        };
        Some(Action::OffsetFetch(OffsetFetchRequest {
            group_id,
            topics: Some(before_v8),
            groups: vec![group],
            // The last owner's transaction may still be open.
            require_stable: true,
        }))
    }

    /// A partition with an error, or missing from the reply, is asked for again. Only a clean -1
    /// means that nothing was ever committed.
    pub(super) fn on_response(
        &mut self,
        member: &mut MemberState,
        response: Result<OffsetFetchResponse>,
        now: Instant,
    ) {
        let mut last_error = None;
        let offsets = response.and_then(fetched_offsets).unwrap_or_else(|error| {
            member.on_error(error.clone());
            last_error = Some(error);
            Vec::new()
        });
        let mut fetched = BTreeMap::new();
        for (partition, code, position) in offsets {
            if !member.has_owned_since(&partition, self.assignment_version) {
                continue;
            }
            match Error::check(code, None, format_args!("cannot read the offset of {partition}")) {
                Ok(()) if member.missing_offsets.remove(&partition) => {
                    let committed = Some(position).filter(|position| position.offset() >= 0);
                    fetched.insert(partition.clone(), position.offset());
                    member.events.push_back(GroupEvent::OffsetFetched(partition, committed));
                }
                Ok(()) => {}
                Err(error) => {
                    let error = error.at_partition(partition);
                    member.on_error(error.clone());
                    last_error = Some(error);
                }
            }
        }
        if !fetched.is_empty() {
            log_later!(member, DEBUG, offsets = ?fetched, "fetched the committed offsets");
        }
        if member
            .missing_offsets
            .iter()
            .any(|partition| member.has_owned_since(partition, self.assignment_version))
        {
            let retry_at = self.pacer.on_failure(now, member.backoff, &mut member.rng);
            member.log_retry(
                "OffsetFetch",
                last_error.unwrap_or_else(not_mentioned),
                retry_at,
                now,
            );
        } else {
            self.pacer.on_success(now);
        }
    }
}

/// Each partition's error code and position, from the layouts before and since version 8.
fn fetched_offsets(reply: OffsetFetchResponse) -> Result<Vec<(TopicPartition, i16, Position)>> {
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
pub(super) struct OffsetCommits {
    pub(super) pacer: Pacer,
    sent: BTreeMap<TopicPartition, Commit>,
    /// The names of the topics in the request, for a reply that has only their ids.
    names: BTreeMap<Uuid, String>,
    sent_identity: Identity,
    assignment_version: u64,
    /// The partitions of the commits that went unanswered under the member id of `sent_identity`.
    unanswered: Arc<BTreeSet<TopicPartition>>,
}

impl OffsetCommits {
    /// A deleted topic is left out: a retry that goes by name would succeed on a new topic of that name.
    pub(super) fn poll(&mut self, member: &mut MemberState, now: Instant) -> Option<Action> {
        if member.uncommitted.is_empty() || !self.pacer.try_start(now) {
            return None;
        }
        if self.sent_identity.member_id != member.identity.member_id {
            self.unanswered = Arc::default();
        }
        self.sent = member.uncommitted.clone();
        self.sent_identity = member.identity.clone();
        self.assignment_version = member.assignment_version;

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
            topic_id: member.metadata.topic_id(&name),
            name,
            partitions,
        });
        topics.retain(|topic| !member.metadata.deleted.contains(&*topic.name));
        self.names = topics.iter().map(|topic| (topic.topic_id, topic.name.clone())).collect();
        if topics.is_empty() {
            self.on_response(member, Ok(OffsetCommitResponse::default()), now);
            return None;
        }
        let epoch = member.identity.epoch;
        let offsets = BTreeMap::from_iter(
            self.sent
                .iter()
                .map(|(partition, commit)| (partition.clone(), commit.position.offset())),
        );
        log_later!(member, DEBUG, epoch, ?offsets, "committing");
        Some(Action::OffsetCommit(OffsetCommitRequest {
            group_id: member.settings.group.to_string(),
            generation_id_or_member_epoch: member.identity.epoch,
            member_id: member.identity.member_id.clone(),
            group_instance_id: member.settings.instance_id.clone(),
            topics,
            ..Default::default()
        }))
    }

    pub(super) fn unanswered(&self, member: &MemberState) -> Option<Arc<BTreeSet<TopicPartition>>> {
        (self.sent_identity.member_id == member.identity.member_id)
            .then(|| Arc::clone(&self.unanswered))
    }

    /// Returns the error, if there was one, by which the coordinator fenced the member's current
    /// identity.
    pub(super) fn on_response(
        &mut self,
        member: &mut MemberState,
        response: Result<OffsetCommitResponse>,
        now: Instant,
    ) -> Option<Error> {
        if response.as_ref().is_err_and(|error| error.code().is_none() && !error.is_unsent()) {
            Arc::make_mut(&mut self.unanswered).extend(self.sent.keys().cloned());
        }
        let names = std::mem::take(&mut self.names);
        let codes = response.as_ref().map(|reply| {
            let rows = reply.topics.iter().flat_map(|topic| {
                let by_id = names.get(&topic.topic_id).filter(|_| topic.name.is_empty());
                let name = by_id.unwrap_or(&topic.name).as_str();
                topic.partitions.iter().map(move |it| ((name, it.partition_index), it.error_code))
            });
            BTreeMap::from_iter(rows)
        });
        let mut summary = CommitSummary::default();
        let mut fencing_error = None;
        for (partition, commit) in std::mem::take(&mut self.sent) {
            if !member.has_owned_since(&partition, self.assignment_version) {
                continue;
            }
            let outcome = match &codes {
                Ok(codes) => {
                    let code = codes.get(&(partition.topic(), partition.partition()));
                    partition_result(code, member.metadata.deleted.contains(partition.topic()))
                }
                Err(error) => Err(Error::clone(error)),
            };
            let outcome = outcome.map_err(|error| {
                let is_retriable = self.on_commit_error(member, &error, &mut fencing_error);
                let what = format!("cannot commit offset {} of {partition}", commit.position);
                error.context(what).at_partition(partition.clone()).retriable(is_retriable)
            });
            summary.add(&partition, commit, &outcome);
            let is_final = !outcome.as_ref().is_err_and(Error::is_retriable);
            if is_final && member.uncommitted.get(&partition) == Some(&commit) {
                member.uncommitted.remove(&partition);
            }
            member.events.push_back(GroupEvent::Committed(partition, outcome.map(|()| commit)));
        }

        let failed = !summary.failed.is_empty();
        let retriable_error = summary.retriable_error.take();
        summary.log(member);
        member.stats.commits += 1;
        member.stats.failed_commits += u64::from(failed);
        if failed {
            let retry_at = self.pacer.on_failure(now, member.backoff, &mut member.rng);
            if let Some(error) = retriable_error {
                member.log_retry("OffsetCommit", error, retry_at, now);
            }
        } else {
            self.pacer.on_success(now);
        }
        fencing_error.filter(|_| self.sent_identity == member.identity)
    }

    /// Acts on what a failure says about the member. Says whether to try again, should the
    /// partition still be owned.
    fn on_commit_error(
        &self,
        member: &mut MemberState,
        error: &Error,
        fencing_error: &mut Option<Error>,
    ) -> bool {
        member.record_error(error);
        match error.code() {
            Some(ErrorCode::STALE_MEMBER_EPOCH | ErrorCode::REBALANCE_IN_PROGRESS) => {
                if self.sent_identity == member.identity {
                    member.heartbeat.skip_interval();
                }
            }
            Some(
                ErrorCode::UNKNOWN_MEMBER_ID
                | ErrorCode::ILLEGAL_GENERATION
                | ErrorCode::FENCED_MEMBER_EPOCH
                | ErrorCode::GROUP_ID_NOT_FOUND,
            ) => *fencing_error = Some(error.clone()),
            _ if error.is_passing() || error.code() == Some(ErrorCode::FENCED_INSTANCE_ID) => {
                member.on_error(error.clone())
            }
            _ => return false,
        }
        true
    }
}

/// The outcome of one OffsetCommit, for the log: a line for each error code, not for each partition.
#[derive(Default)]
struct CommitSummary {
    committed: BTreeMap<TopicPartition, i64>,
    /// By error code, the first error and every partition.
    failed: BTreeMap<Option<i16>, (Error, Vec<TopicPartition>)>,
    retriable_error: Option<Error>,
}

impl CommitSummary {
    fn add(&mut self, partition: &TopicPartition, commit: Commit, outcome: &Result<()>) {
        let Err(error) = outcome else {
            self.committed.insert(partition.clone(), commit.position.offset());
            return;
        };
        let code = error.code().map(ErrorCode::get);
        let (_, partitions) =
            self.failed.entry(code).or_insert_with(|| (error.clone(), Vec::new()));
        partitions.push(partition.clone());
        if error.is_retriable() {
            self.retriable_error = Some(error.clone());
        }
    }

    fn log(self, member: &mut MemberState) {
        let offsets = self.committed;
        if !offsets.is_empty() {
            log_later!(member, DEBUG, ?offsets, "committed");
        }
        for (error, partitions) in self.failed.into_values() {
            let code = error.code().map(tracing::field::display);
            log_later!(member, DEBUG, ?partitions, code, %error, "a commit failed");
        }
    }
}

fn partition_result(code: Option<&i16>, is_deleted: bool) -> Result<()> {
    match code {
        Some(&code) => Error::check(code, None, "the coordinator refused"),
        None if is_deleted => Error::check(
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.get(),
            None,
            "its topic has been deleted",
        ),
        None => Err(not_mentioned()),
    }
}

fn not_mentioned() -> Error {
    Error::new(ErrorKind::Protocol, "the response does not mention the partition").retriable(true)
}
