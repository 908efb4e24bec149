//! Brokers that die.

use harness::{Fault, PrivateKafka};

use super::*;

/// The coordinator dies with a commit on its way, which it may or may not have taken.
pub(super) async fn a_commit_outlives_its_coordinator(
    fixture: &Fixture<'_>,
    kafka: &PrivateKafka,
) -> Result<()> {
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
