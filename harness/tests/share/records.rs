use std::time::Duration;

use harness::{Result, Topic, unique};
use tidegate::{Record, Start};
use tokio::time::timeout;

use super::{Setup, accept, first_deliveries, next, take};

#[deadline::test]
#[ignore = "needs Kafka"]
async fn a_job_of_three_times_the_lock_is_delivered_once() -> Result<()> {
    let setup = Setup::with_records(1).await?;
    setup.configure("share.record.lock.duration.ms", "3000").await?;
    let (mut jobs, mut other) = (setup.builder().build().await?, setup.other_member().await?);
    let held = take(&mut jobs, 1).await?;
    assert!(timeout(Duration::from_secs(9), other.recv()).await.is_err());
    assert_eq!(accept(held).await?, [(0, 1)]);
    assert!(setup.stats().renewed() >= 3);
    setup.await_caught_up().await
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn a_record_that_always_fails_is_counted_at_its_fifth_attempt_and_then_gone() -> Result<()> {
    let setup = Setup::with_records(3).await?;
    let pause = Duration::from_millis(10);
    let mut jobs = setup.builder().failure_backoff(pause, pause).build().await?;
    let handling =
        jobs.for_each(|job, _| async move { (job.offset() != 1).then_some(()).ok_or("no") });
    let closing = async {
        while setup.stats().acquired() == 0 {
            tokio::time::sleep(pause).await;
        }
        setup.await_caught_up().await?;
        Ok(setup.client.close().await?)
    };
    let (handled, closed): (_, Result<()>) = tokio::join!(handling, closing);
    handled?;
    closed?;
    let stats = setup.stats();
    assert_eq!([stats.accepted(), stats.released(), stats.failed_last_attempts()], [2, 5, 1]);
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn aborted_records_and_markers_are_passed_over() -> Result<()> {
    let setup = Setup::new(Topic::unique("jobs").partitions(1)).await?;
    setup.configure("share.isolation.level", "read_committed").await?;
    let mut producer = setup.client.transactional(&unique("id")).build().await?;
    for commits in [true, false, true] {
        let transaction = producer.begin().await?;
        let delivery = transaction.send(Record::to(&setup.topic).value("job")).await?;
        delivery.await?;
        if commits { transaction.commit().await? } else { transaction.abort().await? }
    }
    let mut jobs = setup.builder().build().await?;
    assert_eq!(accept(take(&mut jobs, 2).await?).await?, first_deliveries([0, 4]));
    tokio::select! {
        outcome = setup.await_caught_up() => outcome,
        unexpected = jobs.recv() => panic!("{unexpected:?}"),
    }
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn a_rejected_record_reaches_the_dead_letter_topic() -> Result<()> {
    let setup = Setup::with_records(3).await?;
    let dead =
        Topic::unique("dlq.jobs").partitions(1).config("errors.deadletterqueue.group.enable", true);
    let dead = setup.kafka.admin().create_topic(dead).await?;
    setup.configure("errors.deadletterqueue.topic.name", &dead).await?;
    setup.configure("errors.deadletterqueue.copy.record.enable", "true").await?;
    let mut jobs = setup.builder().build().await?;
    next(&mut jobs).await?.1.accept().await?;
    next(&mut jobs).await?.1.reject().await?;

    let mut letters = setup.client.reader(&*dead, Start::Earliest).build().await?.merged();
    let letter = letters.recv().await?.unwrap();
    assert_eq!(letter.value(), Some(&b"1"[..]));
    let offset = letter.headers().find(|header| header.name() == "__dlq.errors.offset").unwrap();
    assert_eq!(offset.value(), Some(&b"1"[..]));
    Ok(())
}
