//! Co-partitioned topics, and a consumer's merge by time.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use tidegate::consumer::{Assignor, ByTime, ConsumerBuilder, Protocol};
use tidegate::{End, ErrorKind, Start, TopicPartition};
use tidegate_testkit::{Api, Fault, Record};
use tokio::time::Instant;

use crate::support::*;

const LEFT: &str = "left";
const RIGHT: &str = "right";

under_both_protocols!(
    each_member_has_whole_sets_through_every_rebalance,
    an_assignment_that_parts_a_set_fails_the_consumer,
    a_replayed_table_joins_every_record_once_through_hand_overs,
);

impl Rig {
    fn pair(&self, partitions: i32) {
        self.cluster.create_topic(LEFT, partitions);
        self.cluster.create_topic(RIGHT, partitions);
    }

    fn joining(&self) -> ConsumerBuilder {
        self.client
            .consumer(GROUP, [LEFT, RIGHT], Start::Earliest)
            .protocol(self.protocol)
            .co_partitioned()
    }

    fn stamp(&self, topic: &str, times: impl IntoIterator<Item = i64>) {
        self.cluster.append(
            topic,
            0,
            times.into_iter().map(|it| Record::new("").with_timestamp(it)),
        );
    }
}

async fn next_time(input: &mut ByTime) -> Result<i64> {
    let (message, ack) = input.recv().await?.context("it has ended")?;
    ack.done();
    Ok(message.timestamp())
}

async fn each_member_has_whole_sets_through_every_rebalance(rig: Rig) -> Result<()> {
    rig.pair(7);
    let mut members = Vec::new();
    for count in 1..=5 {
        members.push(rig.joining().build().await?);
        pass(secs(30)).await;
        let described = rig.cluster.members(GROUP);
        assert_eq!(described.iter().map(|it| it.partitions().len()).sum::<usize>(), 14);
        assert_eq!(described.len(), count);
        for member in described {
            let numbers = |topic| {
                BTreeSet::from_iter(
                    member.partitions().iter().filter(|it| it.0 == topic).map(|it| it.1),
                )
            };
            assert!(!numbers(LEFT).is_empty() && numbers(LEFT) == numbers(RIGHT), "{member:?}");
        }
    }
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn unequal_topics_and_other_assignors_are_refused() -> Result<()> {
    run(Protocol::Classic, async |rig| {
        rig.pair(2);
        let unequal = rig.client.consumer(GROUP, [ONE, TWO], Start::Earliest).co_partitioned();
        for (builder, cause) in [
            (unequal, "`one` has 1 and `two` has 2"),
            (rig.joining().assignor(Assignor::RoundRobin), "needs the range assignor"),
            (rig.joining().replay(ONE), "cannot replay `one`"),
        ] {
            let error = builder.build().await.unwrap_err();
            assert!(
                error.kind() == ErrorKind::Config && error.to_string().contains(cause),
                "{error}"
            );
        }
        Ok(())
    })
    .await
}

/// Another member reads one of the topics alone, and so takes partitions out of the sets.
async fn an_assignment_that_parts_a_set_fails_the_consumer(rig: Rig) -> Result<()> {
    rig.pair(2);
    let other = match rig.protocol {
        Protocol::Classic => rig.builder(LEFT).assignor(Assignor::Range),
        _ => rig.builder(LEFT),
    };
    let _other = other.build().await?;
    let mut consumer = rig.joining().build().await?;
    let mut offered = Vec::new();
    let error = loop {
        match consumer.next().await {
            Ok(assigned) => offered.push(assigned.context("it has ended")?),
            Err(error) => break error,
        }
    };
    assert!(
        error.kind() == ErrorKind::Config && error.to_string().contains("assigned right["),
        "{error}"
    );
    let count = |topic| offered.iter().filter(|it| it.topic_partition().topic() == topic).count();
    assert_eq!(count(LEFT), count(RIGHT));
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn records_come_by_time_however_slow_a_broker_is_and_are_committed() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        rig.pair(1);
        rig.stamp(LEFT, [1, 4, 5, 9]);
        rig.stamp(RIGHT, [2, 3, 6, 7, 8]);
        rig.cluster.move_leader(LEFT, 0, 1);
        rig.cluster.move_leader(RIGHT, 0, 2);
        rig.cluster.set_latency(1, secs(2));
        let mut input = rig.joining().until(End::Latest).build().await?.merged_by_time();
        for time in 1..9 {
            assert_eq!(next_time(&mut input).await?, time);
        }
        // The last record fails, after its stream has reached the end.
        let (_, ack) = input.recv().await?.context("it has ended")?;
        assert!(input.recv().await?.is_none());
        drop(ack);
        assert_eq!(input.recv().await.unwrap_err().kind(), ErrorKind::Unacknowledged);
        input.rewind(&TopicPartition::new(LEFT, 0))?;
        assert_eq!(next_time(&mut input).await?, 9);
        assert!(input.recv().await?.is_none());
        input.commit().await?;
        assert_eq!([LEFT, RIGHT].map(|topic| rig.committed(topic, 0)), [Some(4), Some(5)]);
        Ok(())
    })
    .await
}

