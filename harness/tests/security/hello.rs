//! What happens before a broker has said anything, which needs no broker.

use std::{env, fs, io};

use harness::Result;
use tidegate::security::Tls;
use tidegate::{Client, Config, ErrorKind};
use tokio::io::DuplexStream;
use tokio::process::Command;
use tokio::sync::mpsc;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};

use super::fixture::assert_names;
use super::pki::{Authority, Identity, subject};

const KEY_VARIABLE: &str = "TIDEGATE_TEST_KEY";
const CHAIN_VARIABLE: &str = "TIDEGATE_TEST_CHAIN";

/// The environment says where the system's roots are, so the test runs itself again in a process of its own.
#[deadline::test]
async fn the_systems_roots_are_trusted_by_default_and_the_host_is_sent_as_sni() -> Result<()> {
    let (Ok(chain), Ok(key)) = (env::var(CHAIN_VARIABLE), env::var(KEY_VARIABLE)) else {
        let (authority, roots) = (Authority::new("system"), tempfile::NamedTempFile::new()?);
        let identity = authority.issue(&subject("broker", &["kafka.test"]));
        fs::write(&roots, authority.root())?;
        let mut again = Command::new(env::current_exe()?);
        again.arg("the_systems_roots").env("SSL_CERT_FILE", roots.path());
        let output = again
            .env(CHAIN_VARIABLE, identity.chain)
            .env(KEY_VARIABLE, identity.key)
            .output()
            .await?;
        assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
        return Ok(());
    };
    let (config, mut streams) = in_memory("kafka.test.");
    let acceptor = Identity { chain, key }.acceptor()?;
    tokio::select! {
        outcome = Client::connect(config.tls(Tls::new())) => panic!("{outcome:?}"),
        accepted = async { acceptor.accept(streams.recv().await.unwrap()).await } => {
            assert_eq!(accepted?.get_ref().1.server_name(), Some("kafka.test"));
        }
    }
    Ok(())
}

/// Nothing else in this program installs a provider, or uses the one that is installed.
#[deadline::test]
async fn an_installed_provider_is_used_only_when_asked_for() -> Result<()> {
    let authority = Authority::new("any");
    let acceptor = authority.issue(&subject("broker", &["kafka.test"])).acceptor()?;
    let tls = Tls::new().trust_pem(authority.root());
    let suite_of = async |tls: Tls| {
        let (config, mut streams) = in_memory("kafka.test");
        tokio::select! {
            outcome = Client::connect(config.tls(tls)) => Err(outcome.unwrap_err()),
            accepted = async { acceptor.accept(streams.recv().await.unwrap()).await } => {
                Ok(accepted.unwrap().get_ref().1.negotiated_cipher_suite().unwrap())
            }
        }
    };
    let error = suite_of(tls.clone().use_installed_provider()).await.unwrap_err();
    assert_names(&error, ErrorKind::Config, "no provider of rustls 0.23 is installed");

    let rare = ring::cipher_suite::TLS13_CHACHA20_POLY1305_SHA256;
    #[allow(deprecated, reason = "any provider will do")]
    let provider = CryptoProvider { cipher_suites: vec![rare], ..ring::default_provider() };
    provider.install_default().unwrap();
    assert_eq!(suite_of(tls.clone().use_installed_provider()).await?, rare);
    assert_ne!(suite_of(tls).await?, rare);
    Ok(())
}

#[deadline::test(start_paused = true)]
async fn each_step_that_can_fail_has_its_own_kind_or_is_named() {
    let tls = Tls::new().trust_pem(Authority::new("any").root());
    let (silent, _streams) = in_memory("kafka.test");
    let refusing = silent
        .clone()
        .dialer(|_, _| async { Err::<DuplexStream, _>(io::ErrorKind::ConnectionRefused.into()) });
    // Too long for the resolver to ask anyone about.
    let nameless = Config::new("a".repeat(2000));
    for (config, kind, words) in [
        (nameless, ErrorKind::Dns, "cannot resolve"),
        (refusing.clone(), ErrorKind::Network, "refused"),
        (refusing.tls(Tls::new().trust_pem("")), ErrorKind::Config, "not PEM"),
        (silent.tls(tls), ErrorKind::Timeout, "the TLS handshake"),
    ] {
        assert_names(&Client::connect(config).await.unwrap_err(), kind, words);
    }
}

/// Also gives the far end of each connection.
fn in_memory(host: &str) -> (Config, mpsc::UnboundedReceiver<DuplexStream>) {
    let (dialled, streams) = mpsc::unbounded_channel();
    let config = Config::new(host).dialer(move |_, _| {
        let (near, far) = tokio::io::duplex(16 << 10);
        std::future::ready(
            dialled.send(far).map(|()| near).map_err(|_| io::ErrorKind::ConnectionRefused.into()),
        )
    });
    (config, streams)
}
