//! Where a group of any type stands.

use std::collections::BTreeMap;

use anyhow::Result;
use tidegate::admin::{Admin, GroupDescription};
use tidegate::{ErrorCode, Position, TopicPartition};

/// The group, if it exists.
pub(super) async fn describe(admin: &Admin, group: &str) -> Result<Option<GroupDescription>> {
    match admin.describe_groups([group]).await.single() {
        Err(error) if error.code() == Some(ErrorCode::GROUP_ID_NOT_FOUND) => Ok(None),
        group => Ok(Some(group?)),
    }
}

pub(super) async fn positions(
    admin: &Admin,
    group: &str,
    is_share: bool,
) -> Result<BTreeMap<TopicPartition, Position>> {
    if is_share {
        let offsets = admin.share_offsets(group).await?.into_iter();
        return Ok(offsets.map(|(partition, offset)| (partition, offset.start())).collect());
    }
    let offsets = admin.committed_offsets(group).await?.into_iter();
    Ok(offsets.map(|(partition, offset)| (partition, offset.position())).collect())
}
