//! Whether to believe a server. rustls checks every chain, name and signature.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::certificate::Certificate;
use super::legacy::Restated;
use super::reasons::{self, Chain, refusal};

#[derive(Debug)]
pub(super) struct Verifier {
    pub(super) roots: RootCertStore,
    /// The certificates behind `roots`, and those that may only be a server's own.
    pub(super) trusted: Vec<CertificateDer<'static>>,
    pub(super) algorithms: WebPkiSupportedAlgorithms,
    pub(super) checks_names: bool,
    pub(super) allows_legacy: bool,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let verify = |leaf: &CertificateDer<'_>,
                      algorithms: &[&dyn SignatureVerificationAlgorithm]| {
            let leaf = ParsedCertificate::try_from(leaf)?;
            verify_server_cert_signed_by_trust_anchor(
                &leaf,
                &self.roots,
                intermediates,
                now,
                algorithms,
            )?;
            self.verify_name(&leaf, name)
        };
        let Err(strict_error) = verify(leaf, self.algorithms.all) else {
            return Ok(ServerCertVerified::assertion());
        };
        let (Ok(fields), Ok(restated)) = (Certificate::parse(leaf), Restated::new(leaf)) else {
            return Err(strict_error);
        };
        let chain = Chain { leaf: &fields, intermediates, trusted: &self.trusted };
        let explain = |error| chain.explain(error, now);

        if self.trusted.contains(leaf) {
            // It needs no issuer, and whoever chose to trust it has accepted its form.
            if let Some(problem) = fields.date_problem(now) {
                return Err(refusal(problem));
            }
            let parsed = ParsedCertificate::try_from(&restated.der).map_err(explain)?;
            self.verify_name(&parsed, name).map_err(explain)?;
        } else {
            // This runs without the setting too, so that the setting is suggested only where it would help.
            let adapted = Vec::from_iter(self.algorithms.all.iter().map(|it| restated.adapt(*it)));
            let adapted = Vec::from_iter(adapted.iter().map(|it| it as _));
            verify(&restated.der, &adapted).map_err(explain)?;
            if !self.allows_legacy {
                return Err(reasons::legacy_refusal(&fields, &strict_error));
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        with_key_of(leaf, |leaf| {
            crypto::verify_tls12_signature(message, leaf, signed, &self.algorithms)
        })
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        with_key_of(leaf, |leaf| {
            crypto::verify_tls13_signature(message, leaf, signed, &self.algorithms)
        })
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl Verifier {
    fn verify_name(
        &self,
        leaf: &ParsedCertificate<'_>,
        name: &ServerName<'_>,
    ) -> Result<(), Error> {
        if self.checks_names { verify_server_name(leaf, name) } else { Ok(()) }
    }
}

/// Gives `verify` the certificate in a form from which rustls can take its key.
fn with_key_of(
    leaf: &CertificateDer<'_>,
    verify: impl FnOnce(&CertificateDer<'_>) -> Result<HandshakeSignatureValid, Error>,
) -> Result<HandshakeSignatureValid, Error> {
    let outcome = if ParsedCertificate::try_from(leaf).is_ok() {
        verify(leaf)
    } else {
        verify(&Restated::new(leaf).map_err(|_| CertificateError::BadEncoding)?.der)
    };
    outcome.map_err(|error| reasons::explain_handshake_signature(leaf, error))
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

    use super::*;
    use crate::config::security::Tls;
    use crate::net::tls::provider;

    /// Restating drops or rewrites some bytes, and the signature must still cover them.
    #[test]
    fn a_legacy_certificate_with_any_byte_altered_is_refused() {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let ca =
            CertifiedIssuer::self_signed(params.clone(), KeyPair::generate().unwrap()).unwrap();
        params.distinguished_name.push(DnType::CommonName, "kafka.test");
        let leaf = params.signed_by(&KeyPair::generate().unwrap(), &ca).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(ca.der().clone()).unwrap();
        let verifier = Verifier {
            roots,
            trusted: vec![ca.der().clone()],
            algorithms: provider::choose(&Tls::new()).unwrap().signature_verification_algorithms,
            checks_names: true,
            allows_legacy: true,
        };
        let name = "kafka.test".try_into().unwrap();
        let verify =
            |der: &[u8]| verifier.verify_server_cert(&der.into(), &[], &name, &[], UnixTime::now());

        verify(leaf.der()).unwrap();
        for at in 0..leaf.der().len() {
            for bits in [0x01, 0x20, 0x80] {
                let mut altered = leaf.der().to_vec();
                altered[at] ^= bits;
                assert!(verify(&altered).is_err(), "byte {at} with {bits:#x} flipped");
            }
        }
    }
}
