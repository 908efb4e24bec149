//! Transactions with inputs.

use harness::{Codec, Fault};
use tidegate::consumer::{ConsumerBuilder, Ending, Merged};
use tidegate::{End, Limit, Start};

use super::*;

on_each_cluster!(
    aborts_and_lost_replies_repeat_nothing,
    a_hand_over_waits_for_the_commit,
    a_late_plain_commit_cannot_undo_a_transaction
);

/// A topic of two partitions, each with `each` numbers in order.
async fn source(fixture: &Fixture, each: u32) -> Result<String> {
    let topic = fixture.kafka.admin().create_topic(Topic::unique("source").partitions(2)).await?;
    let record = |number: u32| {
        harness::Record::to(&topic).partition((number / each) as i32).value(number.to_string())
    };
    fixture.java.produce(&Vec::from_iter((0..2 * each).map(record)), Codec::None).await?;
    Ok(topic)
}

impl Case {
    fn consumer(&self, source: &str) -> ConsumerBuilder {
        self.client.consumer(source, source, Start::Earliest)
    }

    /// A transaction that has copied the next batch, each record to the partition that it came from.
    async fn copying<'a>(
        &self,
        input: &mut Merged,
        output: &'a mut TransactionalProducer,
    ) -> Result<Option<Transaction<'a>>> {
        let Some((batch, ack)) = input.recv_batch(Limit::default().records(20)).await? else {
            return Ok(None);
        };
        let mut transaction = output.begin().await?;
        transaction.include(ack);
        for message in &batch {
            let copy = Record::to(&self.topic).partition(message.partition());
            transaction.send(copy.value(message.value())).await?;
        }
        Ok(Some(transaction))
    }
}

async fn aborts_and_lost_replies_repeat_nothing(fixture: &Fixture) -> Result<()> {
    let (case, source) =
        (fixture.case(Topic::unique("copy").partitions(2)).await?, source(fixture, 200).await?);
    let mut input = case.consumer(&source).until(End::Latest).build().await?.merged();
    let mut output = case.output().await?;
    let faults = [Api::PRODUCE, Api::TXN_OFFSET_COMMIT, Api::END_TXN].map(|api| {
        case.proxy.inject(Fault::cut_request().api(api).skip(9).times(1));
        case.proxy.inject(Fault::cut_reply().api(api).skip(3).times(2))
    });
    let mut round = 0;
    while let Some(transaction) = case.copying(&mut input, &mut output).await? {
        round += 1;
        if round % 4 == 0 {
            transaction.send(case.numbered(9999)).await?.await?;
        } else {
            transaction.commit().await?;
        }
    }
    assert_eq!(faults.map(|fault| fault.hits()), [2; 3]);
    assert_eq!(fixture.visible(&case.topic).await?, Vec::from_iter(0..400));
    assert_eq!(
        fixture.kafka.admin().committed(&source, &source).await?,
        [(0, 200), (1, 200)].into()
    );
    Ok(())
}

async fn a_hand_over_waits_for_the_commit(fixture: &Fixture) -> Result<()> {
    let kip_848 = fixture.has_kip_848.then_some(Protocol::Consumer);
    for protocol in [Protocol::Classic].into_iter().chain(kip_848) {
        let (case, source) = (
            fixture.case(Topic::unique("hand-over").partitions(2)).await?,
            source(fixture, 1).await?,
        );
        let consumer = || {
            let builder = case.consumer(&source).protocol(protocol);
            match protocol {
                Protocol::Classic => builder.heartbeat_interval(Duration::from_millis(200)),
                _ => builder,
            }
        };
        let (mut input, mut output) = (consumer().build().await?.merged(), case.output().await?);
        let (mut transaction, mut leases) = (output.begin().await?, Vec::new());
        while leases.len() < 2 {
            let (message, ack) = input.recv().await?.expect("the client is running");
            leases.push(ack.lease());
            transaction.include(ack);
            transaction
                .send(case.numbered(message.partition() as u32).partition(message.partition()))
                .await?;
        }

        let mut successor = consumer().build().await?;
        let ending = tokio::select! {
            ending = leases[0].ended() => ending,
            ending = leases[1].ended() => ending,
        };
        assert_eq!(ending, Ending::Revoked);
        transaction.commit().await?;
        let gained = successor.next().await?.expect("the client is running");
        assert_eq!(gained.committed().map(|position| position.offset()), Some(1));
        assert_eq!(fixture.visible(&case.topic).await?, [0, 1]);
        case.client.close().await?;
    }
    Ok(())
}

async fn a_late_plain_commit_cannot_undo_a_transaction(fixture: &Fixture) -> Result<()> {
    let kip_848 = fixture.has_kip_848.then_some(Protocol::Consumer);
    for protocol in [Protocol::Classic].into_iter().chain(kip_848) {
        let case = fixture.case(Topic::unique("late-commit").partitions(2)).await?;
        let source = source(fixture, 1).await?;
        let config = Config::new(fixture.kafka.bootstrap()).dialer(case.proxy.dialer());
        let short_timeout = Client::connect(config.request_timeout(Duration::from_secs(3))).await?;
        let consumer = short_timeout.consumer(&source, &source, Start::Earliest).protocol(protocol);
        let mut input = consumer.until(End::Latest).build().await?.merged();
        let mut output = case.output().await?;

        // The commit of a starting position times out, and its retry succeeds.
        let late = case.proxy.inject(Fault::hold_request().api(Api::OFFSET_COMMIT).times(1));
        let first = case.copying(&mut input, &mut output).await?.expect("there is a record");
        late.hit(1).await;
        input.commit().await?;
        drop(first);
        while let Some(transaction) = case.copying(&mut input, &mut output).await? {
            match transaction.commit().await {
                Err(error) if error.kind() == ErrorKind::Aborted => {}
                outcome => outcome?,
            }
        }

        // As if it had crashed: it sends no repair, and is a member until its session ends.
        case.proxy.inject(Fault::hold_request().api(Api::OFFSET_COMMIT));
        assert_eq!(fixture.visible(&case.topic).await?, [0, 1]);
        late.release();
        for _ in 0..5 {
            sleep(Duration::from_millis(100)).await;
            let committed = fixture.kafka.admin().committed(&source, &source).await?;
            assert_eq!(committed, [(0, 1), (1, 1)].into());
        }
    }
    Ok(())
}
