use std::sync::Arc;

use harness::{Kafka, Result};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tidegate_testkit::Cluster;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;

use super::text;
use crate::support::tidegate;

/// Asserts that `doctor` fails, and at which step it first does.
async fn assert_fails_at(brokers: &str, flags: &str, step: &str) -> String {
    let exited = tidegate(brokers, &format!("doctor {flags}")).run().await;
    exited.assert_exit(1, &["failed"]);
    let report = String::from_utf8(exited.stdout).unwrap();
    let failure = report.lines().find(|line| line.contains("FAILED"));
    assert_eq!(failure.and_then(|line| line.split_whitespace().nth(1)), Some(step), "{report}");
    report
}

#[deadline::test]
async fn an_advertised_address_that_cannot_be_reached_is_found() {
    let cluster = Cluster::builder().brokers(3).start().await.unwrap();
    let healthy = text(&cluster.address(1), "doctor").await;
    assert_eq!(
        (healthy.matches("ok      Kafka").count(), healthy.ends_with("All is well.\n")),
        (4, true)
    );

    cluster.unplug_broker(3);
    let report = assert_fails_at(&cluster.address(1), "", "TCP").await;
    let last = report.split("broker 3, advertised as").nth(1).unwrap();
    assert!(last.contains("FAILED") && last.contains("advertised.listeners"), "{report}");
}

#[deadline::test]
async fn a_bad_name_a_closed_port_and_a_silent_one_fail_at_their_own_steps() {
    let (cluster, brokers) = crate::cluster(1).await;
    // The resolver refuses an empty label without asking a name server.
    assert_fails_at("no..name:9092", "", "DNS").await;
    cluster.pause_broker(1);
    assert_fails_at(&brokers, "--timeout 200ms", "Kafka").await;
    cluster.stop_broker(1);
    assert_fails_at(&brokers, "", "TCP").await;
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn on_kafka_a_wrong_password_and_a_wrong_protocol_are_told_apart() -> Result<()> {
    let users =
        r#"org.apache.kafka.common.security.plain.PlainLoginModule required user_app="right";"#;
    let kafka = Kafka::builder()
        .listener("LOGIN", "SASL_PLAINTEXT")
        .property("sasl.enabled.mechanisms", "PLAIN");
    let kafka = kafka.property("listener.name.login.plain.sasl.jaas.config", users).start().await?;
    let brokers = kafka.listener("LOGIN")?;
    let login = "-X security.protocol=sasl_plaintext -X sasl.mechanism=PLAIN -X sasl.username=app -X sasl.password";

    assert!(
        text(&brokers, &format!("doctor {login}=right")).await.contains("ok      login  PLAIN")
    );
    assert!(
        !assert_fails_at(&brokers, &format!("{login}=hunter2"), "login").await.contains("hunter2")
    );
    assert!(assert_fails_at(&brokers, "--timeout 2s", "Kafka").await.contains("security.protocol"));
    assert_fails_at(kafka.bootstrap(), "--timeout 2s -X security.protocol=ssl", "TLS").await;
    Ok(())
}

#[deadline::test]
async fn all_is_not_well_while_a_broker_is_down() {
    let cluster = Cluster::builder().brokers(2).topic("t", 1).start().await.unwrap();
    cluster.stop_broker(2);
    let report = text(&cluster.address(1), "doctor").await;
    assert!(
        report.contains("1 topic are offline or out of sync") && !report.contains("All is well"),
        "{report}"
    );
}

#[deadline::test]
async fn each_kind_of_refused_certificate_has_its_own_advice() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let mut ca = CertificateParams::default();
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;
    std::fs::write(directory.path().join("ca.pem"), ca.pem())?;

    for (name, common_name, last_year, trusted, advice) in [
        (Some("127.0.0.1"), "a", 3000, "absent.pem", "try: check the files"),
        (Some("127.0.0.1"), "a", 3000, "", "try: name what to trust"),
        (Some("127.0.0.1"), "a", 2020, "ca.pem", "try: replace the broker's certificate"),
        (Some("a.test"), "a", 3000, "ca.pem", "try: compare the certificate's names"),
        (None, "127.0.0.1", 3000, "ca.pem", "try: -X ssl.allow.legacy.certificates=true"),
    ] {
        let mut leaf = CertificateParams::new(Vec::from_iter(name.map(String::from)))?;
        leaf.distinguished_name.push(DnType::CommonName, common_name);
        leaf.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        let key = KeyPair::generate()?;
        #[allow(deprecated, reason = "the client is built with this provider")]
        let server = ServerConfig::builder_with_provider(ring::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![leaf.signed_by(&key, &ca)?.into()], key.into())?;
        let acceptor = TlsAcceptor::from(Arc::new(server));
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?.to_string();
        let serve = async {
            while let Ok((stream, _)) = listener.accept().await {
                let _ = acceptor.accept(stream).await;
            }
        };

        let mut flags = "-X security.protocol=ssl".to_owned();
        if !trusted.is_empty() {
            flags += &format!(" -X ssl.ca.location={}", directory.path().join(trusted).display());
        }
        tokio::select! {
            () = serve => panic!("the listener failed"),
            report = assert_fails_at(&address, &flags, "TLS") => assert!(report.contains(advice), "{report}"),
        }
    }
    Ok(())
}
