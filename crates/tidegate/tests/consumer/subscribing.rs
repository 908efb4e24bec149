//! A running consumer whose topics change.

use anyhow::{Context, Result};
use tidegate::consumer::{Protocol, Topics};
use tidegate::{End, ErrorKind, Start};

use crate::support::*;

under_both_protocols!(
    topics_change_without_leaving_and_the_last_work_is_committed,
    a_new_topic_starts_as_on_a_first_run,
);

async fn topics_change_without_leaving_and_the_last_work_is_committed(rig: Rig) -> Result<()> {
    let consumer = rig.builder(ONE).commit_interval(secs(1000)).build().await?;
    let control = consumer.control();
    let mut input = consumer.merged();
    let (_, ack) = input.recv().await?.context("it has ended")?;
    let member_id = rig.membership().member_id().to_owned();

    control.subscribe(Topics::matching("tw.")).await?;
    ack.lease().ended().await;
    pass(secs(20)).await;
    ack.done();
    for _ in 0..20 {
        let (message, ack) = input.recv().await?.context("it has ended")?;
        assert_eq!(message.topic(), TWO);
        ack.done();
    }
    assert_eq!(rig.committed(ONE, 0), Some(1));

    control.subscribe([ONE, TWO]).await?;
    let (message, _ack) = input.recv().await?.context("it has ended")?;
    assert_eq!((message.topic(), message.offset()), (ONE, 1));
    let membership = rig.membership();
    assert_eq!((membership.member_id(), membership.losses()), (&*member_id, 0));
    assert_eq!(membership.partitions(), 3);
    Ok(())
}

async fn a_new_topic_starts_as_on_a_first_run(rig: Rig) -> Result<()> {
    let consumer =
        rig.client.consumer(GROUP, ONE, Start::Latest).protocol(rig.protocol).build().await?;
    consumer.control().subscribe([ONE, TWO]).await?;
    let mut input = consumer.merged();
    assert!(waits(input.recv()).await && waits(input.recv()).await);
    rig.cluster.append(TWO, 1, records(1));
    assert_eq!(input.recv().await?.context("it has ended")?.0.offset(), 10);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_change_that_is_refused_says_why_and_changes_nothing() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        let mut consumer = rig.builder(ONE).co_partitioned().build().await?;
        let control = consumer.control();
        let kind = async |topics: &[&str]| control.subscribe(topics).await.unwrap_err().kind();
        assert_eq!(kind(&["typo"]).await, ErrorKind::UnknownTopic);
        assert_eq!(
            (kind(&[]).await, kind(&[ONE, TWO]).await),
            (ErrorKind::Config, ErrorKind::Config)
        );
        assert_eq!(next(&mut resume(&mut consumer).await?).await?.0, 0);
        drop(consumer);
        assert_eq!(kind(&[TWO]).await, ErrorKind::Closed);

        let ending = rig.builder(ONE).until(End::Latest).build().await?;
        assert_eq!(
            ending.control().subscribe(TWO).await.unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
        Ok(())
    })
    .await
}
