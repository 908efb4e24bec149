//! A login that has worked is refused for a while.

use std::time::Duration;

use harness::{Result, Topic};
use tidegate::admin::{NewScramCredential, ScramMechanism};
use tidegate::consumer::Protocol;
use tidegate::security::Sasl;
use tidegate::{Client, Config, ErrorKind, Record, Start};
use tokio::io::copy_bidirectional;
use tokio::net::TcpStream;
use tokio::sync::watch;

use super::fixture::Fixture;

/// More than the client has connections, so that most of these are retries.
const REFUSALS: usize = 12;

#[deadline::test]
#[ignore = "needs Java"]
async fn everything_outlasts_a_login_that_is_refused_for_a_while() -> Result<()> {
    let fixture = Fixture::shared().await?;
    let admin = fixture.kafka.admin();
    let input = admin.create_topic(Topic::unique("refused").partitions(1)).await?;
    let output = admin.create_topic(Topic::unique("refused").partitions(1)).await?;
    let user = harness::unique("user");
    set_password(fixture, &user, "right").await?;

    let (cut, dials) = (watch::Sender::new(()), watch::Sender::new(0));
    let client = Client::connect(cuttable(login(fixture, &user, "right"), &cut, &dials)).await?;
    let producer = client.producer().build().await?;
    let mut transactional = client.transactional(&harness::unique("id")).build().await?;
    let mut reader = client.reader(&*input, Start::Earliest).build().await?.merged();
    let consumer = client.consumer(&harness::unique("group"), &*input, Start::Earliest);
    // Under KIP-848 the test broker ends a session in 10 s, which the refusal may outlast.
    let mut consumer = consumer.protocol(Protocol::Classic).build().await?.merged();
    producer.send(Record::to(&input)).await?.await?;
    reader.recv().await?;
    consumer.recv().await?.unwrap().1.done();
    let transaction = transactional.begin().await?;
    transaction.send(Record::to(&output).value("committed")).await?.await?;

    set_password(fixture, &user, "another").await?;
    dials.send_replace(0);
    cut.send_replace(());
    let restoring = async {
        dials.subscribe().wait_for(|&dials| dials > REFUSALS).await?;
        let stats = client.stats();
        let mut errors = stats.brokers().iter().filter_map(|broker| broker.last_error());
        assert!(errors.any(|error| error.contains("SASL_AUTHENTICATION_FAILED")), "{stats}");
        set_password(fixture, &user, "right").await
    };
    let producing = async {
        for _ in 0..1000 {
            producer.send(Record::to(&input)).await?;
        }
        Ok(producer.flush().await?)
    };
    let reading = async {
        for offset in 1..=1000 {
            assert_eq!(reader.recv().await?.unwrap().offset(), offset);
        }
        Ok(())
    };
    let consuming = async {
        for offset in 1..=1000 {
            let (message, ack) = consumer.recv().await?.unwrap();
            assert_eq!(message.offset(), offset);
            ack.done();
        }
        Ok(consumer.commit().await?)
    };
    let committing = async { Ok(transaction.commit().await?) };
    let describing = async { Ok(client.admin().describe_topics([&*input]).await.single()?) };
    tokio::try_join!(restoring, producing, reading, consuming, committing, describing)?;

    let mut committed = client.reader(&*output, Start::Earliest).build().await?.merged();
    assert_eq!(committed.recv().await?.unwrap().value(), Some(&b"committed"[..]));
    Ok(client.close().await?)
}

#[deadline::test]
#[ignore = "needs Java"]
async fn a_login_that_stays_refused_fails_after_the_operation_timeout() -> Result<()> {
    const TIMEOUT: Duration = Duration::from_secs(3);

    let fixture = Fixture::shared().await?;
    let topic = fixture.kafka.admin().create_topic(Topic::unique("refused").partitions(1)).await?;
    let user = harness::unique("user");
    set_password(fixture, &user, "right").await?;
    let (cut, dials) = (watch::Sender::new(()), watch::Sender::new(0));
    let config = login(fixture, &user, "right").operation_timeout(TIMEOUT);
    let producer =
        Client::connect(cuttable(config, &cut, &dials)).await?.producer().build().await?;
    producer.send(Record::to(&topic)).await?.await?;

    set_password(fixture, &user, "another").await?;
    let started = std::time::Instant::now();
    cut.send_replace(());
    let error = tidegate::Error::from(producer.send(Record::to(&topic)).await?.await.unwrap_err());
    assert!(error.to_string().contains("SASL_AUTHENTICATION_FAILED"), "{error}");
    assert!((TIMEOUT..10 * TIMEOUT).contains(&started.elapsed()), "{:?}", started.elapsed());
    Ok(())
}

fn login(fixture: &Fixture, user: &str, password: &str) -> Config {
    fixture.config("LOGIN").sasl(Sasl::scram_sha_256(user, password))
}

/// Resolves once the broker takes this password, and so no other.
async fn set_password(fixture: &Fixture, user: &str, password: &str) -> Result<()> {
    let owner = Client::connect(fixture.config("PLAINTEXT")).await?;
    let credential = NewScramCredential::new(user, ScramMechanism::SHA_256, password);
    owner.admin().set_scram_credentials([credential]).await.single()?;
    loop {
        match Client::connect(login(fixture, user, password)).await {
            Err(error) if error.kind() == ErrorKind::Authentication => {}
            outcome => return Ok(outcome.map(drop)?),
        }
    }
}

/// Counts its connections in `dials`, and closes those that are open whenever `cut` changes.
fn cuttable(config: Config, cut: &watch::Sender<()>, dials: &watch::Sender<usize>) -> Config {
    let (cut, dials) = (cut.clone(), dials.clone());
    config.dialer(move |host, port| {
        dials.send_modify(|dials| *dials += 1);
        let mut cut = cut.subscribe();
        async move {
            let mut socket = TcpStream::connect((host, port)).await?;
            let (near, mut far) = tokio::io::duplex(64 << 10);
            tokio::spawn(async move {
                tokio::select! {
                    biased;
                    _ = cut.changed() => {}
                    _ = copy_bidirectional(&mut far, &mut socket) => {}
                }
            });
            Ok(near)
        }
    })
}
