use der::{AnyRef, Decode};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::certificate::Certificate;
use super::{encrypted, jks, pem};
use crate::config::security::{Material, Secret};
use crate::error::{Error, Result};

const INTEGER: u8 = 0x02;
const OBJECT_IDENTIFIER: u8 = 0x06;
const SEQUENCE: u8 = 0x30;

pub(super) const CONVERT_PKCS7: &str = "it is PKCS#7; convert it with `openssl pkcs7 -print_certs`";

/// Why a file cannot be used, as a clause.
pub(super) type Reason = String;

/// What is wanted from a file. A key that is not wanted stays encrypted, so its password is not needed.
#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    Roots,
    Identity { key_password: Option<&'a str> },
}

/// The contents of a file of any format.
#[derive(Default)]
pub(super) struct StoreContents {
    pub(super) certificates: Vec<CertificateDer<'static>>,
    pub(super) keys: Vec<Key>,
}

pub(super) struct Key {
    pub(super) der: PrivateKeyDer<'static>,
    /// Its own certificate first. Only a store ties certificates to a key.
    pub(super) chain: Vec<CertificateDer<'static>>,
}

impl From<PrivateKeyDer<'static>> for Key {
    fn from(der: PrivateKeyDer<'static>) -> Self {
        Self { der, chain: Vec::new() }
    }
}

impl StoreContents {
    pub(super) fn parse(
        material: &Material,
        bytes: &Secret<Vec<u8>>,
        purpose: Purpose<'_>,
    ) -> Result<Self> {
        let password = material.password.as_ref().map_or("", |password| password.expose());
        let bytes = bytes.expose().as_slice();
        let contents = match bytes {
            [0xfe, 0xed, 0xfe, 0xed, ..] => jks::parse(bytes, password, purpose),
            [0xce, 0xce, 0xce, 0xce, ..] => {
                Err("it is a JCEKS store; convert it with `keytool -importkeystore -deststoretype pkcs12`".into())
            }
            _ if pem::is_pem(bytes) => pem::parse(bytes, purpose),
            [SEQUENCE, ..] => parse_der(bytes, password, purpose),
            _ => Err("it is not PEM, DER, JKS or PKCS#12".into()),
        };
        contents
            .map_err(|reason| Error::config(format!("cannot use {}: {reason}", material.source)))
    }
}

/// Each format is a sequence, and their first fields differ.
fn parse_der(der: &[u8], password: &str, purpose: Purpose<'_>) -> Result<StoreContents, Reason> {
    let with_key = |key: PrivateKeyDer<'static>| StoreContents {
        certificates: Vec::new(),
        keys: vec![key.into()],
    };
    if Certificate::parse(der).is_ok() {
        return Ok(StoreContents { certificates: vec![der.to_vec().into()], keys: Vec::new() });
    }
    let length_bytes = der.get(1).map_or(0, |length| usize::from(length.saturating_sub(0x80)));
    match (der.get(2 + length_bytes..).unwrap_or_default(), purpose) {
        // A key's version is 0 or 1, and a store's is 3.
        ([INTEGER, 1, 0 | 1, ..], _) => Ok(with_key(PrivateKeyDer::try_from(der)?.clone_key())),
        ([OBJECT_IDENTIFIER, ..], _) => Err(CONVERT_PKCS7.into()),
        ([SEQUENCE, ..], Purpose::Identity { key_password }) if is_encrypted_key(der) => {
            encrypted::key(der, key_password).map(with_key)
        }
        ([SEQUENCE, ..], _) => Err("it is DER, and not a whole certificate".into()),
        _ => encrypted::pkcs12(der, password, purpose),
    }
}

/// It has an algorithm and data, where a certificate or a request for one has three fields.
fn is_encrypted_key(der: &[u8]) -> bool {
    Vec::<AnyRef<'_>>::from_der(der).is_ok_and(|fields| fields.len() == 2)
}
