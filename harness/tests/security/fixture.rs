//! The broker, and what the tests share.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use harness::{Builder, Kafka, PrivateKafka, Result};
use tidegate::security::{Tls, Token};
use tidegate::{Client, Config, Error, ErrorKind};
use tokio::sync::OnceCell;

use super::pki::{self, Authority, Identity, LOOPBACK, subject};
use super::workshop::Workshop;

/// Every user's. It holds what SCRAM, JAAS and properties each treat specially.
pub(crate) const PASSWORD: &str = "9 lives: p=ß#";

/// A name that SCRAM must escape.
pub(crate) const SCRAM_USER: &str = "a=b,c";

/// How long a session lasts on the `BRIEF` listener.
pub(crate) const SESSION: Duration = Duration::from_secs(3);

const MODULES: &str = "org.apache.kafka.common.security";

pub(crate) struct Fixture {
    pub(crate) kafka: PrivateKafka,
    pub(crate) authority: Authority,
}

impl Fixture {
    /// The first test to ask starts the broker.
    pub(crate) async fn shared() -> Result<&'static Self> {
        static SHARED: OnceCell<Fixture> = OnceCell::const_new();
        SHARED.get_or_try_init(Self::start).await
    }

    async fn start() -> Result<Self> {
        let authority = Authority::new("trusted");
        let broker = Kafka::builder()
            .one_process()
            .property("num.network.threads", 1)
            .property(
                "authorizer.class.name",
                "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            )
            .property("allow.everyone.if.no.acl.found", true)
            .property("super.users", "User:ANONYMOUS;User:CN=owner");
        let workshop = Workshop::open().await?;
        let broker = workshop.add_listeners(broker)?;
        let kafka =
            with_logins(with_tls(broker, &authority), &authority).start_out_of_turn().await?;
        workshop.move_to(kafka.directory().join("workshop"))?;
        tokio::try_join!(add_scram_user(&kafka), add_acls(&kafka))?;
        Ok(Self { kafka, authority })
    }

    /// With no security set up.
    pub(crate) fn config(&self, listener: &str) -> Config {
        Config::new(self.kafka.listener(listener).unwrap()).connect_timeout(Duration::from_secs(60))
    }

    pub(crate) fn tls(&self) -> Tls {
        Tls::new().trust_pem(self.authority.root())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.kafka.directory().join(name)
    }

    pub(crate) fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }
}

fn with_tls(mut broker: Builder, authority: &Authority) -> Builder {
    let good = subject("broker", &LOOPBACK);
    let mut expired = good.clone();
    expired.not_after = rcgen::date_time_ymd(2020, 1, 1);
    for (name, identity) in [
        ("TLS", authority.issue(&good)),
        ("OLD", authority.issue(&good)),
        ("MUTUAL", authority.issue(&good)),
        ("EXPIRED", authority.issue(&expired)),
        ("MISNAMED", authority.issue(&subject("127.0.0.1", &["elsewhere.test"]))),
        ("CA", authority.issue(&pki::authority("broker"))),
    ] {
        broker = with_identity(broker.listener(name, "SSL"), name, &identity);
    }
    broker
        .property("listener.name.old.ssl.enabled.protocols", "TLSv1.2")
        .property("listener.name.mutual.ssl.client.auth", "required")
        .property("listener.name.mutual.ssl.truststore.type", "PEM")
        .property("listener.name.mutual.ssl.truststore.certificates", authority.root())
}

fn with_identity(broker: Builder, listener: &str, identity: &Identity) -> Builder {
    let prefix = format!("listener.name.{}.ssl.keystore", listener.to_lowercase());
    broker
        .property(&format!("{prefix}.type"), "PEM")
        .property(&format!("{prefix}.certificate.chain"), &identity.chain)
        .property(&format!("{prefix}.key"), &identity.key)
}

