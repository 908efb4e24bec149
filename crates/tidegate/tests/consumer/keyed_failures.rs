//! Keyed work over a whole consumer, when handlers fail.

use std::io;

use anyhow::{Context, Result, bail, ensure};
use tidegate::consumer::{Keyed, Protocol};
use tidegate::{End, ErrorCode, ErrorKind, Message, Start};
use tidegate_testkit::{Api, Cluster, Fault, Record, Topic};
use tokio::time::Instant;

use crate::support::*;

const DEAD: &str = "dead";

under_both_protocols!(a_retry_gives_way_at_a_hand_over_with_all_behind_it);

async fn refuse_offset_3(message: Message) -> Result<()> {
    if message.offset() == 3 {
        Err(io::Error::other("declined")).context("cannot charge")
    } else {
        Ok(())
    }
}

#[deadline::test(start_paused = true)]
async fn retries_back_off_and_keep_the_keys_order() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        rig.work(1, 3, |_, offset| offset % 2);
        let consumer = rig.builder(WORK).until(End::Latest).build().await?;
        let seen = Seen::new();
        let log = seen.clone();
        let handled = consumer.for_each_keyed(Keyed::new(4).retry(3, secs(1)), move |message| {
            let count = log.push((message.offset(), Instant::now()));
            async move { if message.offset() == 0 && count < 5 { Err("not yet") } else { Ok(()) } }
        });
        handled.await?;

        let (offsets, times): (Vec<_>, Vec<_>) = seen.all().into_iter().unzip();
        assert_eq!(offsets, [0, 1, 0, 0, 0, 2]);
        for (attempt, nominal) in [(2, 1000), (3, 2000), (4, 4000)] {
            let wait = times[attempt] - times[attempt - 1];
            assert!((ms(nominal * 3 / 4)..=ms(nominal + 1)).contains(&wait), "{wait:?}");
        }
        Ok(())
    })
    .await
}

#[deadline::test(start_paused = true)]
async fn what_still_fails_ends_the_call_uncommitted() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        let work = Keyed::new(4).retry(2, ms(10));
        let error = rig
            .builder(ONE)
            .build()
            .await?
            .for_each_keyed(work, refuse_offset_3)
            .await
            .unwrap_err();
        assert_eq!((error.kind(), error.offset()), (ErrorKind::Handler, Some(3)));
        assert_eq!(error.to_string(), "the handler of offset 3 of one[0] failed: cannot charge");
        assert_eq!(rig.settled_commit().await, Some(3));
        Ok(())
    })
    .await
}

#[deadline::test(start_paused = true)]
async fn a_dead_letter_names_its_origin_and_is_committed_only_once_stored() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        rig.cluster.create_topic(DEAD, 1);
        rig.cluster.create_topic(WORK, 1);
        let record = Record::new("value").with_key("key").with_timestamp(77);
        let record = record.with_header("source", Some(b"web")).with_header("__dlq.errors.topic", Some(b"old"));
        rig.cluster.append(WORK, 0, vec![record; 5]);
        let held = rig.cluster.inject(Fault::hold().api(Api::Produce));
        let output = rig.client.producer().build().await?;
        let work = Keyed::new(4).retry(2, ms(10)).dead_letters(&output, DEAD);
        tokio::spawn(rig.builder(WORK).build().await?.for_each_keyed(work, refuse_offset_3));
        pass(secs(10)).await;
        assert_eq!(rig.committed(WORK, 0), Some(3));
        held.release();
        pass(secs(10)).await;
        assert_eq!((rig.committed(WORK, 0), rig.cluster.end_offset(DEAD, 0)), (Some(5), 1));

        let mut dead = rig.client.reader(DEAD, Start::Earliest).build().await?.merged();
        let letter = dead.recv().await?.context("there is no letter")?;
        let text = |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned();
        let headers = Vec::from_iter(letter.headers().map(|it| format!("{}={}", it.name(), text(it.value()))));
        let expected = "source=web|topic=work|partition=0|offset=3|timestamp=77|group=group|delivery.count=3|\
                        message=cannot charge: declined";
        assert_eq!(headers.join("|").replace("__dlq.errors.", ""), expected);
        assert_eq!((text(letter.key()), text(letter.value())), ("key".into(), "value".into()));
        assert!(letter.timestamp() > 77);
        Ok(())
    })
    .await
}

#[deadline::test(start_paused = true)]
async fn a_dead_letter_that_is_refused_ends_the_call_uncommitted() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        rig.cluster.inject(refusal(Api::Produce, ErrorCode::TOPIC_AUTHORIZATION_FAILED));
        let work = Keyed::new(4).dead_letters(&rig.client.producer().build().await?, OUT);
        let error = rig
            .builder(ONE)
            .build()
            .await?
            .for_each_keyed(work, refuse_offset_3)
            .await
            .unwrap_err();
        assert_eq!((error.kind(), error.offset()), (ErrorKind::Unacknowledged, Some(3)), "{error}");
        assert_eq!(rig.settled_commit().await, Some(3));
        Ok(())
    })
    .await
}

