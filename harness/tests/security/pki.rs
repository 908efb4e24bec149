//! Certificates, made afresh for each run.

use std::sync::Arc;

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

pub(crate) const LOOPBACK: [&str; 3] = ["127.0.0.1", "localhost", "::1"];

/// A root, and the intermediate that issues certificates for it.
pub(crate) struct Authority {
    root: CertifiedIssuer<'static, KeyPair>,
    intermediate: CertifiedIssuer<'static, KeyPair>,
}

/// PEM text.
pub(crate) struct Identity {
    pub(crate) chain: String,
    pub(crate) key: String,
}

impl Authority {
    pub(crate) fn new(name: &str) -> Self {
        let root = CertifiedIssuer::self_signed(authority(name), key()).unwrap();
        let intermediate =
            CertifiedIssuer::signed_by(authority(&format!("{name} issuing")), key(), &root)
                .unwrap();
        Self { root, intermediate }
    }

    pub(crate) fn root(&self) -> String {
        self.root.pem()
    }

    pub(crate) fn issue(&self, subject: &CertificateParams) -> Identity {
        self.certify(subject, &key())
    }

    pub(crate) fn certify(&self, subject: &CertificateParams, key: &KeyPair) -> Identity {
        let certificate = subject.signed_by(key, &self.intermediate).unwrap();
        Identity { chain: certificate.pem() + &self.intermediate.pem(), key: key.serialize_pem() }
    }
}

impl Identity {
    pub(crate) fn acceptor(&self) -> Result<TlsAcceptor> {
        let chain =
            CertificateDer::pem_slice_iter(self.chain.as_bytes()).collect::<Result<_, _>>()?;
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes())?;
        #[allow(deprecated, reason = "the client has only this provider")]
        let provider = Arc::new(crypto::ring::default_provider());
        let server =
            ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        Ok(Arc::new(server.with_no_client_auth().with_single_cert(chain, key)?).into())
    }
}

pub(crate) fn subject(common_name: &str, hosts: &[&str]) -> CertificateParams {
    let mut subject =
        CertificateParams::new(hosts.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap();
    subject.distinguished_name.push(DnType::CommonName, common_name);
    subject
}

pub(crate) fn authority(name: &str) -> CertificateParams {
    let mut authority = subject(name, &LOOPBACK);
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority
}

fn key() -> KeyPair {
    KeyPair::generate().unwrap()
}
