use std::time::Duration;

use tidegate_testkit::ClusterBuilder;
use tidegate_wire::batch::{Codec, Stamp};
use tokio::time::sleep;

use crate::support::*;

pub(crate) const LIMIT: Duration = Duration::from_secs(60);
pub(crate) const SECOND: Duration = Duration::from_secs(1);

/// Everything expires after `LIMIT`, give or take a second.
pub(crate) fn expiring() -> ClusterBuilder {
    builder()
        .offsets_retention(LIMIT)
        .producer_id_expiration(LIMIT)
        .transactional_id_expiration(LIMIT)
        .expiration_check_interval(SECOND)
}

/// Writes a producer's first batch, stamped in 1970, and returns its offset.
async fn write_first_batch(client: &mut RawClient) -> i64 {
    let stamp = Stamp { producer_id: 9, producer_epoch: 0, base_sequence: 0, transactional: false };
    let (code, offset) = client.write(batch_in(Codec::None, &["a"], stamp)).await;
    assert_eq!(code, 0);
    offset
}

#[deadline::test(start_paused = true)]
async fn by_default_even_a_producer_stamped_long_ago_is_kept() {
    let (_cluster, mut client) = start(builder()).await;
    assert_eq!(write_first_batch(&mut client).await, 0);
    sleep(Duration::from_secs(3600)).await;
    assert_eq!(write_first_batch(&mut client).await, 0);
}

#[deadline::test(start_paused = true)]
async fn an_offset_without_members_expires_after_its_last_commit() {
    let (_cluster, mut client) = start(expiring()).await;
    for _ in 0..2 {
        assert_eq!(client.commit("", -1).await, 0);
        sleep(LIMIT - SECOND).await;
        assert_eq!(client.committed().await, (0, 5));
    }
    sleep(3 * SECOND).await;
    assert_eq!(client.committed().await, (0, -1));
    assert_eq!(client.commit("a", 1).await, GroupIdNotFound.code());
}

#[deadline::test(start_paused = true)]
async fn a_producer_with_old_timestamps_is_forgotten_at_a_check_or_a_restart() {
    let (cluster, mut client) = start(expiring().expiration_check_interval(LIMIT / 2)).await;
    write_first_batch(&mut client).await;
    sleep(LIMIT / 2 - SECOND).await;
    assert_eq!(write_first_batch(&mut client).await, 0);
    sleep(2 * SECOND).await;
    assert_eq!(write_first_batch(&mut client).await, 1);
    cluster.start_broker(1).await.unwrap();
    assert_eq!(write_first_batch(&mut RawClient::to(&cluster, 1).await).await, 2);
}

#[deadline::test(start_paused = true)]
async fn log_append_time_keeps_a_producer_until_it_has_been_idle() {
    let builder = expiring().topic_default("message.timestamp.type", "LogAppendTime");
    let (_cluster, mut client) = start(builder).await;
    write_first_batch(&mut client).await;
    sleep(LIMIT - SECOND).await;
    assert_eq!(write_first_batch(&mut client).await, 0);
    sleep(3 * SECOND).await;
    assert_eq!(write_first_batch(&mut client).await, 1);
}
