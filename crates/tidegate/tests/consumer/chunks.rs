//! Chunks across partitions.

use anyhow::{Context, Result};
use tidegate::consumer::{Ack, Chunk, ChunkAck, ChunkEnd, Merged, Protocol};
use tidegate::{End, ErrorKind, Limit, TopicPartition};
use tidegate_testkit::{Cluster, Record};
use tokio::time::Instant;

use crate::support::*;

under_both_protocols!(a_chunk_ends_at_once_for_a_hand_over_and_nothing_is_repeated);

fn patient() -> Limit {
    Limit::default().wait(secs(3000))
}

async fn chunk(input: &mut Merged, limit: Limit) -> Result<(Chunk, ChunkAck)> {
    input.recv_chunk(limit).await?.context("the consumer has ended")
}

fn offsets(chunk: &Chunk) -> Vec<Vec<i64>> {
    Vec::from_iter(chunk.batches().iter().map(|batch| batch.iter().map(|it| it.offset()).collect()))
}

#[deadline::test(start_paused = true)]
async fn a_chunk_says_which_limit_or_end_it_met() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        let mut input = rig.builder(TWO).build().await?.merged();
        // Each record has one byte.
        for (limit, end, len) in [
            (patient().records(3), ChunkEnd::Records, 3),
            (patient().bytes(9), ChunkEnd::Bytes, 9),
            (patient().wait(secs(7)), ChunkEnd::Time, 8),
        ] {
            let start = Instant::now();
            let (chunk, ack) = chunk(&mut input, limit).await?;
            assert_eq!((chunk.end(), chunk.len(), chunk.iter().count()), (end, len, len));
            assert_eq!(start.elapsed().as_secs(), if end == ChunkEnd::Time { 7 } else { 0 });
            ack.done();
        }
        rig.cluster.append(TWO, 1, records(2));
        assert!(waits(input.recv_chunk(patient())).await);
        rig.client.stop(secs(30));
        let (last, ack) = chunk(&mut input, patient()).await?;
        assert_eq!((last.end(), offsets(&last)), (ChunkEnd::Stop, vec![vec![10, 11]]));
        ack.done();
        assert!(input.recv_chunk(patient()).await?.is_none());
        rig.client.close().await?;
        assert_eq!([0, 1].map(|it| rig.committed(TWO, it)), [Some(10), Some(12)]);
        Ok(())
    })
    .await
}

#[deadline::test(start_paused = true)]
async fn the_window_does_not_cap_a_chunk_of_many_small_batches() -> Result<()> {
    for (window, batches) in [(1, 30), (8, 300), (100, 3000)] {
        let rig = Rig::on(Cluster::builder(), Protocol::Consumer).await?;
        rig.cluster.create_topic(WORK, 3);
        for partition in (0..3).cycle().take(3 * batches) {
            rig.cluster.append(WORK, partition, [Record::new("v")]);
        }
        let mut input =
            rig.builder(WORK).ack_window(window).until(End::Latest).build().await?.merged();
        let (all, ack) = chunk(&mut input, patient()).await?;
        assert_eq!(all.end(), ChunkEnd::Until);
        assert_eq!(offsets(&all), vec![Vec::from_iter(0..batches as i64); 3]);
        input.commit().await?;
        assert_eq!(rig.committed(WORK, 2), Some(0));
        ack.done();
        input.commit().await?;
        assert_eq!(rig.committed(WORK, 2), Some(batches as i64));
    }
    Ok(())
}

