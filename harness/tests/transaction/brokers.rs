//! Brokers that die.

use harness::Fault;

use super::*;

#[deadline::test(timeout = harness::QUEUED_TIMEOUT)]
#[ignore = "needs Java"]
async fn a_commit_outlives_its_coordinator_under_version_1() -> Result<()> {
    a_commit_outlives_its_coordinator(1).await
}

#[deadline::test(timeout = harness::QUEUED_TIMEOUT)]
#[ignore = "needs Java"]
async fn a_commit_outlives_its_coordinator_under_version_2() -> Result<()> {
    a_commit_outlives_its_coordinator(2).await
}

/// The coordinator dies with a commit on its way, which it may or may not have taken.
async fn a_commit_outlives_its_coordinator(version: u16) -> Result<()> {
    let kafka = three_brokers(version).start().await?;
    let fixture = Fixture::on(Kafka::clone(&kafka), version).await?;
    let case = fixture.case(Topic::unique("killed").assignment([[1, 2, 3]])).await?;
    let mut output = case.output().await?;
    let coordinator = kafka.admin().transaction_coordinator(&case.id).await?;
    let held = case.proxy.inject(Fault::hold_reply().api(Api::END_TXN).times(1));
    let (outcome, killed) = tokio::join!(case.write(&mut output, 1), async {
        held.hit(1).await;
        kafka.kill(coordinator).await?;
        case.proxy.cut_all();
        held.release();
        Result::<()>::Ok(())
    });
    killed.and(Ok(outcome?))?;
    case.holding(&mut output, 2).await?.abort().await?;
    case.write(&mut output, 3).await?;
    assert_eq!(fixture.visible(&case.topic).await?, [1, 3]);
    Ok(())
}
