//! The formats that need the `keystores` feature.

use rustls::pki_types::PrivateKeyDer;

pub(super) use self::formats::pkcs12;
use super::contents::Reason;

pub(super) const CONVERT_KEY: &str = "convert it with `openssl pkcs8 -topk8 -v2 aes-256-cbc`";

pub(super) fn key(der: &[u8], password: Option<&str>) -> Result<PrivateKeyDer<'static>, Reason> {
    formats::pkcs8(der, password.ok_or("its key is encrypted, and no key password is given")?)
}

#[cfg(feature = "keystores")]
mod formats {
    use p12_keystore::error::Error as StoreError;
    use p12_keystore::{Certificate, KeyStore, KeyStoreEntry, Pkcs12ImportPolicy};
    use pkcs8::{EncryptedPrivateKeyInfoRef, PrivateKeyInfoRef};
    use rustls::pki_types::{CertificateDer, PrivateKeyDer};

    use super::CONVERT_KEY;
    use crate::net::tls::contents::{Key, Purpose, Reason, StoreContents};

    pub(super) fn pkcs8(der: &[u8], password: &str) -> Result<PrivateKeyDer<'static>, Reason> {
        let encrypted = EncryptedPrivateKeyInfoRef::try_from(der)
            .ok()
            .filter(|encrypted| encrypted.encryption_algorithm.pbes2().is_some())
            .ok_or_else(|| {
                format!("its key is encrypted in a way that is not supported; {CONVERT_KEY}")
            })?;
        let key = encrypted
            .decrypt(password)
            .ok()
            .filter(|key| PrivateKeyInfoRef::try_from(key.as_bytes()).is_ok());
        Ok(PrivateKeyDer::Pkcs8(key.ok_or("the key password is wrong")?.as_bytes().to_vec().into()))
    }

    pub(in crate::net::tls) fn pkcs12(
        der: &[u8],
        password: &str,
        purpose: Purpose<'_>,
    ) -> Result<StoreContents, Reason> {
        // Only Java marks certificates as trusted, so for roots every one counts.
        let roots = matches!(purpose, Purpose::Roots);
        let policy = if roots { Pkcs12ImportPolicy::Raw } else { Pkcs12ImportPolicy::Strict };
        let store = KeyStore::from_pkcs12(der, password, policy).map_err(|error| match error {
            StoreError::MacError(_) => {
                "the store's password is wrong or missing, or it is damaged".to_owned()
            }
            other => format!("it cannot be read as PKCS#12: {other}"),
        })?;

        let owned = |certificate: &Certificate| CertificateDer::from(certificate.as_der().to_vec());
        let mut contents = StoreContents::default();
        for (_, entry) in store.entries() {
            match entry {
                KeyStoreEntry::Certificate(certificate) if roots => {
                    contents.certificates.push(owned(certificate))
                }
                KeyStoreEntry::PrivateKeyChain(chain) if !roots => {
                    let der = PrivateKeyDer::Pkcs8(chain.key().as_der().to_vec().into());
                    contents
                        .keys
                        .push(Key { der, chain: chain.certs().iter().map(owned).collect() });
                }
                _ => {}
            }
        }
        Ok(contents)
    }
}

#[cfg(not(feature = "keystores"))]
mod formats {
    use rustls::pki_types::PrivateKeyDer;

    use crate::net::tls::contents::{Purpose, Reason, StoreContents};

    pub(super) fn pkcs8(_: &[u8], _: &str) -> Result<PrivateKeyDer<'static>, Reason> {
        Err("an encrypted key needs Tidegate's `keystores` feature".into())
    }

    pub(in crate::net::tls) fn pkcs12(
        _: &[u8],
        _: &str,
        _: Purpose<'_>,
    ) -> Result<StoreContents, Reason> {
        Err("PKCS#12 needs Tidegate's `keystores` feature".into())
    }
}
