//! Certificates made by hand: which connect, and what is said of the others.

use std::path::PathBuf;

use harness::Result;
use tidegate::properties::Properties;
use tidegate::security::Tls;
use tidegate::{Config, ErrorKind};

use super::fixture::{Fixture, connects, is_refused};
use super::workshop::STORE_PASSWORD;

const OPT_IN: &str = "or set ssl.allow.legacy.certificates=true";

struct Home(&'static Fixture);

impl Home {
    async fn shared() -> Result<Self> {
        Ok(Self(Fixture::shared().await?))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path("workshop").join(name)
    }

    /// Takes the broker for `localhost`.
    fn trusting(&self, file: &str) -> Tls {
        Tls::new().trust_store(self.path(file), STORE_PASSWORD).server_name("localhost")
    }

    fn showing(&self, chain: &str, key: &str) -> Tls {
        self.trusting("ca.pem").identity_files(self.path(chain), self.path(key))
    }

    fn showing_store(&self, store: &str) -> Tls {
        self.trusting("ca.pem").identity_store(self.path(store), STORE_PASSWORD)
    }

    fn config(&self, listener: &str, tls: Tls) -> Config {
        self.0.config(listener).tls(tls)
    }

    async fn connects(&self, listener: &str, tls: Tls) {
        let shown = format!("{tls:?}");
        if let Err(error) = connects(self.config(listener, tls)).await {
            panic!("{listener} with {shown}: {error}");
        }
    }

    async fn is_refused(&self, listener: &str, tls: Tls, words: &str) {
        is_refused(self.config(listener, tls), ErrorKind::Tls, words).await;
    }
}

#[deadline::test]
#[ignore = "needs Java"]
async fn a_client_certificate_of_any_version_curve_and_encoding_is_shown() -> Result<()> {
    let home = Home::shared().await?;
    for listener in ["HOME", "HOMEOLD"] {
        for tls in [
            home.showing("v1.pem", "ec.key"),
            home.showing_store("tutorial.jks"),
            home.showing("ed.pem", "ed.key"),
            home.showing("p521.pem", "p521.key"),
            home.showing("p521.pem", "sec1.der"),
            home.showing("good.der", "pkcs1.der"),
            home.showing("good.der", "pkcs8.der"),
            home.showing("good.der", "encrypted.der").key_password("for-key"),
        ] {
            home.connects(listener, tls).await;
        }
    }
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn of_two_keys_in_a_store_the_one_that_the_broker_asks_for_is_shown() -> Result<()> {
    let home = Home::shared().await?;
    for listener in ["HOME", "HOMEOLD"] {
        home.connects(listener, home.showing_store("two.jks")).await;
        home.connects(listener, home.showing_store("two.p12")).await;
    }
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn brokers_and_authorities_may_be_on_p_521() -> Result<()> {
    let home = Home::shared().await?;
    home.connects("P521", home.trusting("ca521.pem")).await;
    home.connects("P521OLD", home.trusting("ca521.pem")).await;
    home.is_refused("P521", home.trusting("twin521.pem"), "with another key").await;
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn a_brokers_own_certificate_can_be_trusted_and_is_checked_for_name_and_dates() -> Result<()>
{
    let home = Home::shared().await?;
    for (listener, trusted) in [
        ("SELF", "self.pem"),
        ("LEAF", "leaf.pem"),
        ("OWN", "own.jks"),
        ("TUTORIAL", "tutorial.pem"),
        ("V1OLD", "v1.pem"),
        ("P521", "p521.pem"),
    ] {
        home.connects(listener, home.trusting(trusted)).await;
        let misnamed = home.trusting(trusted).server_name("elsewhere.test");
        home.is_refused(listener, misnamed.clone(), "is for another name: it names `localhost")
            .await;
        home.connects(listener, misnamed.verify_names(false)).await;
    }
    home.is_refused("STALE", home.trusting("stale.jks").verify_names(false), "has expired").await;
    home.is_refused("LEAFEXPIRED", home.trusting("leaf-expired.pem"), "has expired").await;
    home.is_refused("SELF", home.trusting("ca.pem"), "it is self-signed").await;
    home.is_refused("SELF", home.trusting("self-again.pem"), "is a CA certificate").await;
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn a_trusted_certificate_that_is_marked_as_no_ca_cannot_issue_others() -> Result<()> {
    let home = Home::shared().await?;
    for trusted in ["leaf.pem", "leaf-expired.pem"] {
        let tls = home.trusting(trusted).allow_legacy_certificates(true);
        home.is_refused("UNDERLEAF", tls, "marked CA:FALSE").await;
    }
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn openssls_trust_settings_are_honoured() -> Result<()> {
    let home = Home::shared().await?;
    let trusting =
        |file| home.trusting(file).identity_files(home.path("v1.pem"), home.path("ec.key"));
    home.connects("HOME", trusting("trusted.pem")).await;
    home.connects("HOME", trusting("for-servers.pem")).await;
    for file in ["for-mail.pem", "rejected.pem"] {
        let config = home.config("HOME", trusting(file));
        is_refused(config, ErrorKind::Config, "holds no certificate to trust").await;
    }
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn a_legacy_certificate_connects_only_when_allowed() -> Result<()> {
    let home = Home::shared().await?;
    for (listener, tls, form) in [
        ("TUTORIAL", home.trusting("ca.pem"), "is X.509 version 1"),
        ("TUTORIAL", home.trusting("ca.pem").verify_names(false), "is X.509 version 1"),
        ("V1OLD", home.trusting("ca.pem"), "is X.509 version 1"),
        ("COMMON", home.trusting("ca.pem").server_name("a.kafka.test"), "only as the common name"),
        ("CA", home.0.tls(), "is a CA certificate"),
    ] {
        home.is_refused(listener, tls.clone(), form).await;
        home.is_refused(listener, tls.clone(), OPT_IN).await;
        home.connects(listener, tls.allow_legacy_certificates(true)).await;
    }

    let address = home.0.kafka.listener("TUTORIAL")?.replace("127.0.0.1", "localhost");
    let properties = Properties::new()
        .text("security.protocol=SSL\nssl.allow.legacy.certificates=true")
        .set("socket.connection.setup.timeout.ms", "60000")
        .set("bootstrap.servers", address)
        .set("ssl.ca.location", home.path("ca.pem").to_string_lossy());
    connects(properties.load()?.config()).await
}

#[deadline::test]
#[ignore = "needs Java"]
async fn a_legacy_certificate_is_still_checked_for_its_chain_dates_and_name() -> Result<()> {
    let home = Home::shared().await?;
    for (listener, tls, words) in [
        ("TUTORIAL", home.trusting("ca521.pem"), "its issuer is `CN=home-ca`"),
        ("TUTORIAL", home.trusting("twin.pem"), "of the same name is trusted, with another key"),
        ("TUTORIAL", home.trusting("narrow.pem"), "for which its CA may not issue"),
        ("TUTORIAL", home.trusting("ca.pem").server_name("elsewhere.test"), "is for another name"),
        ("V1EXPIRED", home.trusting("ca.pem"), "has expired"),
        ("COMMON", home.trusting("ca.pem").server_name("a.b.kafka.test"), "is for another name"),
        // Its common name is the host, and counts for nothing beside an alternative name.
        ("MISNAMED", home.0.tls(), "it names `elsewhere.test`, and not `127.0.0.1`"),
    ] {
        for allow in [false, true] {
            home.is_refused(listener, tls.clone().allow_legacy_certificates(allow), words).await;
        }
    }
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn a_weak_or_misused_broker_certificate_is_refused_for_what_it_is() -> Result<()> {
    let home = Home::shared().await?;
    for (listener, trusted, words) in [
        ("WEAK", "ca.pem", "has an RSA key of 1024 bits"),
        ("UNDERWEAK", "weak-ca.pem", "depends on `CN=weak-ca`, which has an RSA key of 1024 bits"),
        ("SHA1", "ca.pem", "signed with sha1WithRSAEncryption"),
        ("IMPOSTOR", "ca.pem", "does not belong to the key that signed"),
        ("IMPOSTOROLD", "v1.pem", "does not belong to the key that signed"),
        ("CLIENT", "ca.pem", "lacks serverAuth"),
        ("DSA", "dsa.jks", "DSA is not supported"),
    ] {
        home.is_refused(listener, home.trusting(trusted).allow_legacy_certificates(true), words)
            .await;
    }
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn a_client_certificate_that_a_broker_refuses_is_diagnosed() -> Result<()> {
    let home = Home::shared().await?;
    for listener in ["HOME", "HOMEOLD"] {
        for (tls, words) in [
            (home.trusting("ca.pem"), "no client certificate is set"),
            (home.showing("v1-expired.pem", "ec.key"), "`CN=localhost,O=home` has expired"),
            (home.showing("server.pem", "ec.key"), "lacks clientAuth"),
            (
                home.showing("self.pem", "ec.key"),
                "is issued by `CN=localhost`, which the server must trust",
            ),
        ] {
            home.is_refused(listener, tls, words).await;
        }
    }
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn a_file_that_cannot_serve_is_named_with_the_cause() -> Result<()> {
    let home = Home::shared().await?;
    for (tls, words) in [
        (home.showing("weak.pem", "weak.key"), "it has an RSA key of 1024 bits"),
        (home.showing("k1.pem", "k1.key"), "it has a key of type"),
        (home.showing_store("dsa.jks"), "it has a key of type id-dsa"),
        (home.showing("v1.pem", "rsa.key"), "does not belong"),
        (home.showing("good.pem", "p521.key"), "does not belong"),
        (home.showing("good.der", "encrypted.der"), "no key password is given"),
        (home.trusting("ca.p7b"), "it is PKCS#7"),
        (home.trusting("ca.p7c"), "it is PKCS#7"),
    ] {
        is_refused(home.config("HOME", tls), ErrorKind::Config, words).await;
    }
    Ok(())
}