async fn a_chunk_ends_at_once_for_a_hand_over_and_nothing_is_repeated(rig: Rig) -> Result<()> {
    let mut input = rig.builder(TWO).build().await?.merged();
    assert!(waits(input.recv_chunk(patient())).await);
    let second = rig.second().await?;
    let mut other = second.builder(TWO).build().await?;
    let (all, ack) = chunk(&mut input, patient()).await?;
    assert_eq!((all.end(), all.len()), (ChunkEnd::HandOver, 20));
    ack.done();
    let gained = other.next().await?.context("nothing was assigned")?;
    assert_eq!(gained.committed().map(|at| at.offset()), Some(10));
    assert!(rig.membership().longest_hand_over() < secs(1));
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn after_a_hand_over_that_took_too_long_only_that_part_is_void() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        let mut input = rig.builder(TWO).build().await?.merged();
        let (_, ack) = chunk(&mut input, patient().records(20)).await?;
        let second = rig.second().await?;
        let (_consumer, taken) = single(second.builder(TWO)).await?;
        let void =
            Vec::from_iter(ack.acks().iter().filter(|ack| ack.is_void()).map(Ack::topic_partition));
        assert_eq!(void, [taken.topic_partition()]);
        assert_eq!(taken.lease().topic_partition(), taken.topic_partition());
        let kept = 1 - taken.topic_partition().partition();
        ack.done();
        input.commit().await?;
        assert_eq!([kept, 1 - kept].map(|it| rig.committed(TWO, it)), [Some(10), Some(0)]);
        Ok(())
    })
    .await
}

#[deadline::test(start_paused = true)]
async fn what_was_gathered_before_a_loss_or_a_seek_is_not_handed_out_twice() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        let mut input = rig.builder(ONE).build().await?.merged();
        assert!(waits(input.recv_chunk(patient())).await);
        rig.cluster.evict_member(GROUP, rig.membership().member_id());
        pass(secs(20)).await;
        assert!(waits(input.recv_chunk(patient())).await);
        input.seek(&TopicPartition::new(ONE, 0), tidegate::Position::new(6))?;
        let (rest, _ack) = chunk(&mut input, patient().wait(secs(30))).await?;
        assert_eq!(offsets(&rest), [[6, 7, 8, 9]]);
        Ok(())
    })
    .await
}

#[deadline::test(start_paused = true)]
async fn a_receive_of_another_kind_gets_what_a_cancelled_chunk_had_gathered() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        let mut input = rig.builder(ONE).build().await?.merged();
        let (_, first) = input.recv().await?.context("it has ended")?;
        assert!(waits(input.recv_chunk(patient())).await);
        for offset in 1..4 {
            let (message, ack) = input.recv().await?.context("it has ended")?;
            assert_eq!(message.offset(), offset);
            ack.done();
        }
        first.done();
        assert_eq!(rig.settled_commit().await, Some(4));
        Ok(())
    })
    .await
}

#[deadline::test(start_paused = true)]
async fn a_failed_chunk_says_why_and_can_be_read_again() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        let mut input = rig.builder(ONE).build().await?.merged();
        let (_, ack) = chunk(&mut input, Limit::default()).await?;
        ack.fail(anyhow::anyhow!("the disk is full").context("cannot upload"));
        let error = input.recv_chunk(Limit::default()).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unacknowledged);
        assert_eq!(
            error.to_string(),
            "offset 0 of one[0] is unfinished: cannot upload: the disk is full"
        );
        input.rewind(&TopicPartition::new(ONE, 0))?;
        assert_eq!(chunk(&mut input, Limit::default()).await?.0.len(), 10);
        Ok(())
    })
    .await
}

#[deadline::test(start_paused = true)]
async fn a_transaction_takes_a_chunk_whole_or_not_at_all() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        let mut output = rig.client.transactional("copy").build().await?;
        let mut input = rig.builder(TWO).build().await?.merged();
        for commits in [false, true] {
            let (all, ack) = chunk(&mut input, patient().records(20)).await?;
            let mut transaction = output.begin().await?;
            transaction.include_all(ack);
            for message in &all {
                transaction.send(message.to_record(OUT).partition(0)).await?;
            }
            if commits { transaction.commit().await } else { transaction.abort().await }?;
        }
        assert_eq!(rig.cluster.committed_records(OUT, 0).len(), 20);
        assert_eq!([0, 1].map(|it| rig.committed(TWO, it)), [Some(10); 2]);
        Ok(())
    })
    .await
}
