//! Keys and stores as OpenSSL and keytool write them.

use std::fs;

use anyhow::ensure;
use harness::Result;
use tidegate::ErrorKind;
use tidegate::security::Tls;
use tokio::process::Command;
use tokio::sync::OnceCell;

use super::fixture::{Fixture, connects, is_refused};
use super::pki::subject;

const COMMANDS: &str = "\
openssl ec -in user.key -out sec1.key
openssl ec -in user.key -aes256 -passout pass:for-key -out legacy.key
openssl pkcs8 -topk8 -in user.key -v2 aes-256-cbc -passout pass:for-key -out aes.key
openssl pkcs8 -topk8 -in user.key -v2 des3 -passout pass:for-key -out des.key
openssl rsa -in rsa.key -traditional -out pkcs1.key
openssl pkcs12 -export -in rsa.pem -inkey rsa.key -passout pass:for-store -out old.p12 \
 -certpbe PBE-SHA1-3DES -keypbe PBE-SHA1-3DES -macalg sha1
openssl x509 -in ca.pem -outform der -out ca.der
openssl pkcs12 -export -nokeys -in ca.pem -passout pass:for-store -out openssl-trust.p12
openssl pkcs12 -export -in user.pem -inkey user.key -name user -passout pass:for-store -out openssl.p12
keytool -importkeystore -srckeystore openssl.p12 -srcstorepass for-store -destkeystore java.p12 -deststorepass for-store
keytool -importkeystore -srckeystore openssl.p12 -srcstorepass for-store -srcalias user -deststoretype jks \
 -destkeystore java.jks -deststorepass for-store -destkeypass for-key
keytool -importcert -noprompt -file ca.pem -storetype jks -keystore trust.jks -storepass for-store
keytool -importcert -noprompt -file ca.pem -storetype pkcs12 -keystore trust.p12 -storepass for-store";

#[deadline::test]
#[ignore = "needs Java"]
async fn every_format_of_key_and_store_is_read() -> Result<()> {
    let fixture = Fixture::shared().await?;
    write_files(fixture).await?;
    let trusting = |store, password| Tls::new().trust_store(fixture.path(store), password);
    for tls in [
        Tls::new().trust_file(fixture.path("ca.der")),
        trusting("trust.jks", "for-store"),
        trusting("trust.jks", ""),
        trusting("trust.p12", "for-store"),
        trusting("openssl-trust.p12", "for-store"),
    ] {
        connects(fixture.config("TLS").tls(tls)).await?;
    }
    for tls in [
        with_key(fixture, "sec1.key"),
        with_key(fixture, "aes.key").key_password("for-key"),
        with_key(fixture, "des.key").key_password("for-key"),
        fixture.tls().identity_files(fixture.path("both.pem"), fixture.path("both.pem")),
        fixture.tls().identity_files(fixture.path("rsa.pem"), fixture.path("pkcs1.key")),
        with_store(fixture, "old.p12", "for-store"),
        with_store(fixture, "openssl.p12", "for-store"),
        with_store(fixture, "java.p12", "for-store"),
        with_store(fixture, "java.jks", "for-store").key_password("for-key"),
    ] {
        connects(fixture.config("MUTUAL").tls(tls)).await?;
    }
    Ok(())
}

#[deadline::test]
#[ignore = "needs Java"]
async fn a_wrong_password_or_a_damaged_store_is_named() -> Result<()> {
    let fixture = Fixture::shared().await?;
    write_files(fixture).await?;
    let is_unusable = async |tls, words| {
        is_refused(fixture.config("MUTUAL").tls(tls), ErrorKind::Config, words).await
    };
    for (tls, words) in [
        (with_key(fixture, "aes.key"), "aes.key`: its key is encrypted"),
        (
            with_key(fixture, "aes.key").key_password("hunter2"),
            "aes.key`: the key password is wrong",
        ),
        (with_key(fixture, "legacy.key").key_password("for-key"), "openssl pkcs8 -topk8"),
        (with_key(fixture, "absent.key"), "absent.key`: No such file"),
        (with_store(fixture, "java.p12", "hunter2"), "java.p12`: the store's password is wrong"),
        (with_store(fixture, "java.jks", "hunter2"), "java.jks`: the store's password is wrong"),
        (with_store(fixture, "java.jks", "for-store"), "java.jks`: the key password is wrong"),
        (with_store(fixture, "trust.jks", "for-store"), "0 private keys"),
        (Tls::new().trust_file(fixture.path("user.key")), "user.key` holds no certificate"),
    ] {
        is_unusable(tls, words).await;
    }

    // With no store password there is no checksum to keep these from the parser.
    let whole = fs::read(fixture.path("java.jks"))?;
    let endless = [&whole[..8], &[0xff; 4], &whole[12..]].concat();
    for damaged in (4..whole.len()).step_by(37).map(|length| &whole[..length]).chain([&*endless]) {
        fixture.file("damaged.jks", damaged);
        is_unusable(with_store(fixture, "damaged.jks", ""), "the JKS store is damaged").await;
    }
    Ok(())
}

fn with_key(fixture: &Fixture, key: &str) -> Tls {
    fixture.tls().identity_files(fixture.path("user.pem"), fixture.path(key))
}

fn with_store(fixture: &Fixture, store: &str, password: &str) -> Tls {
    fixture.tls().identity_store(fixture.path(store), password)
}

pub(crate) async fn write_files(fixture: &Fixture) -> Result<()> {
    static WRITTEN: OnceCell<()> = OnceCell::const_new();
    let write = async || {
        let user = fixture.authority.issue(&subject("user", &[]));
        fixture.file("ca.pem", fixture.authority.root());
        fixture.file("both.pem", user.key.clone() + &user.chain);
        fixture.file("user.pem", user.chain);
        fixture.file("user.key", user.key);
        run(fixture, "openssl genpkey -algorithm rsa -out rsa.key").await?;
        let rsa = rcgen::KeyPair::from_pem(&fs::read_to_string(fixture.path("rsa.key"))?)?;
        fixture.file("rsa.pem", fixture.authority.certify(&subject("user", &[]), &rsa).chain);
        for line in COMMANDS.lines() {
            run(fixture, line).await?;
        }
        Ok(())
    };
    WRITTEN.get_or_try_init(write).await.copied()
}

async fn run(fixture: &Fixture, line: &str) -> Result<()> {
    let words: Vec<_> = line.split_whitespace().collect();
    let output =
        Command::new(words[0]).args(&words[1..]).current_dir(fixture.path("")).output().await?;
    ensure!(output.status.success(), "`{line}` failed: {output:?}");
    Ok(())
}
