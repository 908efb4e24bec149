use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::try_join_all;
use harness::{Result, Topic};
use tidegate::security::{Sasl, Token};
use tidegate::{Client, Config, ErrorKind, Record, Start};
use tokio::net::TcpStream;

use super::fixture::{
    Fixture, PASSWORD, SCRAM_USER, SESSION, connects, is_given_up, is_refused, jwt, token,
};

const HOUR: Duration = Duration::from_secs(3600);

#[deadline::test]
#[ignore = "needs Java"]
async fn every_mechanism_logs_in() -> Result<()> {
    let fixture = Fixture::shared().await?;
    for sasl in [
        Sasl::plain("alice", PASSWORD),
        Sasl::scram_sha_256(SCRAM_USER, "SCRAM-SHA-256"),
        Sasl::scram_sha_512(SCRAM_USER, "SCRAM-SHA-512").extension("tokenauth", "false"),
        Sasl::oauth_bearer(|| async { Ok(token("alice", HOUR)) })
            .extension("logicalCluster", "lkc-1"),
    ] {
        connects(fixture.config("LOGIN").sasl(sasl)).await?;
    }
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn a_wrong_password_or_token_fails_at_once() -> Result<()> {
    let fixture = Fixture::shared().await?;
    let lapsed = || async {
        Ok(Token::new(jwt("alice", SystemTime::now() - HOUR), SystemTime::now() + HOUR))
    };
    for (sasl, words) in [
        (Sasl::plain("alice", "hunter2"), "Invalid username or password"),
        (Sasl::scram_sha_256(SCRAM_USER, "hunter2"), "invalid credentials"),
        (Sasl::scram_sha_512("nobody", "hunter2"), "invalid credentials"),
        (Sasl::oauth_bearer(lapsed), "invalid_token"),
    ] {
        is_refused(fixture.config("LOGIN").sasl(sasl), ErrorKind::Authentication, words).await;
    }
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn a_login_on_one_side_only_is_recognised() -> Result<()> {
    let fixture = Fixture::shared().await?;
    let scram = Sasl::scram_sha_256(SCRAM_USER, "SCRAM-SHA-256");
    is_refused(
        fixture.config("PLAINTEXT").sasl(scram.clone()),
        ErrorKind::Authentication,
        "expects no login",
    )
    .await;
    is_refused(
        fixture.config("BRIEF").tls(fixture.tls()).sasl(scram),
        ErrorKind::Authentication,
        "SCRAM-SHA-512",
    )
    .await;
    is_given_up(fixture.config("LOGIN"), ErrorKind::Network, "may need a SASL login").await;
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn renewals_under_pipelined_load_lose_nothing() -> Result<()> {
    let fixture = Fixture::shared().await?;
    let mechanisms = [
        Sasl::plain("alice", PASSWORD),
        Sasl::scram_sha_512(SCRAM_USER, "SCRAM-SHA-512"),
        Sasl::oauth_bearer(|| async { Ok(token("alice", 2 * SESSION)) }),
    ];
    let clients = try_join_all(mechanisms.map(|sasl| relay(fixture, brief(fixture, sasl)))).await?;
    for client in clients {
        let stats = client.stats();
        let produce = stats.traffic().request("Produce").unwrap();
        assert_eq!(produce.in_flight().peak(), 5, "{stats}");
        // Without renewals each session would end with a window of requests cut off. A starved broker may cost one.
        assert!(produce.unanswered() <= 5, "{stats}");
    }
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn a_change_of_principal_costs_only_a_new_connection() -> Result<()> {
    let fixture = Fixture::shared().await?;
    let sasl = Sasl::oauth_bearer(|| async { Ok(token(&harness::unique("role"), SESSION)) });
    let dials = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&dials);
    let config = brief(fixture, sasl).dialer(move |host, port| {
        counter.fetch_add(1, Ordering::Relaxed);
        TcpStream::connect((host, port))
    });
    relay(fixture, config).await?;
    assert!(dials.load(Ordering::Relaxed) > 5);
    Ok(())
}

fn brief(fixture: &Fixture, sasl: Sasl) -> Config {
    fixture.config("BRIEF").tls(fixture.tls()).sasl(sasl)
}

/// Writes numbered records without pause for several sessions while it reads them, each once and in order.
async fn relay(fixture: &Fixture, config: Config) -> Result<Client> {
    let topic = fixture.kafka.admin().create_topic(Topic::unique("renewed").partitions(1)).await?;
    let client = Client::connect(config).await?;
    let producer = client.producer().batch_bytes(4096).buffer_bytes(256 << 10).build().await?;
    let mut reader = client.reader(&*topic, Start::Earliest).build().await?.merged();

    let writing = async {
        let (started, mut count) = (Instant::now(), 0u64);
        while started.elapsed() < 4 * SESSION {
            producer
                .send(Record::to(&topic).key(&count.to_be_bytes()[..]).value(&[0; 500][..]))
                .await?;
            count += 1;
        }
        producer.send(Record::to(&topic)).await?;
        producer.flush().await?;
        anyhow::Ok(count)
    };
    let reading = async {
        let mut count = 0u64;
        while let Some(key) = reader.recv().await?.unwrap().key() {
            assert_eq!(key, count.to_be_bytes());
            count += 1;
        }
        Ok(count)
    };
    let (written, read) = tokio::try_join!(writing, reading)?;
    assert_eq!(written, read);
    Ok(client)
}
