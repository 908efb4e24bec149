//! From settings and files to rustls's configuration.

use std::sync::Arc;

use rustls::client::Resumption;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, InconsistentKeys, RootCertStore};

use super::contents::{Purpose, StoreContents};
use super::files::FileContents;
use super::verifier::NoHostnameVerifier;
use crate::config::security::Tls;
use crate::error::{Error, Result};

pub(super) fn client_config(tls: &Tls, files: &FileContents) -> Result<ClientConfig> {
    // Named here, because the process's default provider is the application's to choose.
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, and builds with just a C compiler"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let versions =
        if tls.only_tls13 { &[&rustls::version::TLS13][..] } else { rustls::ALL_VERSIONS };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(versions)
        .map_err(|cause| Error::config("cannot set TLS up").caused_by(cause))?;

    let roots = roots(tls, files)?;
    let builder = if tls.any_name {
        builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(NoHostnameVerifier { roots, algorithms }))
    } else {
        builder.with_root_certificates(roots)
    };
    let mut config = match identity(tls, files)? {
        Some((chain, key)) => builder
            .with_client_auth_cert(chain, key)
            .map_err(|cause| rejected_identity_error(tls, cause))?,
        None => builder.with_no_client_auth(),
    };
    // Sessions are kept by name without the port, so brokers that share a host would be offered each other's.
    config.resumption = Resumption::disabled();
    Ok(config)
}

fn roots(tls: &Tls, files: &FileContents) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for (material, bytes) in tls.roots.iter().zip(&files.roots) {
        let certificates = StoreContents::parse(material, bytes, Purpose::Roots)?.certificates;
        if roots.add_parsable_certificates(certificates).0 == 0 {
            return Err(Error::config(format!(
                "{} holds no certificate to trust",
                material.source
            )));
        }
    }
    if tls.roots.is_empty() || tls.also_system_roots {
        let system = rustls_native_certs::load_native_certs();
        roots.add_parsable_certificates(system.certs);
        if roots.is_empty() {
            let error = Error::config(
                "the system has no trusted roots; install some, or name a CA certificate",
            );
            return Err(system.errors.into_iter().fold(error, Error::caused_by));
        }
    }
    Ok(roots)
}

type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

/// The chain comes from the first material and the key from the last, which may be the same.
fn identity(tls: &Tls, files: &FileContents) -> Result<Option<Identity>> {
    let purpose = Purpose::Identity {
        key_password: tls.key_password.as_ref().map(|password| password.expose().as_str()),
    };
    let parsed = tls
        .identity
        .iter()
        .zip(&files.identity)
        .map(|(material, bytes)| StoreContents::parse(material, bytes, purpose));
    let mut stores = parsed.collect::<Result<Vec<_>>>()?;
    let Some(keys) = stores.last_mut().map(|last| std::mem::take(&mut last.keys)) else {
        return Ok(None);
    };
    let chain = stores.swap_remove(0).certificates;

    let problem = match <[_; 1]>::try_from(keys) {
        Ok([key]) if !chain.is_empty() => return Ok(Some((chain, key))),
        Ok(_) => "there is no certificate".to_owned(),
        Err(keys) => format!("there are {} private keys, and there must be one", keys.len()),
    };
    Err(identity_error(tls, &problem))
}

fn rejected_identity_error(tls: &Tls, cause: rustls::Error) -> Error {
    let problem = match cause {
        rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch) => {
            "the private key does not belong to the first certificate"
        }
        rustls::Error::InvalidCertificate(_) => "the certificate must be X.509 version 3",
        _ => "the key must be RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519",
    };
    identity_error(tls, problem).caused_by(cause)
}

fn identity_error(tls: &Tls, problem: &str) -> Error {
    let mut sources: Vec<_> =
        tls.identity.iter().map(|material| material.source.to_string()).collect();
    sources.dedup();
    Error::config(format!(
        "cannot use the client certificate in {}: {problem}",
        sources.join(" and ")
    ))
}
