use std::collections::VecDeque;
use std::time::Duration;

use futures_util::future::select_all;
use harness::{Api, Fault, Kafka, Protocol, Proxy, Result, Topic};
use tidegate::consumer::{Ending, Partition};
use tidegate::{Client, Config, End, Record};

use super::support::{Setup, eventually, membership};
use super::worker::{Handled, Worker};

under_each_protocol!(
    each_record_is_handled_once_while_members_come_and_go,
    a_member_whose_output_is_blocked_keeps_its_partitions
);
under_each_protocol!([kip_848: Consumer, cooperative: CooperativeSticky] partitions_that_stay_flow_during_a_rebalance);

async fn each_record_is_handled_once_while_members_come_and_go(protocol: Protocol) -> Result<()> {
    const EACH: usize = 50_000;
    let kafka = Kafka::shared()?;
    let setup = Setup::new(&kafka, protocol, 10).await?;
    setup.fill(EACH).await?;
    let handled = Handled::new(setup.partitions, EACH);

    let mut workers = VecDeque::new();
    for joins in [true, true, true, false, true, false, false, true] {
        let target = handled.distinct() + 30_000;
        handled.allow(30_000);
        if joins {
            workers.push_back(Worker::join(&setup, &handled).await?);
        } else if let Some(oldest) = workers.pop_front() {
            oldest.leave(&handled).await?;
        }
        handled.allow_slowly(eventually(|| handled.distinct() >= target)).await;
    }
    assert!(handled.distinct() < 500_000, "the last rebalance came after the last record");
    handled.drain().await;
    for worker in workers {
        worker.leave(&handled).await?;
    }

    assert_eq!((handled.distinct(), handled.repeats()), (500_000, 0));
    assert_eq!(setup.committed(&kafka).await?, [EACH as i64; 10]);
    Ok(())
}

async fn a_member_whose_output_is_blocked_keeps_its_partitions(protocol: Protocol) -> Result<()> {
    const TIMEOUT: Duration = Duration::from_secs(3);
    let kafka = Kafka::shared()?;
    let setup = Setup::new(&kafka, protocol, 2).await?.session(&kafka, TIMEOUT).await?;
    setup.fill(500).await?;
    let copies = kafka.admin().create_topic(Topic::unique("copies")).await?;

    let proxy = Proxy::new();
    let hold = proxy.inject(Fault::hold_request().api(Api::PRODUCE));
    let client = Client::connect(Config::new(&setup.bootstrap).dialer(proxy.dialer())).await?;
    let output = client.producer().buffer_bytes(256 << 10).build().await?;
    let input = setup.consumer(&client).rebalance_timeout(TIMEOUT).until(End::Latest);
    let mut input = input.build().await?.merged();

    let copy = async {
        while let Some((_, mut ack)) = input.recv().await? {
            ack.after(output.send(Record::to(&copies).value(vec![0; 1000])).await?);
            ack.done();
        }
        Result::<()>::Ok(())
    };
    let block = async {
        eventually(|| hold.hits() > 0).await;
        let (before, since) = (membership(&client), std::time::Instant::now());
        eventually(|| since.elapsed() > TIMEOUT * 2 + Duration::from_secs(1)).await;
        let after = membership(&client);
        assert_eq!((after.epoch(), after.partitions(), after.losses()), (before.epoch(), 2, 0));
        assert!(client.stats().inputs()[0].lag() > 0, "the output did not hold the input up");
        assert_eq!(setup.committed(&kafka).await?, [0, 0]);
        hold.release();
        Ok(())
    };
    tokio::try_join!(copy, block)?;
    client.close().await?;

    assert_eq!(setup.committed(&kafka).await?, [500, 500]);
    assert_eq!(kafka.admin().end_offsets(&copies).await?, [1000]);
    Ok(())
}

async fn partitions_that_stay_flow_during_a_rebalance(protocol: Protocol) -> Result<()> {
    let kafka = Kafka::shared()?;
    let setup = Setup::new(&kafka, protocol, 2).await?;
    let (first, second) = (setup.client().await?, setup.client().await?);
    let mut consumer = setup.consumer(&first).build().await?;
    let mut partitions = Vec::new();
    while partitions.len() < 2 {
        partitions.extend(consumer.next().await?.map(|assigned| assigned.resume()));
    }

    let mut newcomer = setup.consumer(&second).build().await?;
    let leases = Vec::from_iter(partitions.iter().map(Partition::lease));
    let (ending, index, _) = select_all(leases.iter().map(|lease| Box::pin(lease.ended()))).await;
    assert_eq!(ending, Ending::Revoked);
    let (moving, mut staying) = (partitions.remove(index), partitions.remove(0));
    let moved = moving.topic_partition().clone();

    // The hand-over is held open for as long as `moving` lives.
    assert_eq!(next_offset(&setup, &mut staying).await?, Some(0));
    assert_eq!(membership(&second).partitions(), 0);
    drop(moving);
    assert_eq!(next_offset(&setup, &mut staying).await?, Some(1));
    assert_eq!(newcomer.next().await?.map(|it| it.topic_partition().clone()), Some(moved));
    assert_eq!(next_offset(&setup, &mut staying).await?, Some(2));
    assert_eq!(staying.lease().ending(), None);

    tokio::try_join!(first.close(), second.close())?;
    Ok(())
}

/// Writes a record, receives it, and commits it.
async fn next_offset(setup: &Setup, partition: &mut Partition) -> Result<Option<i64>> {
    setup.fill(1).await?;
    let Some((message, ack)) = partition.recv().await? else { return Ok(None) };
    ack.done();
    partition.commit().await?;
    Ok(Some(message.offset()))
}
