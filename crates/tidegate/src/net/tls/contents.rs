use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::{encrypted, jks, pem};
use crate::config::security::{Material, Secret};
use crate::error::{Error, Result};

/// Why a file cannot be used, as a clause.
pub(super) type Reason = String;

/// What is wanted from a file. A key that is not wanted stays encrypted, so its password is not needed.
#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    Roots,
    Identity { key_password: Option<&'a str> },
}

/// The contents of a file of any format. For an identity, the key's own certificate comes first.
#[derive(Default)]
pub(super) struct StoreContents {
    pub(super) certificates: Vec<CertificateDer<'static>>,
    pub(super) keys: Vec<PrivateKeyDer<'static>>,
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
            // Both are DER sequences. A certificate's first field is another, and a store's is its version.
            [0x30, 0x82, _, _, 0x30, ..] => Ok(Self { certificates: vec![bytes.to_vec().into()], keys: Vec::new() }),
            [0x30, ..] => encrypted::pkcs12(bytes, password, purpose),
            _ => Err("it is not PEM, JKS or PKCS#12".into()),
        };
        contents
            .map_err(|reason| Error::config(format!("cannot use {}: {reason}", material.source)))
    }
}
