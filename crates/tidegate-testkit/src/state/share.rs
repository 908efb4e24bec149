//! Share sessions, and finding a share group's state of one partition.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::TopicName;
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use super::{ApiError, State, TopicRef};
use crate::group::share::{ShareConfig, SharePartition};
use crate::log::Log;

/// One member's session on one broker.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ShareSessionKey {
    pub broker: i32,
    pub group: String,
    pub member: StrBytes,
}

#[derive(Debug)]
pub(crate) struct ShareSession {
    pub connection: u64,
    /// That of the next request.
    pub epoch: i32,
    pub partitions: IndexSet<(Uuid, i32)>,
}

#[derive(Debug, Default)]
pub(crate) struct GroupConfig {
    pub overrides: BTreeMap<String, String>,
    pub share: ShareConfig,
}

impl GroupConfig {
    pub(crate) fn new(overrides: BTreeMap<String, String>) -> Result<Self, ApiError> {
        Ok(Self { share: ShareConfig::parse(&overrides)?, overrides })
    }
}

impl State {
    pub(crate) fn share_config(&mut self, group: &str) -> ShareConfig {
        self.group_configs.entry(group.into()).or_default().share
    }

    pub(crate) fn group_overrides(&self, group: &str) -> BTreeMap<String, String> {
        self.group_configs.get(group).map(|config| config.overrides.clone()).unwrap_or_default()
    }

    /// The group's state of a partition that the session's broker leads, brought up to date, and the log.
    pub(crate) fn share_partition(
        &mut self,
        session: &ShareSessionKey,
        (topic, index): (Uuid, i32),
        config: &ShareConfig,
    ) -> Result<(&mut SharePartition, &mut Log), ResponseError> {
        let partition =
            self.topics.find(&TopicRef::new(&TopicName::default(), topic))?.partition(index)?;
        partition.check_leader(session.broker, -1)?;
        let group = self.groups.get_mut(&session.group).ok_or(ResponseError::GroupIdNotFound)?;
        let log = &mut partition.log;
        let share = group.share()?.partitions.entry((topic, index)).or_insert_with(|| {
            SharePartition::at(if config.starts_at_earliest { log.start() } else { log.end() })
        });
        share.catch_up(log.start(), log.epoch(), config);
        Ok((share, log))
    }

    /// Frees the member's records, but only in the partitions that are still in the session.
    pub(crate) fn close_share_session(&mut self, key: &ShareSessionKey) {
        let Some(session) = self.share_sessions.remove(key) else { return };
        let config = self.share_config(&key.group);
        for partition in session.partitions {
            let group = self.groups.get_mut(&key.group).and_then(|group| group.share().ok());
            if group.is_some_and(|group| group.partitions.contains_key(&partition))
                && let Ok((share, log)) = self.share_partition(key, partition, &config)
            {
                share.release_all(&key.member, &config);
                log.wake();
            }
        }
    }

    /// A session ends with the connection that opened it.
    pub(crate) fn close_disconnected_share_sessions(&mut self) {
        let gone = self
            .share_sessions
            .iter()
            .filter(|(_, it)| !self.connections.contains_key(&it.connection));
        for key in Vec::from_iter(gone.map(|(key, _)| key.clone())) {
            self.close_share_session(&key);
        }
    }
}
