use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use serde_json::json;
use tidegate::properties::Properties;
use tidegate_schema::{ErrorKind, Registry, RegistryBuilder};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig, crypto};

use crate::support::{Reply, Scripted, URL, assert_fails};

fn from_properties(text: &str) -> tidegate_schema::Result<RegistryBuilder> {
    Registry::from_properties(
        &Properties::new().set("schema.registry.url", URL).text(text).load().unwrap(),
    )
}

fn needing(headers: &'static [&str]) -> Scripted {
    Scripted::new(move |request| match &*request.host {
        "login.test"
            if request.text.contains("Basic aWQ6czNjcmV0")
                && request.text.ends_with("&scope=a+b") =>
        {
            Reply::Json(200, json!({"access_token": "granted"}))
        }
        _ if headers.iter().all(|header| request.text.contains(&format!("{header}\r\n"))) => {
            Reply::Text(200, "[]")
        }
        _ => Reply::Json(
            401,
            json!({"error_code": 401, "message": "Unauthorized", "error": "invalid_client"}),
        ),
    })
}

#[deadline::test]
async fn each_login_of_a_properties_file_is_sent_and_none_is_shown() {
    const BASIC: &[&str] = &["authorization: Basic aWQ6czNjcmV0OkA="];
    const CLOUD: &[&str] =
        &["Bearer s3cret", "target-sr-cluster: lsrc-1", "confluent-identity-pool-id: pool-1"];

    for (text, headers) in [
        ("basic.auth.credentials.source=USER_INFO\nbasic.auth.user.info=id:s3cret:@", BASIC),
        ("schema.registry.basic.auth.user.info=id:s3cret:@ ", BASIC),
        ("schema.registry.url=http://id:s3cret%3A%40@registry.test", BASIC),
        (
            "bearer.auth.token=s3cret\nbearer.auth.logical.cluster=lsrc-1\nbearer.auth.identity.pool.id=pool-1",
            CLOUD,
        ),
        (
            "bearer.auth.credentials.source=OAUTHBEARER\nbearer.auth.issuer.endpoint.url=http://login.test/token\n\
             bearer.auth.client.id=id\nbearer.auth.client.secret=s3cret\nbearer.auth.scope=a b",
            &["authorization: Bearer granted"],
        ),
    ] {
        let builder = needing(headers).behind(from_properties(text).unwrap());
        let mut shown = format!("{builder:?}");
        let registry = builder.build().unwrap();
        assert!(registry.subjects().await.is_ok(), "{text}");

        let refused = needing(&["never"])
            .behind(from_properties(text).unwrap())
            .build()
            .unwrap()
            .subjects()
            .await;
        shown += &format!(
            "{:?} {:?}",
            registry.dynamic(),
            assert_fails(refused, ErrorKind::Denied, "401")
        );
        assert!(!shown.contains("s3cret"), "{shown}");
    }
}

#[test]
fn a_wrong_setting_is_named_without_its_value() {
    for (text, phrase) in [
        ("basic.auth.credentials.source=USER_INFO", "`basic.auth.user.info` is missing"),
        ("basic.auth.credentials.source=SASL_INHERIT", "must be one of USER_INFO, URL"),
        ("basic.auth.user.info=s3cret", "USER:PASSWORD"),
        ("schema.registry.url=registry.test:8081", "https://HOST:PORT"),
        ("schema.registry.url=http://id:80/s3cret@registry.test", "percent-encoded"),
        ("schema.registry.url=http://registry.test:99999", "https://HOST:PORT"),
        ("schema.registry.url=", "no URL"),
        ("schema.registry.proxy.host=proxy.test", "not supported"),
        (
            "schema.registry.ssl.key.location=s3cret.pem",
            "`schema.registry.`: `ssl.certificate.location` is missing",
        ),
    ] {
        let error = assert_fails(
            from_properties(text).and_then(RegistryBuilder::build),
            ErrorKind::Config,
            phrase,
        );
        assert!(!error.to_string().contains("s3cret"), "{error}");
    }
}

#[deadline::test]
async fn a_token_is_kept_until_it_is_refused() {
    let (valid, issued) = (Arc::new(AtomicU32::new(0)), Arc::new(AtomicU32::new(0)));
    let accepted = Arc::clone(&valid);
    let server = Scripted::new(move |request| {
        let is_valid =
            request.text.contains(&format!("Bearer {}", accepted.load(Ordering::Relaxed)));
        Reply::Text(if is_valid { 200 } else { 401 }, "[]")
    });
    let issuer = Arc::clone(&issued);
    let token = move || {
        std::future::ready(Ok::<_, Infallible>(issuer.fetch_add(1, Ordering::Relaxed).to_string()))
    };
    let registry = server.behind(Registry::builder(URL)).bearer_auth(token).build().unwrap();
    for generation in [0, 0, 1, 1] {
        valid.store(generation, Ordering::Relaxed);
        registry.subjects().await.unwrap();
        assert_eq!(issued.load(Ordering::Relaxed), generation + 1);
    }
}

#[deadline::test(start_paused = true)]
async fn certificates_are_checked_both_ways() {
    let [own, users] = ["registry.test", "user"]
        .map(|name| rcgen::generate_simple_self_signed([name.into()]).unwrap());
    let mut roots = RootCertStore::empty();
    roots.add(users.cert.der().clone()).unwrap();
    #[allow(deprecated, reason = "the client is built with this provider")]
    let provider = Arc::new(crypto::ring::default_provider());
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(&provider))
        .build()
        .unwrap();
    let key = PrivateKeyDer::try_from(own.signing_key.serialize_der()).unwrap();
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap();
    let config = config
        .with_client_cert_verifier(verifier)
        .with_single_cert(vec![own.cert.der().clone()], key);
    let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));

    let subjects = async |pairs: &[(&str, String)]| {
        let pairs = pairs.iter().map(|(key, pem)| (format!("schema.registry.ssl.{key}"), pem));
        let properties =
            Properties::new().set("schema.registry.url", "https://registry.test").pairs(pairs);
        let acceptor = acceptor.clone();
        let builder = Registry::from_properties(&properties.load().unwrap()).unwrap().dialer(
            move |host, _| {
                let (client, stream) = tokio::io::duplex(64 << 10);
                let accepted = acceptor.accept(stream);
                tokio::spawn(async { needing(&[]).serve(host, accepted.await?).await });
                std::future::ready(Ok(client))
            },
        );
        builder.timeout(Duration::from_secs(1)).build().unwrap().subjects().await
    };
    let trust = ("ca.pem", own.cert.pem());
    let login = [
        trust.clone(),
        ("certificate.pem", users.cert.pem()),
        ("key.pem", users.signing_key.serialize_pem()),
    ];
    assert!(subjects(&login).await.unwrap().is_empty());
    assert!(subjects(&[trust]).await.unwrap_err().is_passing());
    assert_fails(
        subjects(&[("ca.pem", users.cert.pem())]).await,
        ErrorKind::Denied,
        "certificate of registry.test",
    );
}
