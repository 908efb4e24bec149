use anyhow::Result;
use tidegate::consumer::Topics;
use tidegate::{ErrorCode, ErrorKind, Start};
use tidegate_testkit::{Api, Cluster, Fault, Release};
use tokio::time::{sleep, timeout};

use crate::support::{GROUP, JOBS, Rig, drain, failed_acks, next, records, secs, take};

#[deadline::test(start_paused = true)]
async fn acks_from_before_a_lost_session_fail_and_are_reported() -> Result<()> {
    for code in [
        None,
        Some(ErrorCode::SHARE_SESSION_NOT_FOUND),
        Some(ErrorCode::INVALID_SHARE_SESSION_EPOCH),
    ] {
        let rig = Rig::new(1, 1, 2).await?;
        let (mut jobs, mut events) = (rig.consumer().await?, rig.client.events());
        let mut held = take(&mut jobs, 2).await?;
        match code {
            Some(code) => {
                drop(rig.cluster.inject(Fault::error(code).api(Api::ShareAcknowledge).times(1)))
            }
            None => rig.cluster.disconnect_broker(1),
        }
        sleep(secs(1)).await;
        while let Some((_, ack)) = held.pop() {
            assert_eq!(ack.accept().await.unwrap_err().kind(), ErrorKind::Revoked);
            assert_eq!(failed_acks(&mut events).await?.0, 1);
        }
        assert_eq!(drain(&mut jobs).await?, [(0, 2), (1, 2)]);
    }
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn an_ack_whose_reply_is_lost_has_an_unknown_outcome() -> Result<()> {
    let rig = Rig::new(1, 1, 1).await?;
    let mut jobs = rig.consumer().await?;
    let (_, ack) = next(&mut jobs).await?;
    rig.cluster.inject(Fault::cut_reply().api(Api::ShareAcknowledge).times(1));
    assert_eq!(ack.accept().await.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    assert_eq!(drain(&mut jobs).await?, []);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn acks_do_not_follow_a_leader_and_the_old_one_is_left_alone() -> Result<()> {
    let rig = Rig::new(2, 3, 0).await?;
    rig.cluster.append(JOBS, 0, records(1));
    let mut jobs = rig.consumer().await?;
    let (_, ack) = next(&mut jobs).await?;
    rig.cluster.move_leader(JOBS, 0, 2);
    let (_, again) = next(&mut jobs).await?;
    assert_eq!(ack.reject().await.unwrap_err().kind(), ErrorKind::Revoked);
    again.accept().await?;
    assert_eq!(rig.stats().rejected(), 0);

    rig.cluster.clear_requests();
    assert_eq!(drain(&mut jobs).await?, []);
    assert!(rig.cluster.requests_of(Api::ShareFetch).len() < 60);
    assert!(rig.stats().partitions().iter().all(|partition| partition.last_error().is_none()));
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_partition_that_goes_to_another_member_takes_its_acks_and_is_not_fetched_again()
-> Result<()> {
    let rig = Rig::new(1, 2, 1).await?;
    let mut jobs = rig.consumer().await?;
    let held = take(&mut jobs, 2).await?;
    let _idle_member = rig.second().await?.consumer().await?;
    assert_eq!(drain(&mut jobs).await?, []);
    let confirmations = Vec::from_iter(held.into_iter().map(|(_, ack)| ack.accept()));
    for partition in 0..2 {
        rig.cluster.append(JOBS, partition, records(3));
    }
    assert_eq!(drain(&mut jobs).await?.len(), 3);
    futures_util::future::try_join_all(confirmations).await?;
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn errors_of_any_level_are_retried_at_the_pace_of_the_back_off() -> Result<()> {
    use ErrorCode as Code;

    for code in [
        Code::SHARE_SESSION_LIMIT_REACHED,
        Code::NOT_LEADER_OR_FOLLOWER,
        Code::UNKNOWN_SERVER_ERROR,
    ] {
        let rig = Rig::new(1, 1, 1).await?;
        let fault = rig.cluster.inject(Fault::error(code).api(Api::ShareFetch));
        let mut jobs = rig.consumer().await?;
        assert!(timeout(secs(15), jobs.recv()).await.is_err());
        assert!(fault.hits() < 30, "{} after {code}", fault.hits());
        let health = rig.client.health();
        assert!(health.is_live() && health.to_string().contains(&code.to_string()), "{health}");
        fault.release();
        assert_eq!(drain(&mut jobs).await?, [(0, 1)]);
        assert!(rig.client.health().is_ready(), "{}", rig.client.health());
    }
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_missing_acl_is_an_error_after_which_receiving_goes_on() -> Result<()> {
    let rig = Rig::new(1, 1, 1).await?;
    rig.cluster
        .inject(Fault::error(ErrorCode::TOPIC_AUTHORIZATION_FAILED).api(Api::ShareFetch).times(2));
    let mut jobs = rig.consumer().await?;
    assert_eq!(jobs.recv().await.unwrap_err().kind(), ErrorKind::Authorization);
    assert_eq!(drain(&mut jobs).await?, [(0, 1)]);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_member_joins_again_under_its_id_and_keeps_its_locks() -> Result<()> {
    for code in [
        ErrorCode::FENCED_MEMBER_EPOCH,
        ErrorCode::UNKNOWN_MEMBER_ID,
        ErrorCode::GROUP_ID_NOT_FOUND,
    ] {
        let rig = Rig::new(1, 1, 1).await?;
        let mut jobs = rig.consumer().await?;
        let (_, ack) = next(&mut jobs).await?;
        rig.cluster.evict_member(GROUP, rig.stats().member_id());
        rig.cluster.inject(Fault::error(code).api(Api::ShareGroupHeartbeat).times(1));
        sleep(secs(3)).await;
        assert_eq!(rig.cluster.members(GROUP)[0].id(), rig.stats().member_id());
        ack.accept().await?;
    }
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn new_partitions_and_a_topic_that_is_created_again_are_read() -> Result<()> {
    let rig = Rig::new(2, 1, 0).await?;
    let mut jobs = rig.consumer().await?;
    rig.cluster.add_partitions(JOBS, 1);
    rig.cluster.append(JOBS, 1, records(1));
    assert_eq!(drain(&mut jobs).await?, [(0, 1)]);

    rig.cluster.delete_topic(JOBS);
    assert!(timeout(secs(15), jobs.recv()).await.is_err());
    assert!(!rig.client.health().is_ready());
    rig.cluster.create_topic(JOBS, 2);
    rig.cluster.append(JOBS, 1, records(1));
    assert_eq!(drain(&mut jobs).await?, [(0, 1)]);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_pattern_joins_once_a_topic_matches() -> Result<()> {
    let rig = Rig::new(1, 1, 1).await?;
    let mut jobs = rig.client.share_consumer(GROUP, Topics::matching("later.*")).build().await?;
    assert_eq!(drain(&mut jobs).await?, []);
    rig.cluster.create_topic("later", 1);
    rig.cluster.append("later", 0, records(1));
    let (message, _ack) = timeout(secs(600), jobs.recv()).await??.unwrap();
    assert_eq!(message.topic(), "later");
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_hung_broker_holds_the_only_slot_once() -> Result<()> {
    let rig = Rig::new(3, 3, 100).await?;
    rig.cluster.move_group_coordinator(GROUP, 1);
    let mut jobs = rig.builder().max_in_progress(1).build().await?;
    next(&mut jobs).await?.1.accept().await?;
    rig.cluster.pause_broker(3);
    let handle_the_others = async {
        for _ in 0..190 {
            jobs.recv().await?.unwrap().1.accept();
            sleep(secs(1)).await;
        }
        anyhow::Ok(())
    };
    timeout(secs(190 + 40), handle_the_others).await?
}

#[deadline::test(start_paused = true)]
async fn a_group_of_another_type_is_a_final_error() -> Result<()> {
    let rig = Rig::new(1, 1, 1).await?;
    let mut consumer = rig.client.consumer(GROUP, JOBS, Start::Earliest).build().await?;
    let _partition = consumer.next().await?;
    let mut jobs = rig.consumer().await?;
    for _ in 0..2 {
        let error = jobs.recv().await.unwrap_err();
        assert!(error.to_string().contains("a group of another type"), "{error}");
    }
    assert!(!rig.client.health().is_live());
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn older_brokers_and_bad_settings_are_refused_at_once() -> Result<()> {
    let cluster = || Cluster::builder().topic(JOBS, 1).in_memory();
    for cluster in [cluster().pose_as(Release::Kafka4_1), cluster().max_version(Api::ShareFetch, 1)]
    {
        let error = Rig::on(cluster.start().await?).await?.builder().build().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(error.to_string().contains("ShareFetch version 2, from Kafka 4.2"), "{error}");
    }
    let rig = Rig::new(1, 1, 0).await?;
    let backwards = rig.builder().failure_backoff(secs(2), secs(1));
    for builder in
        [rig.builder().max_in_progress(0), backwards, rig.client.share_consumer(" ", JOBS)]
    {
        assert_eq!(builder.build().await.unwrap_err().kind(), ErrorKind::Config);
    }
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_topic_that_the_coordinator_refuses_is_an_error_too() -> Result<()> {
    let rig = Rig::new(1, 1, 1).await?;
    rig.cluster.inject(
        Fault::error(ErrorCode::TOPIC_AUTHORIZATION_FAILED).api(Api::ShareGroupHeartbeat).times(1),
    );
    let mut jobs = rig.consumer().await?;
    assert_eq!(jobs.recv().await.unwrap_err().kind(), ErrorKind::Authorization);
    assert_eq!(drain(&mut jobs).await?, [(0, 1)]);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_partition_is_healthy_again_even_if_its_first_retry_loses_the_session() -> Result<()> {
    let rig = Rig::new(1, 1, 1).await?;
    rig.cluster
        .inject(Fault::error(ErrorCode::KAFKA_STORAGE_ERROR).api(Api::ShareFetch).skip(1).times(1));
    rig.cluster.inject(Fault::cut().api(Api::ShareFetch).skip(2).times(1));
    let mut jobs = rig.consumer().await?;
    assert_eq!(drain(&mut jobs).await?, [(0, 1)]);
    assert_eq!(rig.stats().partitions()[0].last_error(), None);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn after_a_throttled_fetch_that_came_empty_the_next_asks_for_half() -> Result<()> {
    let rig = Rig::new(1, 1, 0).await?;
    rig.cluster.inject(Fault::throttle(secs(1)).api(Api::ShareFetch).skip(1).times(1));
    let mut jobs = rig.builder().max_in_progress(100).build().await?;
    let arrive = async {
        sleep(secs(5)).await;
        rig.cluster.append(JOBS, 0, records(100));
    };
    let (batch, ()) = tokio::join!(jobs.recv_batch(tidegate::Limit::default()), arrive);
    assert_eq!(batch?.unwrap().len(), 50);
    assert!(rig.stats().last_error().unwrap().contains("throttled"));
    Ok(())
}