fn with_logins(broker: Builder, authority: &Authority) -> Builder {
    let plain = format!("plain.PlainLoginModule required user_alice=\"{PASSWORD}\"");
    let bearer =
        "oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=\"broker\"";
    let scram = "scram.ScramLoginModule required";
    let mut broker = broker.listener("LOGIN", "SASL_PLAINTEXT").listener("BRIEF", "SASL_SSL");
    for (mechanism, module) in [
        ("plain", &*plain),
        ("scram-sha-256", scram),
        ("scram-sha-512", scram),
        ("oauthbearer", bearer),
    ] {
        for listener in ["login", "brief"] {
            let name = format!("listener.name.{listener}.{mechanism}.sasl.jaas.config");
            broker = broker.property(&name, format!("{MODULES}.{module};"));
        }
    }
    with_identity(broker, "BRIEF", &authority.issue(&subject("broker", &LOOPBACK)))
        .property(
            "listener.name.login.sasl.enabled.mechanisms",
            "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        )
        .property("listener.name.brief.sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-512,OAUTHBEARER")
        .property("listener.name.brief.connections.max.reauth.ms", SESSION.as_millis())
}

async fn add_scram_user(kafka: &Kafka) -> Result<()> {
    // The tool's own syntax cannot carry the usual password, and it alters one mechanism at a time.
    for mechanism in ["SCRAM-SHA-256", "SCRAM-SHA-512"] {
        let credential = format!("{mechanism}=[password={mechanism}]");
        let arguments = [
            "--alter",
            "--entity-type",
            "users",
            "--entity-name",
            SCRAM_USER,
            "--add-config",
            &credential,
        ];
        kafka.tool("org.apache.kafka.tools.ConfigCommand", &arguments).await?;
    }
    Ok(())
}

/// Anyone may see topics and groups whose names begin with `guarded`, and only super users may use them.
async fn add_acls(kafka: &Kafka) -> Result<()> {
    let arguments = "--add --allow-principal User:* --operation Describe --resource-pattern-type prefixed \
                     --topic guarded --group guarded";
    let arguments: Vec<_> = arguments.split(' ').collect();
    kafka.tool("org.apache.kafka.tools.AclCommand", &arguments).await.map(drop)
}

/// An unsigned token, which is what a broker takes unless it is given a validator.
pub(crate) fn jwt(subject: &str, expires: SystemTime) -> String {
    let expires = expires.duration_since(UNIX_EPOCH).unwrap().as_secs_f64();
    let parts = [r#"{"alg":"none"}"#, &format!(r#"{{"sub":"{subject}","exp":{expires:.3}}}"#), ""];
    parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part)).join(".")
}

pub(crate) fn token(subject: &str, life: Duration) -> Token {
    let expires = SystemTime::now() + life;
    Token::new(jwt(subject, expires), expires)
}

pub(crate) async fn connects(config: Config) -> Result<()> {
    Ok(Client::connect(config).await?.close().await?)
}

/// Asserts that connecting fails without waiting for its timeout.
pub(crate) async fn is_refused(config: Config, kind: ErrorKind, words: &str) {
    let error = Client::connect(config.connect_timeout(Duration::MAX)).await.expect_err(words);
    assert_names(&error, kind, words);
}

/// Asserts that connecting goes on until its timeout, and then tells the last cause.
pub(crate) async fn is_given_up(config: Config, kind: ErrorKind, words: &str) {
    let (started, limit) = (std::time::Instant::now(), Duration::from_secs(15));
    let error = Client::connect(config.connect_timeout(limit)).await.expect_err(words);
    assert_names(&error, kind, words);
    assert!(started.elapsed() >= limit, "gave up early: {error}");
}

pub(crate) fn assert_names(error: &Error, kind: ErrorKind, words: &str) {
    let text = format!("{error:?}");
    assert!(
        error.kind() == kind && text.contains(words),
        "expected {kind:?} and `{words}` in: {text}"
    );
    assert!(!text.contains("hunter2") && !text.contains(PASSWORD), "a secret is shown in: {text}");
}
