//! TLS between a worker and its proxy. It ends there, because the proxy must read each request.

use std::sync::Arc;

use anyhow::Result;
use harness::Proxy;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::rustls::{ServerConfig, crypto};

pub(super) struct TlsServer {
    /// The authority's certificate, as PEM.
    pub(super) root: String,
    acceptor: TlsAcceptor,
}

impl TlsServer {
    pub(super) fn new() -> Result<Self> {
        let mut authority = CertificateParams::default();
        authority.distinguished_name.push(DnType::CommonName, "authority");
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
        let key = KeyPair::generate()?;
        let certificate =
            CertificateParams::new(["127.0.0.1".to_owned()])?.signed_by(&key, &authority)?;
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        #[allow(deprecated, reason = "the client has only this provider")]
        let provider = Arc::new(crypto::ring::default_provider());
        let server = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.der().clone()], key.into())?;
        Ok(Self { root: authority.pem(), acceptor: Arc::new(server).into() })
    }

    pub(super) fn serve_on(&self, proxy: &Proxy) {
        let acceptor = self.acceptor.clone();
        proxy.set_acceptor(move |socket| acceptor.accept(socket));
    }
}
