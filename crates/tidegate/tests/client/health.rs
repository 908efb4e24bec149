//! What probes are told of a client that is idle.

use futures_util::FutureExt;
use tokio::time::sleep;

use super::*;

const SECOND: Duration = Duration::from_secs(1);

#[deadline::test(start_paused = true)]
async fn an_outage_shows_within_seven_seconds_and_one_broker_that_hangs_does_not() {
    let cluster = cluster().await;
    let client = connect(&cluster).await;
    for broker in 1..=3 {
        cluster.pause_broker(broker);
        for _ in 0..30 {
            assert_eq!(client.health().to_string(), "ok");
            sleep(SECOND).await;
        }
        cluster.resume_broker(broker);
    }
    (1..=3).for_each(|broker| cluster.pause_broker(broker));
    sleep(7 * SECOND).await;
    let health = client.health();
    assert!(!health.is_ready() && health.is_live(), "{health}");
    (1..=3).for_each(|broker| cluster.resume_broker(broker));
    sleep(7 * SECOND).await;
    assert!(client.health().is_ready());
}

#[deadline::test(start_paused = true)]
async fn asking_about_health_keeps_nothing_running_after_the_client() {
    let cluster = cluster().await;
    assert!(connect(&cluster).await.health().is_ready());
    sleep(10 * SECOND).await;
    assert_eq!(cluster.connection_count(), 0);
}

#[deadline::test(start_paused = true)]
async fn the_stop_can_be_awaited_before_and_after_it() {
    let client = connect(&cluster().await).await;
    let waiting = tokio::spawn(client.stopped());
    sleep(SECOND).await;
    assert!(!waiting.is_finished());
    client.close().await.unwrap();
    soon(waiting).await.unwrap();
    assert_eq!(client.stopped().now_or_never(), Some(()));
    assert_eq!((client.health().is_ready(), client.health().is_live()), (false, true));
}