#[deadline::test(start_paused = true)]
async fn an_outage_is_waited_out_and_shows_in_readiness_alone() -> Result<()> {
    for outage in [secs(6), secs(600), secs(3000)] {
        let rig = Rig::on(Cluster::builder(), Protocol::Consumer).await?;
        rig.work(3, 100, |_, offset| offset % 7);
        let work = Keyed::new(8)
            .passing(|error: &anyhow::Error| error.is::<io::Error>())
            .dead_letters(&rig.client.producer().build().await?, OUT);
        let over_at = Instant::now() + outage;
        tokio::spawn(rig.builder(WORK).build().await?.for_each_keyed(work, move |_| async move {
            ensure!(Instant::now() >= over_at, io::Error::other("the bank is down"));
            Ok(())
        }));
        pass(outage - secs(1)).await;
        let health = rig.client.health();
        assert!(health.is_live() && health.to_string().contains("the bank is down"), "{health}");
        for _ in 0..15 {
            pass(secs(1)).await;
            assert!(rig.client.health().is_live());
        }
        assert!(rig.client.health().is_ready());
        assert_eq!([0, 1, 2].map(|partition| rig.committed(WORK, partition)), [Some(100); 3]);
        assert_eq!(rig.cluster.request_count(Api::Produce), 0);
    }
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn an_output_that_times_out_is_no_fault_of_the_record() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        rig.cluster.create_topic_with(Topic::new(DEAD, 1));
        let outage =
            rig.cluster.inject(refusal(Api::Produce, ErrorCode::NOT_ENOUGH_REPLICAS).topic(OUT));
        let output = rig.client.producer().delivery_timeout(secs(40)).build().await?;
        let work = Keyed::new(4).dead_letters(&output, DEAD);
        tokio::spawn(rig.builder(ONE).build().await?.for_each_keyed(work, move |message| {
            let output = output.clone();
            async move { anyhow::Ok(output.send(message.to_record(OUT)).await?.await.map(drop)?) }
        }));
        pass(secs(300)).await;
        outage.release();
        pass(secs(20)).await;
        assert_eq!((rig.committed(ONE, 0), rig.cluster.end_offset(DEAD, 0)), (Some(10), 0));
        Ok(())
    })
    .await
}

async fn a_retry_gives_way_at_a_hand_over_with_all_behind_it(rig: Rig) -> Result<()> {
    rig.work(2, 6, |_, _| 0);
    let seen = Seen::new();
    let log = seen.clone();
    let work =
        Keyed::new(4).retry(1, secs(600)).dead_letters(&rig.client.producer().build().await?, OUT);
    tokio::spawn(rig.builder(WORK).build().await?.for_each_keyed(work, move |message| {
        log.push(message.offset());
        refuse_offset_3(message)
    }));
    pass(secs(5)).await;
    let second = rig.second().await?;
    let (_consumer, mut partition) = single(second.builder(WORK)).await?;
    assert_eq!(next(&mut partition).await?.0, 3);
    assert!(rig.membership().longest_hand_over() < secs(1));
    assert_eq!(
        (seen.all().into_iter().max(), rig.cluster.request_count(Api::Produce)),
        (Some(3), 0)
    );
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn work_that_a_stop_cuts_short_is_neither_an_error_nor_a_dead_letter() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        let work = Keyed::new(4).dead_letters(&rig.client.producer().build().await?, OUT);
        let client = rig.client.clone();
        let handling =
            tokio::spawn(rig.builder(ONE).build().await?.for_each_keyed(work, move |_| {
                let stopped = client.stopped();
                async move {
                    stopped.await;
                    bail!("the pool has been closed")
                }
            }));
        pass(secs(5)).await;
        rig.client.stop(secs(30));
        handling.await??;
        rig.client.close().await?;
        assert_eq!((rig.committed(ONE, 0), rig.cluster.request_count(Api::Produce)), (Some(0), 0));
        Ok(())
    })
    .await
}

#[deadline::test(start_paused = true)]
async fn what_a_failed_attempt_left_unawaited_does_not_end_the_call() -> Result<()> {
    run(Protocol::Consumer, async |rig| {
        let outage = rig.cluster.inject(refusal(Api::Produce, ErrorCode::NOT_ENOUGH_REPLICAS));
        let output = rig.client.producer().delivery_timeout(secs(40)).build().await?;
        tokio::spawn(rig.builder(ONE).build().await?.for_each_keyed(
            Keyed::new(4),
            move |message| {
                let output = output.clone();
                async move {
                    let first = output.send(message.to_record(OUT)).await?;
                    let second = output.send(message.to_record(OUT)).await?;
                    anyhow::Ok(tokio::try_join!(first, second).map(drop)?)
                }
            },
        ));
        pass(secs(300)).await;
        outage.release();
        pass(secs(20)).await;
        assert_eq!(rig.committed(ONE, 0), Some(10));
        Ok(())
    })
    .await
}
