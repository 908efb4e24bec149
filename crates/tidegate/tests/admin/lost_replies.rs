use anyhow::Result;
use tidegate::admin::{NewPartitions, NewTopic};
use tidegate::{ErrorCode, ErrorKind, Position};
use tidegate_testkit::{Api, Fault};

use crate::{REQUEST_TIMEOUT, refuse, start, t};

#[deadline::test(start_paused = true)]
async fn a_retry_that_is_refused_after_a_lost_reply_has_an_unknown_outcome() -> Result<()> {
    let timed_out = Fault::error_after(ErrorCode::REQUEST_TIMED_OUT.get());
    for fault in [Fault::cut_reply(), Fault::lose_reply(), timed_out] {
        let (cluster, admin) = start().await?;
        cluster.set_committed_offset("g", "t", 0, 1);
        let changes = [
            (Api::CreateTopics, admin.create_topics([NewTopic::new("new")])),
            (Api::CreatePartitions, admin.add_partitions([NewPartitions::up_to("new", 2)])),
            (Api::DeleteTopics, admin.delete_topics(["new"])),
            (Api::DeleteGroups, admin.delete_groups(["g"])),
        ];
        for (api, change) in changes {
            cluster.inject(fault.clone().api(api).times(1));
            let error = change.await.single().unwrap_err();
            assert_eq!(error.kind(), ErrorKind::OutcomeUnknown, "{api:?}: {error}");
            assert!(error.to_string().contains("may or may not have taken effect"), "{error}");
            assert_eq!(cluster.request_count(api), 2);
        }
    }
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_retried_deletion_keeps_a_new_topic_of_the_same_name() -> Result<()> {
    let (cluster, admin) = start().await?;
    cluster.inject(Fault::lose_reply().api(Api::DeleteTopics).times(1));
    let recreating = async {
        cluster.until(|cluster| cluster.partition_count("t").is_none()).await;
        cluster.create_topic("t", 7);
    };
    let (deleted, ()) = tokio::join!(admin.delete_topics(["t"]), recreating);
    assert_eq!(deleted.single().unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    assert_eq!(
        (cluster.request_count(Api::DeleteTopics), cluster.partition_count("t")),
        (2, Some(7))
    );
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_retry_that_succeeds_is_a_success() -> Result<()> {
    let (cluster, admin) = start().await?;
    cluster.inject(Fault::cut().api(Api::CreateTopics).times(1));
    cluster.inject(Fault::cut_reply().api(Api::OffsetCommit).times(1));
    cluster.inject(Fault::cut_reply().api(Api::DeleteRecords).times(1));

    admin.create_topics([NewTopic::new("new")]).await.all()?;
    admin.commit_offsets("g", [(t(0), Position::new(1))]).await.all()?;
    let start = admin.delete_records([(t(2), Position::new(2))]).await.single()?;
    assert_eq!(cluster.partition_count("new"), Some(1));
    assert_eq!((cluster.committed_offset("g", "t", 0), start.offset()), (Some(1), 2));
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_refusal_that_follows_only_refusals_is_certain() -> Result<()> {
    let (cluster, admin) = start().await?;
    cluster.inject(refuse(ErrorCode::NOT_CONTROLLER).api(Api::CreateTopics).times(1));
    let error = admin.create_topics([NewTopic::new("t")]).await.single().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Broker);
    assert_eq!(error.code(), Some(ErrorCode::TOPIC_ALREADY_EXISTS));
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn a_timeout_leaves_the_outcome_unknown_only_for_a_change_that_was_sent() -> Result<()> {
    let (cluster, admin) = start().await?;
    let admin = admin.timeout(REQUEST_TIMEOUT / 2);
    cluster.inject(Fault::hold().api(Api::DeleteRecords).broker(2));
    cluster.unplug_broker(3);
    let deleted = admin.delete_records([0, 1, 2].map(|p| (t(p), Position::new(1)))).await;
    let kinds = Vec::from_iter(deleted.into_iter().map(|(_, r)| r.err().map(|e| e.kind())));
    assert_eq!(kinds, [None, Some(ErrorKind::OutcomeUnknown), Some(ErrorKind::Timeout)]);

    cluster.inject(Fault::hold().api(Api::Metadata));
    assert_eq!(admin.list_topics().await.unwrap_err().kind(), ErrorKind::Timeout);
    Ok(())
}
