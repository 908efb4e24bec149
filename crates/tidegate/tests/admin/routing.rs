use std::time::Duration;

use anyhow::Result;
use tidegate::admin::{Admin, GroupType, NewPartitions, NewTopic};
use tidegate::{ErrorCode, ErrorKind, Start};
use tidegate_testkit::{Api, Fault};
use tokio::time::{Instant, timeout};

use crate::{REQUEST_TIMEOUT, TIMEOUT, connect, ends, refuse, start, t};

const ENDS: [Option<i64>; 3] = [Some(1), Some(2), Some(3)];

#[deadline::test(start_paused = true)]
async fn each_leader_is_asked_once_about_its_own_partitions() -> Result<()> {
    let (cluster, admin) = start().await?;
    cluster.move_leader("t", 2, 1);
    assert_eq!(ends(&admin).await, ENDS);

    let requests = cluster.requests_of(Api::ListOffsets);
    let mut asked = Vec::from_iter(requests.iter().map(|r| (r.broker(), r.partitions().len())));
    asked.sort();
    assert_eq!(asked, [(1, 2), (2, 1)]);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn only_the_item_that_failed_is_sent_again() -> Result<()> {
    let (cluster, admin) = start().await?;
    let fault = refuse(ErrorCode::NOT_CONTROLLER).api(Api::CreateTopics).topic("b").times(2);
    cluster.inject(fault);
    admin.create_topics(["a", "b", "c"].map(NewTopic::new)).await.all()?;

    let requests = cluster.requests_of(Api::CreateTopics);
    let sent = Vec::from_iter(requests.iter().map(|request| String::from_iter(request.topics())));
    assert_eq!(sent, ["abc", "b", "b"]);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_leader_that_moves_in_mid_call_is_followed() -> Result<()> {
    let (cluster, admin) = start().await?;
    let held = cluster.inject(Fault::hold().api(Api::ListOffsets).broker(2).times(1));
    let moving = async {
        held.hit(1).await;
        cluster.move_leader("t", 1, 3);
        held.release();
    };
    assert_eq!(tokio::join!(ends(&admin), moving).0, ENDS);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_leader_that_has_yet_to_hear_of_its_topic_is_asked_again() -> Result<()> {
    let (cluster, admin) = start().await?;
    cluster.inject(refuse(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION).api(Api::ListOffsets).times(4));
    assert_eq!(ends(&admin).await, ENDS);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_silent_broker_does_not_hold_up_the_retries_of_others() -> Result<()> {
    let (cluster, admin) = start().await?;
    cluster.inject(Fault::hold().api(Api::ListOffsets).broker(3));
    let busy = refuse(ErrorCode::OFFSET_NOT_AVAILABLE).api(Api::ListOffsets).broker(2).times(2);
    cluster.inject(busy);
    assert_eq!(ends(&admin.timeout(REQUEST_TIMEOUT / 2)).await, [Some(1), Some(2), None]);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_partition_without_a_leader_fails_at_the_timeout_and_says_why() -> Result<()> {
    let (cluster, admin) = start().await?;
    cluster.remove_leader("t", 1);
    let started = Instant::now();
    let error = admin.list_offsets([(t(1), Start::Earliest)]).await.single().unwrap_err();

    assert_eq!(started.elapsed(), TIMEOUT);
    assert_eq!((error.kind(), error.partition()), (ErrorKind::Timeout, Some(&t(1))));
    assert!(error.to_string().contains("it has no leader"), "{error}");
    assert!(
        cluster.request_count(Api::Metadata) < 50,
        "{} requests",
        cluster.request_count(Api::Metadata)
    );
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_coordinator_that_has_moved_or_is_loading_is_found_again() -> Result<()> {
    let (cluster, admin) = start().await?;
    cluster.set_committed_offset("g", "t", 0, 1);
    for broker in [1, 2, 3] {
        cluster.move_group_coordinator("g", broker);
        let loading = refuse(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS).api(Api::DescribeGroups);
        cluster.inject(loading.times(1));
        assert_eq!(admin.describe_groups(["g"]).await.single()?.coordinator(), broker);
    }
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_change_survives_the_loss_of_the_controller() -> Result<()> {
    let (cluster, admin) = start().await?;
    cluster.stop_broker(admin.describe_cluster().await?.controller().unwrap());
    admin.add_partitions([NewPartitions::up_to("t", 5)]).await.all()?;
    assert_eq!(cluster.partition_count("t"), Some(5));
    Ok(())
}

async fn group_ids(admin: &Admin) -> tidegate::Result<Vec<String>> {
    Ok(admin.list_groups().await?.iter().map(|group| group.id().to_owned()).collect())
}

#[deadline::test(start_paused = true)]
async fn the_list_of_groups_is_whole_or_an_error() -> Result<()> {
    let (cluster, admin) = start().await?;
    for (group, broker) in [("a", 1), ("b", 2), ("c", 3)] {
        cluster.set_committed_offset(group, "t", 0, 1);
        cluster.move_group_coordinator(group, broker);
    }
    cluster.unplug_broker(3);
    assert_eq!(group_ids(&admin).await.unwrap_err().broker(), Some(3));

    // The others have answered by the time that they inherit the dead broker's group.
    cluster.clear_requests();
    let noticing = async {
        cluster.until(|cluster| cluster.request_count(Api::ListGroups) >= 2).await;
        cluster.stop_broker(3);
    };
    assert_eq!(tokio::join!(group_ids(&admin), noticing).0?, ["a", "b", "c"]);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_dead_coordinator_or_leader_fails_only_its_own_lag() -> Result<()> {
    let (cluster, admin) = start().await?;
    for (group, broker) in [("cut off", 3), ("fine", 1)] {
        cluster.move_group_coordinator(group, broker);
        cluster.set_committed_offset(group, "t", 1, 0);
        cluster.set_committed_offset(group, "t", 2, 0);
    }
    cluster.unplug_broker(3);
    let lags = admin.lag(["cut off", "fine"]).await;

    assert_eq!(lags.get("cut off").unwrap().as_ref().unwrap_err().kind(), ErrorKind::Timeout);
    let fine = lags.get("fine").unwrap().clone()?;
    assert_eq!(fine.partitions().get(&t(1)).unwrap().clone()?.lag(), Some(2));
    assert_eq!(fine.total().unwrap_err().partition(), Some(&t(2)));
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_change_to_a_topic_is_awaited_on_every_broker() -> Result<()> {
    let (cluster, admin) = start().await?;
    let changes = [
        admin.create_topics([NewTopic::new("new")]),
        admin.add_partitions([NewPartitions::up_to("new", 2)]),
        admin.delete_topics(["new"]),
    ];
    for mut change in changes {
        cluster.freeze_metadata(3);
        assert!(timeout(Duration::from_secs(2), &mut change).await.is_err());
        cluster.thaw_metadata(3);
        timeout(Duration::from_secs(1), change).await?.all()?;
    }
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_stuck_broker_does_not_fail_a_change_that_was_made() -> Result<()> {
    let (cluster, admin) = start().await?;
    cluster.pause_broker(3);
    timeout(TIMEOUT / 2, admin.create_topics([NewTopic::new("new")])).await?.all()?;
    assert_eq!(cluster.partition_count("new"), Some(1));
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_throttled_change_is_not_sent_while_the_broker_would_ignore_it() -> Result<()> {
    let (cluster, admin) = start().await?;
    let throttle = |time| {
        cluster.inject(Fault::throttle(time).api(Api::CreateTopics).times(1));
        let refusal = refuse(ErrorCode::THROTTLING_QUOTA_EXCEEDED);
        cluster.inject(refusal.api(Api::CreateTopics).times(1));
    };
    throttle(REQUEST_TIMEOUT + Duration::from_secs(1));
    admin.create_topics([NewTopic::new("late")]).await.all()?;
    assert_eq!(cluster.request_count(Api::CreateTopics), 2);

    throttle(TIMEOUT * 2);
    let error = admin.create_topics([NewTopic::new("never")]).await.single().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Timeout);
    assert_eq!(error.code(), Some(ErrorCode::THROTTLING_QUOTA_EXCEEDED));
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_group_that_changes_protocol_between_two_requests_is_found() -> Result<()> {
    let (cluster, admin) = start().await?;
    cluster.set_committed_offset("g", "t", 0, 0);
    let held = cluster.inject(Fault::hold().api(Api::DescribeGroups));
    let described = tokio::spawn(admin.describe_groups(["g"]));
    held.hit(1).await;

    let client = connect(&cluster).await?;
    let _member = client.consumer("g", ["t"], Start::Earliest).build().await?;
    cluster.until(|cluster| cluster.members("g").len() == 1).await;
    held.release();
    assert_eq!(described.await?.single()?.group_type(), GroupType::Consumer);
    Ok(())
}
