use anyhow::Result;
use tidegate::consumer::{
    Ack, Assigned, Assignor, Consumer, ConsumerBuilder, Lease, Merged, Partition, Protocol, Topics,
};
use tidegate::{ErrorKind, Start};
use tidegate_testkit::Cluster;

use crate::support::*;

#[deadline::test(start_paused = true)]
async fn a_bad_setting_is_named_before_the_group_is_joined() -> Result<()> {
    let rig = Rig::on(Cluster::builder(), Protocol::Consumer).await?;
    let of = |group: &str, topics: Topics| rig.client.consumer(group, topics, Start::Earliest);
    let plain = || of(GROUP, ONE.into());
    let cases = [
        (of(" ", ONE.into()), "group id"),
        (of(&"g".repeat(40_000), ONE.into()), "group id"),
        (of(GROUP, Vec::<String>::new().into()), "at least one topic"),
        (of(GROUP, Topics::matching("a)(b")), "regular expression"),
        (plain().instance_id(""), "instance_id"),
        (plain().ack_window(0), "ack_window"),
        (plain().commit_interval(secs(0)), "commit_interval"),
        (plain().session_timeout(secs(0)), "session_timeout"),
        (plain().revoke_timeout(secs(60)), "revoke_timeout"),
        (plain().protocol(Protocol::Consumer).assignor(Assignor::Range), "classic"),
        (plain().assignor(Assignor::Range).server_assignor("range"), "server_assignor"),
        (plain().budget(1), "budget"),
    ];
    for (builder, expected) in cases {
        let error = builder.build().await.unwrap_err();
        assert!(
            error.kind() == ErrorKind::Config && error.to_string().contains(expected),
            "{error}"
        );
    }
    let missing = of(GROUP, [ONE, "typo"].into()).build().await.unwrap_err();
    assert!(missing.kind() == ErrorKind::UnknownTopic && missing.to_string().contains("typo"));
    assert!(rig.cluster.members(GROUP).is_empty());
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn the_longest_durations_overflow_nothing() -> Result<()> {
    let forever = std::time::Duration::MAX;
    run(Protocol::Consumer, async |rig| {
        let builder = rig.builder(ONE).session_timeout(forever).rebalance_timeout(forever);
        let builder =
            builder.commit_interval(forever).heartbeat_interval(forever).ack_window(usize::MAX);
        let (_consumer, mut partition) =
            single(builder.stall_timeout(forever).leave_when_stalled(true)).await?;
        finish::<1>(&mut partition).await?;
        rig.client.stop(forever);
        rig.client.close().await?;
        assert_eq!(rig.committed(ONE, 0), Some(1));
        Ok(())
    })
    .await
}

#[test]
fn handles_and_their_futures_can_move_between_threads() {
    fn handle<T: Send + Sync + 'static>() {}
    fn future(_: impl Future + Send) {}
    handle::<(Ack, Assigned, Consumer, ConsumerBuilder, Lease, Merged, Partition)>();
    let _ = |builder: ConsumerBuilder, mut merged: Merged, partition: Partition| {
        future(builder.build());
        future(merged.recv());
        future(merged.commit());
        future(partition.commit());
        future(partition.for_each_keyed(1, |_, _| async { tidegate::Result::<()>::Ok(()) }));
    };
}