#[deadline::test(start_paused = true)]
async fn an_idle_partition_is_passed_over_only_when_its_broker_says_that_it_has_nothing()
-> Result<()> {
    run(Protocol::Consumer, async |rig| {
        rig.pair(1);
        rig.cluster.move_leader(LEFT, 0, 1);
        rig.cluster.move_leader(RIGHT, 0, 2);
        let mut input = rig.joining().build().await?.merged_by_time();
        assert!(waits(input.recv()).await);
        let start = Instant::now();
        rig.stamp(RIGHT, 1..1000);
        for time in 1..1000 {
            assert_eq!(next_time(&mut input).await?, time);
        }
        assert!(start.elapsed() < ms(300), "{:?}", start.elapsed());

        // The earlier record is stored first, and is slow to arrive.
        rig.cluster.inject(Fault::delay_reply(secs(3)).api(Api::Fetch).broker(1));
        assert!(waits(input.recv()).await);
        rig.stamp(LEFT, [1000]);
        rig.stamp(RIGHT, [1001]);
        assert_eq!([next_time(&mut input).await?, next_time(&mut input).await?], [1000, 1001]);

        rig.cluster.pause_broker(1);
        rig.stamp(RIGHT, [1002]);
        assert!(waits(input.recv()).await);
        rig.cluster.resume_broker(1);
        assert_eq!(next_time(&mut input).await?, 1002);
        Ok(())
    })
    .await
}

async fn a_replayed_table_joins_every_record_once_through_hand_overs(rig: Rig) -> Result<()> {
    rig.pair(4);
    let seen = Seen::new();
    let member = async |rig: &Rig| {
        let (mut input, seen) =
            (rig.joining().replay(LEFT).build().await?.merged_by_time(), seen.clone());
        anyhow::Ok(tokio::spawn(async move {
            let mut table = BTreeSet::new();
            while let Some((message, ack)) = input.recv().await? {
                let key = message.value().unwrap_or_default().to_vec();
                if message.topic() == LEFT {
                    table.insert(key);
                } else {
                    seen.push((table.contains(&key), key));
                }
                ack.done();
            }
            anyhow::Ok(())
        }))
    };
    let second = rig.second().await?;
    member(&rig).await?;
    // Each record on the right comes five seconds after its partner.
    for number in 0..450_i64 {
        let record = |id: i64| [Record::new(id.to_string()).with_timestamp(number)];
        rig.cluster.append(LEFT, (number % 4) as i32, record(number));
        if let Some(id) = Some(number - 50).filter(|id| *id >= 0) {
            rig.cluster.append(RIGHT, (id % 4) as i32, record(id));
        }
        match number {
            100 => drop(member(&second).await?),
            300 => rig.client.close().await?,
            _ => {}
        }
        pass(ms(100)).await;
    }
    pass(secs(10)).await;
    assert_eq!((seen.all().len(), BTreeSet::from_iter(seen.all()).len()), (400, 400));
    assert!(seen.all().iter().all(|(is_joined, _)| *is_joined));
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_log_that_is_cut_short_of_its_known_end_holds_up_nothing() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        rig.pair(1);
        rig.cluster.move_leader(LEFT, 0, 1);
        rig.cluster.move_leader(RIGHT, 0, 2);
        let mut input = rig.joining().build().await?.merged_by_time();
        assert!(waits(input.recv()).await);
        let held = rig.cluster.inject(Fault::hold().api(Api::Fetch).broker(1));
        assert!(waits(input.recv()).await);
        rig.stamp(LEFT, [1]);
        rig.stamp(RIGHT, [2]);
        assert!(waits(input.recv()).await);
        rig.cluster.truncate(LEFT, 0, 0);
        held.release();
        assert_eq!(tokio::time::timeout(secs(10), next_time(&mut input)).await??, 2);
        Ok(())
    })
    .await
}
