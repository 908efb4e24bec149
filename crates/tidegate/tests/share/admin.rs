use anyhow::Result;
use tidegate::admin::{GroupState, GroupType};
use tidegate::{ErrorCode, Position, TopicPartition};

use crate::support::{GROUP, JOBS, Rig, drain, take};

#[deadline::test(start_paused = true)]
async fn a_share_group_is_described_and_its_lag_leaves_out_what_is_finished() -> Result<()> {
    let rig = Rig::new(1, 2, 5).await?;
    let (admin, mut jobs) = (rig.client.admin(), rig.consumer().await?);
    let mut held = Vec::new();
    for (message, ack) in take(&mut jobs, 10).await? {
        match (message.partition(), message.offset()) {
            (0, 1) | (1, 2 | 3) => held.push(ack),
            _ => ack.accept().await?,
        }
    }
    let lag = admin.lag([GROUP]).await.single()?;
    let group = lag.group();
    assert_eq!((group.group_type(), group.state()), (GroupType::Share, GroupState::Stable));
    assert_eq!(group.members()[0].assignment().len(), 2);
    let partitions = lag.partitions().iter().map(|(_, it)| it.as_ref().unwrap());
    let figures = Vec::from_iter(partitions.map(|it| (it.committed().unwrap().offset(), it.lag())));
    assert_eq!(figures, [(1, Some(1)), (2, Some(2))]);
    assert!(!lag.is_caught_up());
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn offsets_are_set_and_deleted_only_while_the_group_is_empty() -> Result<()> {
    let rig = Rig::new(1, 1, 5).await?;
    let admin = rig.second().await?.client.admin();
    let start = [(TopicPartition::new(JOBS, 0), Position::new(3))];
    admin.alter_share_offsets(GROUP, start.clone()).await.all()?;
    assert_eq!(admin.share_offsets(GROUP).await?[&start[0].0].start().offset(), 3);
    let mut jobs = rig.consumer().await?;
    assert_eq!(drain(&mut jobs).await?, [(3, 1), (4, 1)]);
    let refusal = admin.alter_share_offsets(GROUP, start).await.all().unwrap_err();
    assert_eq!(refusal.code(), Some(ErrorCode::NON_EMPTY_GROUP));

    rig.client.close().await?;
    admin.delete_share_offsets(GROUP, [JOBS]).await.all()?;
    assert!(admin.share_offsets(GROUP).await?.is_empty());
    Ok(())
}
