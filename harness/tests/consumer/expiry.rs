//! Offsets that the coordinator would expire.

use std::time::Duration;

use harness::{Kafka, Protocol, Result};
use tidegate::End;

use super::support::Setup;

/// A minute is the shortest retention that Kafka has.
#[deadline::test(timeout = harness::QUEUED_TIMEOUT)]
#[ignore = "needs Java"]
async fn a_quiet_partition_keeps_its_offset_past_the_retention_under_kip_848() -> Result<()> {
    let kafka = Kafka::builder()
        .property("offsets.retention.minutes", 1)
        .property("offsets.retention.check.interval.ms", 200);
    let kafka = kafka.start().await?;
    let setup = Setup::new(&kafka, Protocol::Consumer, 1).await?;
    setup.fill(10).await?;
    let client = setup.client().await?;
    let mut input = setup.consumer(&client).until(End::Latest).build().await?.merged();
    while let Some((_, ack)) = input.recv().await? {
        ack.done();
    }
    input.commit().await?;

    // This offset is the younger, and has no member. When it has gone, the retention has passed for both.
    let witness = Setup { group: harness::unique("witness"), ..setup.clone() };
    kafka.admin().commit(&witness.group, &witness.topic, 0, 1).await?;
    let mut ticks = tokio::time::interval(Duration::from_millis(500));
    while witness.committed(&kafka).await? == [1] {
        ticks.tick().await;
    }
    client.close().await?;
    ticks.reset();
    for _ in 0..4 {
        ticks.tick().await;
        assert_eq!(setup.committed(&kafka).await?, [10]);
    }
    Ok(())
}
