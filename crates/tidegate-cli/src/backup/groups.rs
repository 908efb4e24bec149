//! Groups' offsets. A restored partition has no gaps, so an offset there is a count of the records before it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use tidegate::admin::{Admin, CommittedOffset};
use tidegate::{ErrorCode, Position, TopicPartition};

use super::manifest::Commit;

type Groups = BTreeMap<String, BTreeMap<i32, Commit>>;

/// The offsets in `topic` of the `named` groups, or of all, with no records counted yet.
pub(super) async fn read(
    admin: &Admin,
    topic: &str,
    named: &[String],
    all: bool,
) -> Result<Groups> {
    let mut candidates = named.to_vec();
    if all {
        // Groups of other kinds, such as share groups, commit no offsets.
        let listed = admin.list_groups().await?.into_iter();
        let consumers =
            listed.filter(|group| matches!(group.protocol_type(), "consumer" | "streams" | ""));
        candidates.extend(consumers.map(|group| group.id().to_owned()));
    }
    let mut groups = Groups::new();
    for group in candidates {
        let offsets = admin.committed_offsets(&group).await?;
        let of_topic = offsets.iter().filter(|(partition, _)| partition.topic() == topic);
        let commits = BTreeMap::from_iter(of_topic.map(|(partition, committed)| {
            let (offset, metadata) =
                (committed.position().offset(), committed.metadata().to_owned());
            (partition.partition(), Commit { offset, metadata, records_before: 0 })
        }));
        if commits.is_empty() {
            ensure!(all, "group `{group}` has no offsets in `{topic}`");
        } else {
            groups.insert(group, commits);
        }
    }
    Ok(groups)
}

/// Fails if a group is in use, or already has a place of its own in `topic`.
pub(super) async fn check(admin: &Admin, topic: &str, groups: &Groups) -> Result<()> {
    for (group, described) in admin.describe_groups(groups.keys()).await {
        let described = match described {
            Err(error) if error.code() == Some(ErrorCode::GROUP_ID_NOT_FOUND) => continue,
            described => described?,
        };
        ensure!(
            described.members().is_empty(),
            "group `{group}` has members; stop them, or leave out --groups"
        );
        let committed = admin.committed_offsets(&group).await?;
        for (partition, restored) in translated(topic, &groups[&group]) {
            let present = committed.get(&partition).map(|it| it.position().offset());
            ensure!(
                present.is_none_or(|offset| offset == restored.position().offset()),
                "group `{group}` already has an offset in {partition}; remove it with `tidegate groups \
                 delete-offsets`, or leave out --groups"
            );
        }
    }
    Ok(())
}

pub(super) async fn commit(admin: &Admin, topic: &str, groups: &Groups) -> Result<()> {
    for (group, commits) in groups {
        let committed = admin.commit_offsets(group, translated(topic, commits)).await.all();
        committed.with_context(|| {
            format!("the records are restored, but not the offsets of `{group}`")
        })?;
    }
    Ok(())
}

fn translated(
    topic: &str,
    commits: &BTreeMap<i32, Commit>,
) -> Vec<(TopicPartition, CommittedOffset)> {
    let translate = |(&partition, commit): (&i32, &Commit)| {
        let offset = CommittedOffset::from(Position::new(commit.records_before.cast_signed()));
        (TopicPartition::new(topic, partition), offset.with_metadata(&commit.metadata))
    };
    commits.iter().map(translate).collect()
}
