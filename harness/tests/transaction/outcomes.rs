//! Commits, aborts and fencing.

use harness::{Codec, Fault, TransactionEnd};

use super::*;

on_each_cluster!(
    only_committed_records_are_visible,
    a_failed_record_aborts_and_a_large_batch_does_not,
    a_successor_fences,
    a_producer_that_reconnects_leaves_its_successor_alone,
    a_late_end_cannot_end_the_next_transaction,
    a_timeout_at_the_coordinator_is_never_a_commit,
    a_commit_in_doubt_that_timed_out_is_an_abort_only_on_proof
);

async fn only_committed_records_are_visible(fixture: &Fixture) -> Result<()> {
    let case = fixture.case(Topic::unique("visible").partitions(3)).await?;
    let mut output = case.output().await?;
    output.begin().await?.commit().await?;
    for number in 0..12 {
        let transaction = output.begin().await?;
        for partition in 0..3 {
            transaction.send(case.numbered(number).partition(partition)).await?.await?;
        }
        match number % 3 {
            0 => transaction.commit().await?,
            1 => transaction.abort().await?,
            _ => drop(transaction),
        }
    }
    drop(output);
    case.client.close().await?;
    assert_eq!(fixture.visible(&case.topic).await?, [0, 3, 6, 9].repeat(3));
    let adds_partitions = case.proxy.counts().of(Api::ADD_PARTITIONS_TO_TXN).total > 0;
    assert_eq!(adds_partitions, fixture.version == 1);
    Ok(())
}

async fn a_failed_record_aborts_and_a_large_batch_does_not(fixture: &Fixture) -> Result<()> {
    let case = fixture.case(Topic::unique("small").config("max.message.bytes", 2000)).await?;
    let mut output = case.output().await?;
    let transaction = case.holding(&mut output, 1000).await?;
    transaction.send(case.numbered(0).value(vec![0; 3000])).await?;
    assert_eq!(kind(transaction.commit().await), Some(ErrorKind::Aborted));

    let transaction = output.begin().await?;
    for number in 0..200 {
        transaction.send(case.numbered(number)).await?;
    }
    transaction.commit().await?;
    assert_eq!(fixture.visible(&case.topic).await?, Vec::from_iter(0..200));
    Ok(())
}

async fn a_successor_fences(fixture: &Fixture) -> Result<()> {
    let case = fixture.case(Topic::unique("fenced")).await?;
    let theirs = |number: &str| [harness::Record::to(&case.topic).value(number)];
    let mut old = case.output().await?;
    let transaction = case.holding(&mut old, 1).await?;
    fixture.java.transact(&case.id, &theirs("2"), Codec::None, TransactionEnd::Open).await?;
    assert_eq!(kind(transaction.commit().await), Some(ErrorKind::Fenced));
    assert_eq!(kind(old.begin().await), Some(ErrorKind::Fenced));
    fixture.java.transact(&case.id, &[], Codec::None, TransactionEnd::Commit).await?;

    fixture.java.transact(&case.id, &theirs("3"), Codec::None, TransactionEnd::Open).await?;
    let (mut idle, mut new) = (case.output().await?, case.output().await?);
    let transaction = case.holding(&mut new, 4).await?;
    assert_eq!(kind(case.write(&mut idle, 5).await), Some(ErrorKind::Fenced));
    transaction.commit().await?;
    assert_eq!(fixture.visible(&case.topic).await?, [2, 4]);
    Ok(())
}

/// Under version 1 a retried commit calls for a new epoch, and asking for one aborts whatever is open.
async fn a_producer_that_reconnects_leaves_its_successor_alone(fixture: &Fixture) -> Result<()> {
    let case = fixture.case(Topic::unique("replaced")).await?;
    let mut old = case.output().await?;
    case.proxy.inject(Fault::cut_reply().api(Api::END_TXN).times(1));
    let cut_off = case.proxy.inject(Fault::cut_request().api(Api::INIT_PRODUCER_ID));
    case.write(&mut old, 1).await?;

    let direct = Client::connect(fixture.kafka.bootstrap()).await?;
    let mut new = direct.transactional(&case.id).build().await?;
    let transaction = case.holding(&mut new, 2).await?;
    cut_off.release();
    assert_eq!(kind(case.write(&mut old, 9).await), Some(ErrorKind::Fenced));
    transaction.commit().await?;
    assert_eq!(fixture.visible(&case.topic).await?, [1, 2]);
    Ok(())
}

async fn a_late_end_cannot_end_the_next_transaction(fixture: &Fixture) -> Result<()> {
    let case = fixture.case(Topic::unique("late")).await?;
    let config = Config::new(fixture.kafka.bootstrap()).dialer(case.proxy.dialer());
    let short_timeout = Client::connect(config.request_timeout(Duration::from_secs(3))).await?;
    let mut output = short_timeout.transactional(&case.id).build().await?;
    let late = case.proxy.inject(Fault::hold_request().api(Api::END_TXN).times(1));
    case.write(&mut output, 1).await?;

    let transaction = case.holding(&mut output, 2).await?;
    let heard = case.proxy.counts().reply_bytes;
    late.release();
    let answer = async {
        while case.proxy.counts().reply_bytes == heard {
            sleep(Duration::from_millis(5)).await;
        }
    };
    // An old broker sends no answer on a connection that the client has closed.
    let limit = if harness::is_on_kafka_4() { Duration::MAX } else { Duration::from_secs(3) };
    let _ = timeout(limit, answer).await;
    transaction.send(case.numbered(3)).await?.await?;
    transaction.abort().await?;
    case.write(&mut output, 4).await?;
    assert_eq!((late.hits(), fixture.visible(&case.topic).await?), (1, vec![1, 4]));
    Ok(())
}

async fn a_timeout_at_the_coordinator_is_never_a_commit(fixture: &Fixture) -> Result<()> {
    let case = fixture.case(Topic::unique("expired")).await?;
    let builder = case.client.transactional(&case.id);
    let mut output = builder.transaction_timeout(Duration::from_secs(3)).build().await?;
    let held = case.proxy.inject(Fault::hold_request().api(Api::END_TXN));
    let (outcome, visible) = tokio::join!(case.write(&mut output, 1), async {
        held.hit(1).await;
        let visible = fixture.visible(&case.topic).await;
        held.release();
        visible
    });
    let expected = if fixture.version == 1 { ErrorKind::Fenced } else { ErrorKind::Aborted };
    assert_eq!((kind(outcome), visible?), (Some(expected), vec![]));
    assert_eq!(case.write(&mut output, 2).await.is_ok(), fixture.version == 2);
    Ok(())
}

async fn a_commit_in_doubt_that_timed_out_is_an_abort_only_on_proof(
    fixture: &Fixture,
) -> Result<()> {
    let case = fixture.case(Topic::unique("in-doubt")).await?;
    let builder = case.client.transactional(&case.id);
    let mut output = builder.transaction_timeout(Duration::from_secs(3)).build().await?;
    let cut = case.proxy.inject(Fault::cut_request().api(Api::END_TXN));
    let (outcome, visible) = tokio::join!(case.write(&mut output, 1), async {
        cut.hit(1).await;
        let visible = fixture.visible(&case.topic).await;
        cut.release();
        visible
    });
    let expected =
        if fixture.version == 1 { ErrorKind::OutcomeUnknown } else { ErrorKind::Aborted };
    assert_eq!((kind(outcome), visible?), (Some(expected), vec![]));
    assert_eq!(case.write(&mut output, 2).await.is_ok(), fixture.version == 2);
    Ok(())
}
