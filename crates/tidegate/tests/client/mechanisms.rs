//! Mechanisms and token providers that the application supplies.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tidegate::security::{PermanentError, Sasl, SaslExchange, SaslMechanism};
use tidegate::{Client, Config, ErrorCode, ErrorKind};
use tokio::time::Instant;

use crate::login::{self, Logins, SASL_AUTHENTICATE};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
enum Mechanism {
    Works,
    IgnoresTheReply,
    AbandonsTheSend,
    SendsNothing,
    Hangs,
    Panics,
    Fails,
    FailsForGood,
}

impl SaslMechanism for Mechanism {
    fn name(&self) -> &str {
        "X-TEST"
    }

    async fn log_in(
        &self,
        exchange: &mut SaslExchange<'_>,
    ) -> Result<(), Box<dyn Error + Send + Sync>> {
        match self {
            Self::Works => assert_eq!(exchange.send(&[0, 0xff]).await?, b""),
            Self::IgnoresTheReply => drop(exchange.send(b"").await),
            Self::AbandonsTheSend => drop(exchange.send(b"").now_or_never()),
            Self::SendsNothing => {}
            Self::Hangs => std::future::pending().await,
            Self::Panics => panic!("on purpose"),
            Self::Fails => return Err("the vault is down".into()),
            Self::FailsForGood => return Err(PermanentError::new("the key is revoked").into()),
        }
        Ok(())
    }
}

#[deadline::test(start_paused = true)]
async fn a_supplied_mechanism_logs_in_under_its_name() {
    let cluster = login::cluster_builder().start().await.unwrap();
    let config = login::config(&cluster, Sasl::custom(Mechanism::Works));
    assert_eq!(config.sasl_mechanism(), Some("X-TEST"));
    Client::connect(config).await.unwrap();

    let extended = Sasl::custom(Mechanism::Works).extension("a", "b");
    let error = Client::connect(login::config(&cluster, extended)).await.unwrap_err();
    assert!(error.to_string().contains("cannot carry extensions"), "{error}");
}

#[deadline::test(start_paused = true)]
async fn no_mistake_of_a_mechanism_yields_a_connection() {
    let cluster = login::cluster_builder().start().await.unwrap();
    let logins = Arc::new(Logins::default());
    *logins.refusal.lock() = Some((SASL_AUTHENTICATE, ErrorCode::SASL_AUTHENTICATION_FAILED));
    for (mechanism, kind, words, is_retried) in [
        (Mechanism::IgnoresTheReply, ErrorKind::Authentication, "credentials were refused", false),
        (Mechanism::AbandonsTheSend, ErrorKind::Authentication, "did not wait", true),
        (Mechanism::SendsNothing, ErrorKind::Authentication, "sent nothing", false),
        (Mechanism::Hangs, ErrorKind::Timeout, "timed out", true),
        (Mechanism::Panics, ErrorKind::Handler, "on purpose", false),
        (Mechanism::Fails, ErrorKind::Authentication, "the vault is down", true),
        (Mechanism::FailsForGood, ErrorKind::Authentication, "the key is revoked", false),
    ] {
        let config = Config::new("").sasl(Sasl::custom(mechanism)).connect_timeout(CONNECT_TIMEOUT);
        let started = Instant::now();
        let error =
            Client::connect(login::through_proxy(config, &cluster, &logins)).await.unwrap_err();
        assert!(
            error.kind() == kind && format!("{error:?}").contains(words),
            "{mechanism:?}: {error:?}"
        );
        assert_eq!(started.elapsed() >= CONNECT_TIMEOUT, is_retried, "{mechanism:?}");
    }
}

#[deadline::test(start_paused = true)]
async fn a_token_provider_is_told_the_host_and_can_fail_for_good() {
    let cluster = login::cluster_builder().start().await.unwrap();
    let sasl = Sasl::oauth_bearer_for_host(|host| async move {
        Err(PermanentError::new(format!("no token for {host}:")).into())
    });
    let started = Instant::now();
    let error = Client::connect(login::config(&cluster, sasl)).await.unwrap_err();
    let bootstrap = cluster.bootstrap();
    let (host, _) = bootstrap.split_once(':').unwrap();
    assert!(format!("{error:?}").contains(&format!("no token for {host}:")), "{error:?}");
    assert!(started.elapsed() < Duration::from_secs(1));
}
