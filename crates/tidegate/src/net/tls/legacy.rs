//! Certificates that Java and OpenSSL take and rustls does not: those of version 1, those with their host only as
//! the common name, and those marked as a CA's.
//!
//! Such a certificate is restated as an ordinary one, so that rustls still builds and checks the path, with its dates,
//! usages and name constraints. Only the issuer's signature is checked against the original.
//!
//! A constraint binds only names of its own kind. A common name that is an IP address is restated as an address, so a
//! CA that is limited to certain DNS names can still issue it.

use std::net::IpAddr;

use der::asn1::{Any, OctetString};
use der::oid::db::rfc5280::{ID_CE_BASIC_CONSTRAINTS, ID_CE_SUBJECT_ALT_NAME};
use der::{Decode, Encode, Tag, TagNumber, Tagged};
use rustls::pki_types::{
    AlgorithmIdentifier, CertificateDer, DnsName, InvalidSignature, SignatureVerificationAlgorithm,
};
use x509_cert::ext::Extension;

use super::certificate::{Certificate, Envelope};

/// X.509 counts its versions from zero.
const VERSION_3: u8 = 2;

const DNS_NAME: Tag = Tag::ContextSpecific { constructed: false, number: TagNumber(2) };
const IP_ADDRESS: Tag = Tag::ContextSpecific { constructed: false, number: TagNumber(7) };

/// A certificate as version 3, not a CA's, and with its common name as an alternative name if that counts.
#[derive(Debug)]
pub(super) struct Restated {
    pub(super) der: CertificateDer<'static>,
    signed: Vec<u8>,
    originally_signed: Vec<u8>,
}

impl Restated {
    pub(super) fn new(der: &[u8]) -> der::Result<Self> {
        let mut envelope = Envelope::from_der(der)?;
        let originally_signed = envelope.signed.to_der()?;
        let mut certificate: Certificate = envelope.signed.decode_as()?;
        let names = alternative_names(&certificate)?;

        certificate.version = Some(VERSION_3);
        let extensions = certificate.extensions.get_or_insert_default();
        extensions
            .retain(|it| ![ID_CE_BASIC_CONSTRAINTS, ID_CE_SUBJECT_ALT_NAME].contains(&it.extn_id));
        if !names.is_empty() {
            let extn_value = OctetString::new(names.to_der()?)?;
            extensions.push(Extension {
                extn_id: ID_CE_SUBJECT_ALT_NAME,
                critical: false,
                extn_value,
            });
        }
        envelope.signed = Any::encode_from(&certificate)?;
        Ok(Self {
            der: envelope.to_der()?.into(),
            signed: envelope.signed.to_der()?,
            originally_signed,
        })
    }

    /// `algorithm`, made to check this certificate's signature against what its issuer really signed.
    pub(super) fn adapt<'a>(
        &'a self,
        algorithm: &'a dyn SignatureVerificationAlgorithm,
    ) -> impl SignatureVerificationAlgorithm {
        AgainstOriginal { algorithm, certificate: self }
    }
}

/// A certificate that lists host names is for those alone, and one that lists addresses is for no other address.
fn alternative_names(certificate: &Certificate) -> der::Result<Vec<Any>> {
    let listed = certificate.extension(ID_CE_SUBJECT_ALT_NAME).map(Vec::<Any>::from_der);
    let mut names = listed.transpose()?.unwrap_or_default();
    let has = |tag| names.iter().any(|name| name.tag() == tag);
    let Some(common) = certificate.common_name().filter(|_| !has(DNS_NAME)) else {
        return Ok(names);
    };
    match common.parse() {
        Ok(_) if has(IP_ADDRESS) => {}
        Ok(IpAddr::V4(address)) => names.push(Any::new(IP_ADDRESS, address.octets())?),
        Ok(IpAddr::V6(address)) => names.push(Any::new(IP_ADDRESS, address.octets())?),
        Err(_) if DnsName::try_from(common.strip_prefix("*.").unwrap_or(&common)).is_ok() => {
            names.push(Any::new(DNS_NAME, common.as_bytes())?);
        }
        Err(_) => {}
    }
    Ok(names)
}

#[derive(Debug)]
struct AgainstOriginal<'a> {
    algorithm: &'a dyn SignatureVerificationAlgorithm,
    certificate: &'a Restated,
}

impl SignatureVerificationAlgorithm for AgainstOriginal<'_> {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let Restated { signed, originally_signed, .. } = self.certificate;
        let message = if message == signed { originally_signed } else { message };
        self.algorithm.verify_signature(public_key, message, signature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.public_key_alg_id()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.signature_alg_id()
    }
}
