use std::time::Duration;

use futures_util::FutureExt;
use tidegate::{Client, Config, ErrorKind};
use tidegate_testkit::{Api, Cluster, Fault, Request};
use tokio::time::{Instant, sleep};

use crate::{cluster, config, connect, soon, write};

fn versions_asked(cluster: &Cluster) -> Vec<i16> {
    cluster.requests_of(Api::ApiVersions).iter().map(Request::version).collect()
}

#[deadline::test(start_paused = true)]
async fn an_older_broker_is_asked_again_at_the_version_that_it_offers() {
    let cluster =
        Cluster::builder().max_version(Api::ApiVersions, 2).in_memory().start().await.unwrap();
    connect(&cluster).await;
    assert_eq!(versions_asked(&cluster).last(), Some(&2));
}

#[deadline::test(start_paused = true)]
async fn a_broker_that_hangs_up_on_api_versions_is_offered_lower_ones() {
    let cluster = Cluster::builder().brokers(1).in_memory().start().await.unwrap();
    cluster.inject(Fault::cut().api(Api::ApiVersions).times(2));
    connect(&cluster).await;
    assert!(versions_asked(&cluster).ends_with(&[3, 0]), "{:?}", versions_asked(&cluster));
}

#[deadline::test(start_paused = true)]
async fn a_broker_without_a_needed_api_is_a_quick_error_that_names_it() {
    let cluster =
        Cluster::builder().max_version(Api::Metadata, -1).in_memory().start().await.unwrap();
    let started = Instant::now();
    let error = soon(Client::connect(config(&cluster))).await.unwrap_err();
    assert_eq!((error.kind(), started.elapsed()), (ErrorKind::Unsupported, Duration::ZERO));
    assert!(error.to_string().contains("does not support Metadata"), "{error}");
}

#[deadline::test(start_paused = true)]
async fn a_silent_handshake_ends_at_the_connect_timeout() {
    let cluster = Cluster::builder().brokers(1).in_memory().start().await.unwrap();
    cluster.pause_broker(1);
    let started = Instant::now();
    let error = soon(Client::connect(config(&cluster).connect_timeout(Duration::from_secs(4))))
        .await
        .unwrap_err();
    assert_eq!((error.kind(), started.elapsed().as_secs()), (ErrorKind::Timeout, 4));
    assert!(
        error.to_string().contains(&format!(
            "{}: timed out after 4s waiting for ApiVersions",
            cluster.address(1)
        )),
        "{error}"
    );
}

#[deadline::test(start_paused = true)]
async fn bootstrap_brokers_that_hang_or_refuse_are_passed_over() {
    let cluster = cluster().await;
    cluster.pause_broker(1);
    cluster.unplug_broker(2);
    let started = Instant::now();
    connect(&cluster).await;
    assert!(started.elapsed() < Duration::from_secs(1));
}

#[deadline::test(start_paused = true)]
async fn connecting_waits_for_a_broker_that_is_restarting() {
    let cluster = Cluster::builder().brokers(1).in_memory().start().await.unwrap();
    cluster.stop_broker(1);
    let restart = async {
        sleep(Duration::from_secs(3)).await;
        cluster.start_broker(1).await
    };
    let (client, restarted) = tokio::join!(Client::connect(config(&cluster)), restart);
    restarted.unwrap();
    assert_eq!(client.unwrap().stats().traffic().request("Metadata").unwrap().sent(), 1);
}

#[deadline::test(start_paused = true)]
async fn with_every_broker_down_the_error_names_the_address_and_the_cause() {
    let cluster = Cluster::builder().brokers(1).in_memory().start().await.unwrap();
    cluster.unplug_broker(1);
    let error = soon(Client::connect(config(&cluster))).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Network);
    let text = error.to_string();
    assert!(text.contains(&cluster.address(1)) && text.contains("refused"), "{text}");
}

#[deadline::test(start_paused = true)]
async fn an_idle_connection_closes_and_is_opened_again_on_demand() {
    let cluster = cluster().await;
    let _client =
        Client::connect(config(&cluster).metadata_max_age(Duration::from_secs(300))).await.unwrap();
    let started = Instant::now();

    soon(cluster.until(|cluster| cluster.connection_count() == 0)).await;
    assert_eq!(started.elapsed().as_secs(), 180);
    soon(cluster.until(|cluster| cluster.request_count(Api::Metadata) == 2)).await;
    assert_eq!(started.elapsed().as_secs(), 300);
}

#[deadline::test(start_paused = true)]
async fn a_call_that_is_left_unpolled_while_it_dials_holds_up_nothing_else() {
    let cluster = cluster().await;
    let client =
        Client::connect(config(&cluster).idle_timeout(Duration::from_secs(1))).await.unwrap();
    soon(cluster.until(|cluster| cluster.connection_count() == 0)).await;

    let mut neglected = client.admin().describe_topics(["t"]);
    assert!((&mut neglected).now_or_never().is_none());
    assert_eq!(write(&client.producer().build().await.unwrap(), 0).await, 0);
    soon(neglected).await.single().unwrap();
}

#[deadline::test(start_paused = true)]
async fn closing_dropping_or_cancelling_leaves_no_connection() {
    let cluster = cluster().await;
    let all_closed = || {
        tokio::time::timeout(Duration::from_secs(1), cluster.until(|c| c.connection_count() == 0))
    };

    let closed = connect(&cluster).await;
    closed.close().await.unwrap();
    all_closed().await.unwrap();

    drop(connect(&cluster).await);
    all_closed().await.unwrap();

    let held = cluster.inject(Fault::hold_reply().api(Api::Metadata));
    tokio::select! {
        _ = connect(&cluster) => panic!("connected without metadata"),
        () = held.hit(1) => held.release(),
    }
    all_closed().await.unwrap();
}

#[deadline::test(start_paused = true)]
async fn the_longest_timeouts_do_not_overflow() {
    let cluster = cluster().await;
    let never = Duration::MAX;
    let config =
        config(&cluster).connect_timeout(never).request_timeout(never).operation_timeout(never);
    let config = config
        .idle_timeout(never)
        .metadata_max_age(never)
        .close_timeout(never)
        .retry_backoff(never, never);
    let client = Client::connect(config).await.unwrap();
    client.stop(never);
    assert!(soon(client.close()).await.is_ok());
}

#[deadline::test]
async fn a_bad_setting_is_named() {
    let base = || Config::new("unused:1").dialer(|_, _| async { Ok(tokio::io::empty()) });
    let cases = [
        (Config::new(""), "bootstrap"),
        (base().request_timeout(Duration::ZERO), "request_timeout"),
        (base().retry_backoff(Duration::from_secs(2), Duration::from_secs(1)), "retry_backoff"),
        (base().io_threads(0), "io_threads"),
        (base().compression_threads(0), "compression_threads"),
        (base().client_id("x".repeat(40_000)), "client_id"),
    ];
    for (config, name) in cases {
        let error = soon(Client::connect(config)).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Config && error.to_string().contains(name), "{error}");
    }
}

#[deadline::test(start_paused = true)]
async fn a_request_that_a_broker_hangs_up_on_is_named_and_no_login_is_blamed() {
    let cluster = Cluster::builder().in_memory().start().await.unwrap();
    let client = connect(&cluster).await;
    cluster.inject(Fault::cut().api(Api::ListGroups));
    let error = client.admin().list_groups().await.unwrap_err().to_string();
    assert!(error.contains("no reply to ListGroups v") && !error.contains("SASL"), "{error}");
}
