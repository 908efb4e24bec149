use harness::{Codec, Kafka, Peer, PeerKind, Protocol, Record, Result, Topic, unique};
use tidegate::admin::{Admin, GroupState, GroupType};
use tidegate::{ErrorCode, Position};

use super::{eventually, partition, shared};

#[deadline::test]
#[ignore = "needs Kafka"]
async fn groups_of_both_protocols_are_described_guarded_and_deleted() -> Result<()> {
    let (kafka, admin) = shared().await?;
    let topic = kafka.admin().create_topic(Topic::unique("groups").partitions(2)).await?;
    let protocols = [
        (Protocol::Range, GroupType::Classic, "range"),
        (Protocol::Consumer, GroupType::Consumer, "uniform"),
    ];
    for (protocol, group_type, assignor) in protocols {
        let group = unique("group");
        let member = kafka.peer(PeerKind::Java).await?.with("client.id", "witness");
        member.join(&group, &[&topic], protocol).await?;
        member.observe_until(|seen| seen.assigned.len() == 2).await?;
        let state = async || Ok(admin.describe_groups([&group]).await.single()?.state());
        eventually(GroupState::Stable, state).await?;

        let found = admin.describe_groups([&group]).await.single()?;
        assert_eq!((found.group_type(), found.assignor()), (group_type, Some(assignor)));
        assert_eq!(found.coordinator(), kafka.admin().coordinator(&group).await?);
        let [only] = found.members() else { panic!("{found:?}") };
        let both = [partition(&topic, 0), partition(&topic, 1)];
        assert_eq!((only.client_id(), only.host()), ("witness", "127.0.0.1"));
        assert_eq!(only.assignment(), both);
        let target = (group_type == GroupType::Consumer).then_some(&both[..]);
        assert_eq!(only.target_assignment(), target);

        let listed = admin.list_groups().await?.into_iter().find(|g| g.id() == group).unwrap();
        let listed = (listed.group_type(), listed.state(), listed.protocol_type());
        assert_eq!(listed, (group_type, GroupState::Stable, "consumer"));

        members_are_protected(&admin, &group, &topic).await;
        member.leave().await?;
        eventually(GroupState::Empty, state).await?;
        reset_and_delete(&kafka, &admin, &member, &group, &topic).await?;
    }
    Ok(())
}

async fn members_are_protected(admin: &Admin, group: &str, topic: &str) {
    let first = partition(topic, 0);
    let reset = admin.commit_offsets(group, [(first.clone(), Position::new(0))]).await.single();
    assert!(reset.unwrap_err().to_string().contains("the group has members"));
    let forget = admin.delete_offsets(group, [first]).await.single();
    assert_eq!(forget.unwrap_err().code(), Some(ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC));
    let delete = admin.delete_groups([group]).await.single();
    assert_eq!(delete.unwrap_err().code(), Some(ErrorCode::NON_EMPTY_GROUP));

    let lag = admin.lag([group]).await.single().unwrap();
    let owned = lag.partitions().clone().all().unwrap();
    let owners = Vec::from_iter(owned.iter().map(|(_, p)| (p.lag(), p.member())));
    assert_eq!(owners, [(None, lag.group().members().first()); 2]);
}

async fn reset_and_delete(
    kafka: &Kafka,
    admin: &Admin,
    java: &Peer,
    group: &str,
    topic: &str,
) -> Result<()> {
    java.produce(&vec![Record::to(topic).partition(0); 3], Codec::None).await?;
    let end = kafka.admin().end_offsets(topic).await?[0];
    admin.commit_offsets(group, [(partition(topic, 0), Position::new(end - 2))]).await.all()?;
    let lag = admin.lag([group]).await.single()?;
    let first = lag.partitions().get(&partition(topic, 0)).unwrap().clone()?;
    assert_eq!((first.end().offset(), first.lag(), first.member()), (end, Some(2), None));

    admin.delete_groups([group]).await.all()?;
    let errors = [
        admin.describe_groups([group]).await.single().unwrap_err(),
        admin.delete_groups([group]).await.single().unwrap_err(),
        admin.lag([group]).await.single().unwrap_err(),
    ];
    assert_eq!(errors.map(|error| error.code()), [Some(ErrorCode::GROUP_ID_NOT_FOUND); 3]);
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn a_static_member_is_removed_from_groups_of_both_protocols() -> Result<()> {
    let (kafka, admin) = shared().await?;
    let topic = kafka.admin().create_topic(Topic::unique("static")).await?;
    for protocol in [Protocol::Range, Protocol::Consumer] {
        let group = unique("static");
        let member = kafka.peer(PeerKind::Java).await?.with("group.instance.id", "one");
        member.join(&group, &[&topic], protocol).await?;
        member.observe_until(|seen| seen.assigned.len() == 1).await?;
        member.leave().await?;
        let members = async || Ok(admin.describe_groups([&group]).await.single()?.members().len());
        assert_eq!(members().await?, 1, "a static member stays when it closes");

        let removed = admin.remove_members(&group, ["one", "two"]).await;
        let codes = removed.iter().map(|(_, result)| result.as_ref().err().map(|e| e.code()));
        assert_eq!(Vec::from_iter(codes), [None, Some(Some(ErrorCode::UNKNOWN_MEMBER_ID))]);
        eventually(0, members).await?;
    }
    Ok(())
}
