use harness::Result;
use tidegate::admin::GroupType;
use tidegate::{Client, ErrorCode, Position, TopicPartition};

use super::{Setup, accept, first_deliveries, take};

pub(super) const TOOL: &str = "org.apache.kafka.tools.consumer.group.ShareGroupCommand";

#[deadline::test]
#[ignore = "needs Kafka"]
async fn offsets_are_set_listed_and_deleted_as_kafkas_tool_sees_them() -> Result<()> {
    let setup = Setup::with_records(10).await?;
    let (admin, group) = (Client::connect(setup.kafka.bootstrap()).await?.admin(), &setup.group);
    let partition = TopicPartition::new(&*setup.topic, 0);
    let start = [(partition.clone(), Position::new(4))];
    admin.alter_share_offsets(group, start.clone()).await.all()?;

    let mut jobs = setup.builder().build().await?;
    assert_eq!(accept(take(&mut jobs, 2).await?).await?, first_deliveries(4..6));
    let described = admin.describe_groups([group]).await.single()?;
    assert_eq!(described.group_type(), GroupType::Share);
    assert_eq!(described.members()[0].id(), setup.stats().member_id());
    assert_eq!(described.members()[0].assignment(), std::slice::from_ref(&partition));
    let refusal = admin.alter_share_offsets(group, start).await.all().unwrap_err();
    assert_eq!(refusal.code(), Some(ErrorCode::NON_EMPTY_GROUP));
    setup.client.close().await?;

    let offset = admin.share_offsets(group).await?[&partition];
    assert_eq!((offset.lag(), admin.lag([group]).await.single()?.total()?), (Some(4), 4));
    let table = setup.kafka.tool(TOOL, &["--describe", "--group", group]).await?;
    let last_columns = [&*offset.start().offset().to_string(), "4"];
    assert!(Vec::from_iter(table.split_whitespace()).ends_with(&last_columns), "{table}");

    admin.delete_share_offsets(group, [&setup.topic]).await.all()?;
    assert!(admin.share_offsets(group).await?.is_empty());
    Ok(())
}
