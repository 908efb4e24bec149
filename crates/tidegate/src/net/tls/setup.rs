//! From settings and files to rustls's configuration.

use std::sync::Arc;

use rustls::client::Resumption;
use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, RootCertStore};

use super::certificate::Certificate;
use super::contents::{Purpose, StoreContents};
use super::files::FileContents;
use super::identity::Identities;
use super::provider;
use super::verifier::Verifier;
use crate::config::security::Tls;
use crate::error::{Error, Result};

pub(super) fn client_config(
    tls: &Tls,
    files: &FileContents,
) -> Result<(Arc<ClientConfig>, Arc<Identities>)> {
    let provider = provider::choose(tls)?;
    let (roots, trusted) = roots(tls, files)?;
    let verifier = Verifier {
        roots,
        trusted,
        algorithms: provider.signature_verification_algorithms,
        checks_names: !tls.any_name,
        allows_legacy: tls.legacy_certificates,
    };
    let identities = Arc::new(Identities::load(tls, files, &provider)?);
    let versions =
        if tls.only_tls13 { &[&rustls::version::TLS13][..] } else { rustls::ALL_VERSIONS };
    let mut config = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(versions)
        .map_err(|cause| Error::config("cannot set TLS up").caused_by(cause))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_client_cert_resolver(Arc::clone(&identities) as _);
    // Sessions are kept by name without the port, so brokers that share a host would be offered each other's.
    config.resumption = Resumption::disabled();
    Ok((Arc::new(config), identities))
}

fn roots(tls: &Tls, files: &FileContents) -> Result<(RootCertStore, Vec<CertificateDer<'static>>)> {
    let (mut roots, mut trusted) = (RootCertStore::empty(), Vec::new());
    for (material, bytes) in tls.roots.iter().zip(&files.roots) {
        let certificates = StoreContents::parse(material, bytes, Purpose::Roots)?.certificates;
        if add_trusted(&mut roots, &certificates) == 0 {
            return Err(Error::config(format!(
                "{} holds no certificate to trust",
                material.source
            )));
        }
        trusted.extend(certificates);
    }
    if tls.roots.is_empty() || tls.also_system_roots {
        let system = rustls_native_certs::load_native_certs();
        if add_trusted(&mut roots, &system.certs) == 0 && tls.roots.is_empty() {
            let error = Error::config(
                "the system has no trusted roots; install some, or name a CA certificate",
            );
            return Err(system.errors.into_iter().fold(error, Error::caused_by));
        }
        trusted.extend(system.certs);
    }
    Ok((roots, trusted))
}

/// Gives the number that are of use. rustls lets any root issue certificates, so one marked `CA:FALSE` is not made a
/// root: it is trusted only as a server's own.
fn add_trusted(roots: &mut RootCertStore, certificates: &[CertificateDer<'static>]) -> usize {
    let (leaves, issuers): (Vec<_>, Vec<_>) = certificates
        .iter()
        .cloned()
        .partition(|der| Certificate::parse(der).is_ok_and(|fields| fields.is_marked_not_ca()));
    leaves.len() + roots.add_parsable_certificates(issuers).0
}
