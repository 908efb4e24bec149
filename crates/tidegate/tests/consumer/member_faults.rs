//! What a member survives, and what it says meanwhile.

use std::time::Duration;

use anyhow::{Context, Result};
use tidegate::consumer::Protocol;
use tidegate::{Client, Config, End, ErrorCode, ErrorKind, Start};
use tidegate_testkit::{Api, Cluster, Fault};
use tokio::time::{Instant, timeout};

use crate::support::*;

under_both_protocols!(
    an_outage_shows_at_once_and_ends_the_epoch_with_the_session,
    a_member_that_is_leaving_has_no_epoch,
    a_deleted_topic_is_an_error_and_the_others_go_on,
    a_passing_denial_of_heartbeats_costs_nothing,
    a_job_that_cannot_describe_its_group_waits_out_a_dead_member,
);

async fn an_outage_shows_at_once_and_ends_the_epoch_with_the_session(rig: Rig) -> Result<()> {
    let _owner = rig.single().await?;
    let idle = rig.second().await?;
    let _idle = idle.builder(ONE).build().await?;
    pass(secs(20)).await;
    let members = || [rig.membership(), idle.membership()];
    for member in members() {
        assert!(
            member.epoch().is_some() && member.heartbeat_age().is_some_and(|age| age <= secs(5))
        );
    }

    (1..=3).for_each(|broker| rig.cluster.pause_broker(broker));
    pass(secs(10)).await;
    assert!(members().iter().all(|member| member.heartbeat_age() >= Some(secs(10))));
    pass(secs(390)).await;
    for member in members() {
        assert_eq!((member.epoch(), member.partitions()), (None, 0));
        assert!(member.last_error().is_some() && member.to_string().contains("not a member"));
    }

    (1..=3).for_each(|broker| rig.cluster.resume_broker(broker));
    pass(secs(120)).await;
    assert!(members().iter().all(|member| member.epoch().is_some()));
    Ok(())
}

async fn a_member_that_is_leaving_has_no_epoch(rig: Rig) -> Result<()> {
    let member = rig.single().await?;
    pass(secs(1)).await;
    let api = if rig.protocol == Protocol::Classic { Api::LeaveGroup } else { rig.heartbeat() };
    let leave = rig.cluster.inject(Fault::hold_reply().api(api));
    drop(member);
    leave.hit(1).await;
    assert_eq!((rig.membership().group(), rig.membership().epoch()), (GROUP, None));
    Ok(())
}

async fn a_deleted_topic_is_an_error_and_the_others_go_on(rig: Rig) -> Result<()> {
    let builder = rig.client.consumer(GROUP, [ONE, TWO], Start::Latest).protocol(rig.protocol);
    let mut input = builder.build().await?.merged();
    assert!(waits(input.recv()).await);
    rig.cluster.delete_topic(ONE);
    let error = timeout(secs(70), input.recv()).await?.unwrap_err();
    assert!(error.kind() == ErrorKind::UnknownTopic && error.to_string().contains(ONE), "{error}");

    rig.cluster.append(TWO, 0, records(1));
    pass(secs(1)).await;
    let mut received = input.recv().await;
    if received.is_err() {
        received = input.recv().await;
    }
    let (message, ack) = received?.context("the consumer has ended")?;
    assert_eq!(message.topic(), TWO);
    ack.done();
    assert_eq!(timeout(secs(70), input.recv()).await?.unwrap_err().kind(), ErrorKind::UnknownTopic);
    Ok(())
}

async fn a_passing_denial_of_heartbeats_costs_nothing(rig: Rig) -> Result<()> {
    let (mut consumer, partition) = rig.single().await?;
    let code = match rig.protocol {
        Protocol::Classic => ErrorCode::GROUP_AUTHORIZATION_FAILED,
        _ => ErrorCode::TOPIC_AUTHORIZATION_FAILED,
    };
    let denial = rig.cluster.inject(refusal(rig.heartbeat(), code));
    pass(secs(20)).await;
    denial.release();
    assert!(timeout(secs(200), consumer.next()).await.is_err());
    assert_eq!(partition.lease().ending(), None);
    Ok(())
}

async fn a_job_that_cannot_describe_its_group_waits_out_a_dead_member(rig: Rig) -> Result<()> {
    for api in [Api::DescribeGroups, Api::ConsumerGroupDescribe] {
        rig.cluster.inject(refusal(api, ErrorCode::TOPIC_AUTHORIZATION_FAILED));
    }
    let _owner = rig.single().await?;
    let job = rig.second().await?.builder(ONE).until(End::Latest);
    let start = Instant::now();
    assert!(job.build().await?.next().await?.is_none());
    assert!((secs(60)..secs(90)).contains(&start.elapsed()), "{:?}", start.elapsed());
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_lasting_denial_of_a_topic_is_reported_and_the_member_recovers() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        let mut consumer = rig.single().await?.0;
        let denial =
            rig.cluster.inject(refusal(rig.heartbeat(), ErrorCode::TOPIC_AUTHORIZATION_FAILED));
        pass(secs(70)).await;
        assert_eq!(consumer.next().await.unwrap_err().kind(), ErrorKind::Authorization);
        denial.release();
        assert_eq!(next(&mut resume(&mut consumer).await?).await?.0, 0);
        Ok(())
    })
    .await
}

#[deadline::test(start_paused = true)]
async fn a_member_that_returns_to_a_classic_group_falls_back_unless_it_insists() -> Result<()> {
    run(Protocol::Classic, async |rig| {
        let default = rig.client.consumer(GROUP, TWO, Start::Earliest);
        let _default = default.clone().build().await?;
        let mut insistent = default.protocol(Protocol::Consumer).build().await?.merged();
        pass(secs(20)).await;
        let cut = rig.cluster.inject(Fault::cut().api(Api::ConsumerGroupHeartbeat));
        pass(secs(60)).await;
        let _classic = single(rig.second().await?.builder(TWO)).await?;

        cut.release();
        let error = timeout(secs(10), insistent.recv()).await?.unwrap_err();
        assert_eq!(error.code(), Some(ErrorCode::GROUP_ID_NOT_FOUND));
        pass(secs(60)).await;
        assert_eq!((rig.membership().is_classic(), rig.membership().partitions()), (true, 1));
        Ok(())
    })
    .await
}

#[deadline::test(start_paused = true)]
async fn a_static_member_waits_for_the_brokers_session_and_no_longer() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        let builder = |rig: &Rig| rig.builder(ONE).instance_id("i").session_timeout(secs(10));
        let _first = single(builder(&rig)).await?;
        let second = rig.second().await?;
        let start = Instant::now();
        let error = builder(&second).build().await?.next().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Fenced);
        assert!((secs(60)..secs(65)).contains(&start.elapsed()), "{:?}", start.elapsed());

        rig.cluster.inject(Fault::cut().api(rig.heartbeat()).client_id("first"));
        single(builder(&second)).await.map(drop)
    })
    .await
}

#[deadline::test(start_paused = true)]
async fn a_tiny_session_is_refused_and_a_blank_rack_is_none() -> Result<()> {
    let rig = Rig::on(Cluster::builder(), Protocol::Consumer).await?;
    let error =
        rig.builder(ONE).session_timeout(Duration::from_millis(1)).build().await.unwrap_err();
    assert!(error.kind() == ErrorKind::Config && error.to_string().contains("session_timeout"));

    let config = Config::new(rig.cluster.bootstrap()).dialer(rig.cluster.dialer()).rack("");
    let client = Client::connect(config).await?;
    single(client.consumer(GROUP, ONE, Start::Earliest)).await.map(drop)
}
