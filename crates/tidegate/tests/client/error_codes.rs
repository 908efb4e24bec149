//! Every error code of ApiVersions, SaslHandshake, SaslAuthenticate and Metadata, beside the Java client's handling.
//!
//! | Reply | Java gives up on | This client gives up on |
//! |---|---|---|
//! | ApiVersions | None: `NetworkClient` reconnects | None |
//! | SaslHandshake | All, in `SaslClientAuthenticator` | [`LOGIN_REFUSED`] |
//! | SaslAuthenticate | [`LOGIN_REFUSED`], its `AuthenticationException`s | The same |
//! | Metadata, as a whole | None | None |
//! | Metadata, for a topic | [`TOPIC_REFUSED`], in `Metadata` | The same |
//!
//! Neither gives up on a partition's code. This client reads only whether the partition has a leader.

use std::sync::Arc;
use std::time::Duration;

use tidegate::security::Sasl;
use tidegate::{Client, Config, ErrorCode, ErrorKind, Record, Start};
use tidegate_testkit::{Api, Fault};
use tokio::time::sleep;

use crate::login::{self, Logins, REFUSAL_DELAY, SASL_AUTHENTICATE, SASL_HANDSHAKE};
use crate::scripted::{API_VERSIONS, fail_to_connect, frame};
use crate::{cluster, config, connect};

const LOGIN_REFUSED: [ErrorCode; 3] = [
    ErrorCode::UNSUPPORTED_SASL_MECHANISM,
    ErrorCode::ILLEGAL_SASL_STATE,
    ErrorCode::SASL_AUTHENTICATION_FAILED,
];

const TOPIC_REFUSED: [ErrorCode; 2] =
    [ErrorCode::INVALID_TOPIC_EXCEPTION, ErrorCode::TOPIC_AUTHORIZATION_FAILED];

/// Those of Kafka 4.4, and a few that it does not have yet.
fn all_codes() -> impl Iterator<Item = ErrorCode> {
    (-1..=140).map(ErrorCode::new).filter(|&code| code != ErrorCode::NONE)
}

#[deadline::test(start_paused = true)]
async fn no_code_of_api_versions_is_final() {
    let cluster = cluster().await;
    for code in all_codes() {
        let fault = cluster.inject(Fault::error(code.get()).api(Api::ApiVersions).times(6));
        let outcome = Client::connect(config(&cluster)).await;
        assert!(outcome.is_ok() && fault.hits() == 6, "{code}: {outcome:?}");
    }
}

#[deadline::test(start_paused = true)]
async fn only_a_refusal_ends_a_first_login() {
    let cluster = login::cluster_builder().brokers(1).start().await.unwrap();
    for key in [SASL_HANDSHAKE, SASL_AUTHENTICATE] {
        let mut final_codes = Vec::new();
        for code in all_codes() {
            let logins = Arc::new(Logins::default());
            *logins.refusal.lock() = Some((key, code));
            let config = Config::new("").sasl(Sasl::plain("app", "secret"));
            let connecting = Client::connect(login::through_proxy(config, &cluster, &logins));
            let (outcome, ()) = tokio::join!(connecting, async {
                sleep(REFUSAL_DELAY / 2).await;
                *logins.refusal.lock() = None;
            });
            assert_eq!(logins.refused_at.lock().len(), 1, "{code}");
            if let Err(error) = outcome {
                assert_eq!(error.kind(), ErrorKind::Authentication, "{error}");
                final_codes.push(code);
            }
        }
        assert_eq!(final_codes, LOGIN_REFUSED, "request {key}");
    }
}

#[deadline::test(start_paused = true)]
async fn no_code_of_metadata_as_a_whole_is_final() {
    for code in all_codes() {
        let [high, low] = code.get().to_be_bytes();
        let (error, delay, _) = fail_to_connect(move |key, version, id| match (key, version) {
            (API_VERSIONS, 0) => frame(id, &[0, 0, 0, 0, 0, 1, 0, 3, 0, 13, 0, 13]),
            (API_VERSIONS, _) => frame(id, &[0, 35, 0, 0, 0, 0]),
            _ => frame(id, &[0, 0, 0, 0, 0, 1, 0, 0xff, 0xff, 0xff, 0xff, 1, high, low, 0]),
        })
        .await;
        assert_eq!(error.code(), Some(code), "{error}");
        assert!(delay >= Duration::from_secs(10), "{error}");
    }
}

#[deadline::test(start_paused = true)]
async fn only_a_bad_name_or_a_missing_acl_is_final_for_a_topic() {
    let cluster = cluster().await;
    let (mut for_reader, mut for_producer) = (Vec::new(), Vec::new());
    for code in all_codes() {
        let fault = || Fault::error(code.get()).api(Api::Metadata).topic("t").times(3);

        let (client, injected) = (connect(&cluster).await, cluster.inject(fault()));
        let outcome = client.reader("t", Start::Earliest).build().await;
        assert!(injected.hits() > 0, "{code}");
        for_reader.extend(outcome.err().map(|_| code));
        client.close().await.unwrap();
        cluster.release_faults();

        let (client, injected) = (connect(&cluster).await, cluster.inject(fault()));
        let producer = client.producer().build().await.unwrap();
        let outcome = producer.send(Record::to("t")).await.unwrap().await;
        assert!(injected.hits() > 0, "{code}");
        for_producer.extend(outcome.err().map(|_| code));
        let _ = client.close().await;
        cluster.release_faults();
    }
    assert_eq!(for_reader, TOPIC_REFUSED);
    assert_eq!(for_producer, TOPIC_REFUSED);
}
