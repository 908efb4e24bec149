//! A login that has worked is refused when the client reconnects.

use std::sync::Arc;
use std::time::Duration;

use tidegate::properties::Properties;
use tidegate::security::Sasl;
use tidegate::{Client, Config, Error, ErrorCode, ErrorKind, Message, Record, Start};
use tidegate_testkit::Cluster;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::login::{self, Logins, REFUSAL_DELAY, SASL_AUTHENTICATE};
use crate::{soon, write};

const SECOND: Duration = Duration::from_secs(1);

struct Setup {
    cluster: Cluster,
    logins: Arc<Logins>,
    client: Client,
}

impl Setup {
    async fn new(config: Config) -> Self {
        let cluster = login::cluster_builder().brokers(3).topic("t", 3).topic("out", 1);
        let cluster = cluster.start().await.unwrap();
        let logins = Arc::default();
        let config =
            login::through_proxy(config.sasl(Sasl::plain("app", "secret")), &cluster, &logins);
        Self { client: Client::connect(config).await.unwrap(), cluster, logins }
    }

    /// Cuts every connection, and refuses new ones.
    fn refuse(&self) {
        *self.logins.refusal.lock() =
            Some((SASL_AUTHENTICATE, ErrorCode::SASL_AUTHENTICATION_FAILED));
        for broker in 1..=3 {
            self.cluster.disconnect_broker(broker);
        }
    }

    /// Each has its own connection to each broker, and waits for a record.
    async fn start_readers(&self, count: usize) -> JoinSet<tidegate::Result<Option<Message>>> {
        let mut readers = JoinSet::new();
        for _ in 0..count {
            let reader = self.client.reader("t", Start::Earliest).build().await.unwrap();
            readers.spawn(async { reader.merged().recv().await });
        }
        sleep(SECOND).await;
        readers
    }

    async fn accept_after(&self, time: Duration) {
        sleep(time).await;
        *self.logins.refusal.lock() = None;
    }
}

#[deadline::test(start_paused = true)]
async fn producers_transactions_readers_consumers_and_admin_outlast_a_refusal() {
    let setup = Setup::new(Config::new("")).await;
    let Setup { client, cluster, .. } = &setup;
    let producer = client.producer().build().await.unwrap();
    let mut transactional = client.transactional("id").build().await.unwrap();
    let mut reader = client.reader("t", Start::Earliest).build().await.unwrap().merged();
    let mut consumer = client.consumer("g", "t", Start::Earliest).build().await.unwrap().merged();

    // Together the refusals last longer than the operation timeout.
    for offset in 0..4 {
        let transaction = transactional.begin().await.unwrap();
        drop(transaction.send(Record::to("out").value("v")).await.unwrap());
        setup.refuse();
        let started = Instant::now();
        let (_, written, committed, read, consumed, topics) = tokio::join!(
            setup.accept_after(20 * SECOND),
            write(&producer, 0),
            transaction.commit(),
            reader.recv(),
            consumer.recv(),
            client.admin().list_topics(),
        );
        assert!((20..30).contains(&started.elapsed().as_secs()), "{:?}", started.elapsed());
        committed.unwrap();
        topics.unwrap();
        let (consumed, ack) = consumed.unwrap().unwrap();
        ack.done();
        assert_eq!([written, read.unwrap().unwrap().offset(), consumed.offset()], [offset; 3]);
    }
    client.close().await.unwrap();
    assert_eq!(cluster.committed_records("out", 0).len(), 4);
    assert_eq!(cluster.committed_offset("g", "t", 0), Some(4));
}

#[deadline::test(start_paused = true)]
async fn a_refusal_that_lasts_for_the_operation_timeout_is_an_authentication_error() {
    let setup = Setup::new(Config::new("").operation_timeout(20 * SECOND)).await;
    let producer = setup.client.producer().build().await.unwrap();
    let mut reader = setup.client.reader("t", Start::Earliest).build().await.unwrap().merged();
    write(&producer, 0).await;
    reader.recv().await.unwrap();

    setup.refuse();
    let started = Instant::now();
    sleep(SECOND).await;
    let delivery = producer.send(Record::to("t").partition(0)).await.unwrap();
    let errors = [Error::from(soon(delivery).await.unwrap_err()), reader.recv().await.unwrap_err()];
    assert!((20..40).contains(&started.elapsed().as_secs()), "{:?}", started.elapsed());
    for error in errors {
        assert_eq!(error.kind(), ErrorKind::Authentication, "{error}");
    }

    setup.accept_after(SECOND).await;
    assert_eq!(write(&producer, 0).await, 1);
}

#[deadline::test(start_paused = true)]
async fn refused_logins_are_retried_one_at_a_time_with_back_off() {
    let setup = Setup::new(Config::new("")).await;
    let _readers = setup.start_readers(10).await;
    setup.refuse();
    sleep(5 * SECOND).await;
    setup.logins.refused_at.lock().clear();
    sleep(30 * SECOND).await;

    let times = setup.logins.refused_at.lock().clone();
    assert!(times.len() > 20, "{} logins", times.len());
    for pair in times.windows(2) {
        assert!(pair[1] - pair[0] >= REFUSAL_DELAY + SECOND * 3 / 4, "{:?}", pair[1] - pair[0]);
    }
}

#[deadline::test(start_paused = true)]
async fn the_reconnect_backoff_of_a_properties_file_paces_refused_logins() {
    let properties = Properties::new().set("reconnect.backoff.ms", "8000");
    let setup = Setup::new(properties.load().unwrap().config()).await;
    let Setup { client, logins, .. } = &setup;
    let producer = client.producer().build().await.unwrap();
    write(&producer, 0).await;

    setup.refuse();
    let _delivery = producer.send(Record::to("t")).await.unwrap();
    sleep(15 * SECOND).await;
    logins.refused_at.lock().clear();
    sleep(40 * SECOND).await;
    assert!((4..=7).contains(&logins.refused_at.lock().len()), "{:?}", logins.refused_at.lock());
}

#[deadline::test(start_paused = true)]
async fn a_refusal_that_nobody_retried_does_not_count_against_a_later_one() {
    let setup = Setup::new(Config::new("").metadata_max_age(Duration::MAX)).await;
    setup.refuse();
    sleep(SECOND).await;
    let admin = setup.client.admin();
    let error = admin.clone().timeout(5 * SECOND).list_topics().await.unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::SASL_AUTHENTICATION_FAILED), "{error}");

    sleep(3600 * SECOND).await;
    let (topics, ()) = tokio::join!(admin.list_topics(), setup.accept_after(5 * SECOND));
    topics.unwrap();
}

#[deadline::test(start_paused = true)]
async fn a_long_line_of_connections_does_not_put_off_the_error() {
    let setup = Setup::new(Config::new("").operation_timeout(20 * SECOND)).await;
    let readers = setup.start_readers(50).await;
    setup.refuse();
    let started = Instant::now();
    for outcome in readers.join_all().await {
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Authentication);
    }
    assert!((20..35).contains(&started.elapsed().as_secs()), "{:?}", started.elapsed());
}
