use anyhow::Result;
use tidegate::{ErrorCode, ErrorKind, Limit};
use tidegate_testkit::{Api, Fault, Record};
use tokio::time::{Instant, sleep};

use crate::support::{GROUP, JOBS, Rig, drain, failed_acks, ms, next, records, secs, take};

#[deadline::test(start_paused = true)]
async fn only_released_and_dropped_records_come_again() -> Result<()> {
    let rig = Rig::new(1, 1, 4).await?;
    let mut jobs = rig.consumer().await?;
    let acks = take(&mut jobs, 4).await?.into_iter().map(|(_, ack)| ack);
    let [accepted, released, rejected, dropped] = Vec::from_iter(acks).try_into().unwrap();
    // The broker refuses acknowledgements that do not ascend.
    drop(dropped);
    tokio::try_join!(rejected.reject(), released.release(), accepted.accept())?;
    assert_eq!(drain(&mut jobs).await?, [(1, 2), (3, 2)]);

    let stats = rig.stats();
    assert_eq!([stats.accepted(), stats.released(), stats.rejected()], [3, 2, 1]);
    assert_eq!([stats.acquired(), stats.redelivered(), stats.failed_acks()], [6, 2, 0]);
    assert_eq!(rig.start_offset(), Some(4));
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_new_group_starts_at_the_end() -> Result<()> {
    let rig = Rig::new(1, 1, 5).await?;
    let mut jobs = rig.client.share_consumer("new", JOBS).build().await?;
    assert_eq!(drain(&mut jobs).await?, []);
    rig.cluster.append(JOBS, 0, records(1));
    assert_eq!(drain(&mut jobs).await?, [(5, 1)]);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn members_that_share_a_batch_each_get_their_own_part_of_it() -> Result<()> {
    let rig = Rig::new(1, 1, 10).await?;
    let (mut first, mut second) = (rig.consumer().await?, rig.second().await?.consumer().await?);
    let mut held = take(&mut first, 3).await?;
    held.extend(take(&mut second, 4).await?);
    held.extend(take(&mut first, 3).await?);
    let values = held.iter().map(|(message, _)| message.value().unwrap()[0] - b'0');
    assert_eq!(Vec::from_iter(values), Vec::from_iter(0..10));
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn markers_and_compacted_offsets_are_acknowledged_even_when_no_record_comes() -> Result<()> {
    let rig = Rig::new(1, 1, 6).await?;
    let cluster = &rig.cluster;
    cluster.configure_group(GROUP, "share.isolation.level", "read_committed");
    cluster.append(JOBS, 0, records(2));
    cluster.compact(JOBS, 0, |record| [1, 4].contains(&record.offset()));
    let mut jobs = rig.consumer().await?;
    assert_eq!(drain(&mut jobs).await?, [(1, 1), (4, 1)]);
    assert_eq!(rig.start_offset(), Some(8));

    cluster.append_transactional(JOBS, 0, 7, records(3));
    cluster.append_abort(JOBS, 0, 7);
    assert_eq!(drain(&mut jobs).await?, []);
    assert_eq!((rig.start_offset(), rig.locked()), (Some(12), 0));
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_damaged_batch_is_an_error_and_is_released_and_the_next_is_read() -> Result<()> {
    let rig = Rig::new(1, 1, 2).await?;
    let mut damaged = rig.cluster.batches(JOBS, 0)[0].to_vec();
    damaged[7] = 2;
    *damaged.last_mut().unwrap() ^= 1;
    rig.cluster.append_verbatim(JOBS, 0, &damaged, 2);
    rig.cluster.append(JOBS, 0, records(1));

    let mut jobs = rig.consumer().await?;
    let (mut offsets, mut errors) = (Vec::new(), 0);
    while let Ok(outcome) = tokio::time::timeout(secs(5), jobs.recv_batch(Limit::default())).await {
        match outcome {
            Ok(batch) => offsets.extend(batch.unwrap().into_iter().map(|(message, ack)| {
                ack.accept();
                message.offset()
            })),
            Err(error) => {
                assert_eq!(
                    (error.kind(), error.offset()),
                    (ErrorKind::Corrupt, Some(2)),
                    "{error}"
                );
                errors += 1;
            }
        }
    }
    assert_eq!((offsets, errors), (vec![0, 1, 4], 5));
    assert_eq!(rig.stats().failed_last_attempts(), 2);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn an_accept_waits_for_its_deliveries_and_a_failed_one_releases() -> Result<()> {
    let rig = Rig::new(1, 1, 1).await?;
    rig.cluster.create_topic("out", 1);
    let (mut jobs, mut events) = (rig.consumer().await?, rig.client.events());
    let producer = rig.client.producer().build().await?;
    let output = || producer.send(tidegate::Record::to("out").value("done"));

    rig.cluster.inject(Fault::error(ErrorCode::INVALID_RECORD).api(Api::Produce).times(1));
    let (_, mut ack) = next(&mut jobs).await?;
    ack.after(output().await?);
    assert_eq!(ack.accept().await.unwrap_err().kind(), ErrorKind::Unacknowledged);
    assert_eq!(failed_acks(&mut events).await?.1.code(), Some(ErrorCode::INVALID_RECORD));

    let held = rig.cluster.inject(Fault::hold().api(Api::Produce));
    let (_, mut ack) = next(&mut jobs).await?;
    assert_eq!(ack.delivery_count(), 2);
    ack.after(output().await?);
    let confirmation = ack.accept();
    sleep(secs(5)).await;
    assert_eq!(rig.start_offset(), Some(0));
    held.release();
    confirmation.await?;
    assert_eq!(rig.start_offset(), Some(1));
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn an_ack_is_not_held_behind_a_parked_fetch() -> Result<()> {
    let rig = Rig::new(1, 1, 20).await?;
    let mut jobs = rig.builder().max_wait(secs(20)).build().await?;
    let held = take(&mut jobs, 20).await?;
    tokio::spawn(async move { jobs.recv().await.map(drop) });
    for (message, ack) in held {
        sleep(ms(137)).await;
        let start = Instant::now();
        ack.accept();
        rig.cluster.until(|_| rig.start_offset() > Some(message.offset())).await;
        assert!(start.elapsed() <= ms(110), "{:?}", start.elapsed());
    }
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_batch_keeps_to_its_limit_in_bytes_and_waits_to_fill() -> Result<()> {
    let rig = Rig::new(1, 1, 0).await?;
    rig.cluster.append(JOBS, 0, [(); 5].map(|()| Record::new(vec![0; 100])));
    let mut jobs = rig.consumer().await?;
    let first = jobs.recv_batch(Limit::default().bytes(250)).await?.unwrap();
    let start = Instant::now();
    let second = jobs.recv_batch(Limit::default().wait(secs(2))).await?.unwrap();
    assert_eq!((first.len(), second.len(), start.elapsed()), (2, 3, secs(2)));
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn records_whose_header_was_damaged_into_a_markers_are_not_acknowledged_as_gaps() -> Result<()>
{
    let rig = Rig::new(1, 1, 2).await?;
    let mut damaged = rig.cluster.batches(JOBS, 0)[0].to_vec();
    damaged[7] = 2;
    damaged[22] |= 0x20;
    rig.cluster.append_verbatim(JOBS, 0, &damaged, 2);
    let mut jobs = rig.consumer().await?;
    let _sound = take(&mut jobs, 2).await?;
    let error = take(&mut jobs, 2).await.unwrap_err();
    assert!(error.to_string().contains("checksum"), "{error}");
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_batch_over_the_limit_ends_the_member_after_one_attempt() -> Result<()> {
    let rig = Rig::new(1, 1, 0).await?;
    let producer = rig.client.producer().compression(tidegate::Compression::Lz4).build().await?;
    producer.send(tidegate::Record::to(JOBS).value(vec![0; 2000])).await?.await?;
    let mut jobs = rig.builder().max_unpacked_bytes(1000).build().await?;
    for _ in 0..6 {
        assert_eq!(jobs.recv().await.unwrap_err().kind(), ErrorKind::TooLarge);
    }
    assert_eq!(drain(&mut rig.consumer().await?).await?, [(0, 2)]);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn an_ack_is_sent_at_once_if_it_is_awaited_and_soon_if_not() -> Result<()> {
    let rig = Rig::new(1, 1, 3).await?;
    let mut jobs = rig.consumer().await?;
    let mut acks = take(&mut jobs, 3).await?.into_iter().map(|(_, ack)| ack);
    let start = Instant::now();
    acks.next().unwrap().accept().await?;
    assert_eq!(start.elapsed(), ms(4));
    for (ack, finished) in acks.zip(2..) {
        ack.accept();
        sleep(ms(25)).await;
        assert_eq!(rig.start_offset(), Some(finished));
        sleep(secs(1)).await;
    }
    Ok(())
}
