//! Transactional ids that the coordinator has forgotten.

use super::*;

const EXPIRATION: Duration = Duration::from_secs(3);

#[deadline::test(timeout = harness::QUEUED_TIMEOUT)]
#[ignore = "needs Java"]
async fn an_expired_id_is_taken_again_but_not_from_a_successor_under_version_1() -> Result<()> {
    an_expired_id_is_taken_again_but_not_from_a_successor(1).await
}

#[deadline::test(timeout = harness::QUEUED_TIMEOUT)]
#[ignore = "needs Java"]
async fn an_expired_id_is_taken_again_but_not_from_a_successor_under_version_2() -> Result<()> {
    an_expired_id_is_taken_again_but_not_from_a_successor(2).await
}

async fn an_expired_id_is_taken_again_but_not_from_a_successor(version: u16) -> Result<()> {
    let kafka = three_brokers(version)
        .brokers(1)
        .property("transactional.id.expiration.ms", EXPIRATION.as_millis())
        .property("transaction.remove.expired.transaction.cleanup.interval.ms", 200);
    let fixture = Fixture::on_private(kafka.start().await?, version).await?;
    let case = fixture.case(Topic::unique("idle")).await?;
    let mut output = case.output().await?;
    let refusal = first_failure_after_idling(&case, &mut output).await;
    assert_eq!(refusal.kind(), ErrorKind::Aborted);
    assert!(refusal.to_string().contains("transactional.id.expiration.ms"), "{refusal}");
    case.write(&mut output, 1).await?;

    first_failure_after_idling(&case, &mut output).await;
    let mut successor = case.output().await?;
    let transaction = case.holding(&mut successor, 2).await?;
    assert_eq!(kind(case.write(&mut output, 9).await), Some(ErrorKind::Fenced));
    transaction.commit().await?;
    let mut visible = fixture.visible(&case.topic).await?;
    visible.retain(|&number| number != 0);
    assert_eq!(visible, [1, 2]);
    Ok(())
}

/// Nothing shows when the id has expired but a transaction, which renews it if it comes too early.
async fn first_failure_after_idling(
    case: &Case,
    output: &mut TransactionalProducer,
) -> tidegate::Error {
    loop {
        sleep(EXPIRATION + Duration::from_secs(1)).await;
        if let Err(error) = case.write(output, 0).await {
            return error;
        }
    }
}
