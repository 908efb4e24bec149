//! Java's own key store format.
//!
//! The `jks` crate allocates whatever count a file declares, and cannot read a trust store without its password.

use ring::digest::{self, Digest, SHA1_FOR_LEGACY_USE_ONLY, SHA1_OUTPUT_LEN};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use zeroize::Zeroizing;

use super::contents::{Key, Purpose, Reason, StoreContents};

const DAMAGED: &str = "the JKS store is damaged";

const VERSION: u32 = 2;
const PRIVATE_KEY: u32 = 1;
const TRUSTED_CERTIFICATE: u32 = 2;

/// The format mixes these words into its checksum.
const CHECKSUM_SALT: &[u8] = b"Mighty Aphrodite";

pub(super) fn parse(
    bytes: &[u8],
    password: &str,
    purpose: Purpose<'_>,
) -> Result<StoreContents, Reason> {
    let (body, checksum) = bytes.split_last_chunk::<SHA1_OUTPUT_LEN>().ok_or(DAMAGED)?;
    if !password.is_empty() && sha1(password, &[CHECKSUM_SALT, body]).as_ref() != checksum {
        return Err("the store's password is wrong, or it is damaged".into());
    }
    let mut contents = StoreContents::default();
    for Entry { key, chain } in JksReader(body).entries().ok_or(DAMAGED)? {
        match (purpose, key) {
            (Purpose::Roots, _) => contents.certificates.extend(chain.into_iter().take(1)),
            (Purpose::Identity { key_password }, Some(key)) => {
                let der = decrypt(key, key_password.unwrap_or(password))?;
                contents.keys.push(Key { der, chain });
            }
            (Purpose::Identity { .. }, None) => {}
        }
    }
    Ok(contents)
}

/// The key is XORed with a chain of hashes that starts from a salt, and is followed by a hash of itself.
fn decrypt(wrapped: &[u8], password: &str) -> Result<PrivateKeyDer<'static>, Reason> {
    let data = JksReader(wrapped).encrypted_data().ok_or(DAMAGED)?;
    let (salt, rest) = data.split_first_chunk::<SHA1_OUTPUT_LEN>().ok_or(DAMAGED)?;
    let (encrypted, checksum) = rest.split_last_chunk::<SHA1_OUTPUT_LEN>().ok_or(DAMAGED)?;

    let mut key = encrypted.to_vec();
    let mut pad = sha1(password, &[salt]);
    for block in key.chunks_mut(SHA1_OUTPUT_LEN) {
        for (byte, pad) in block.iter_mut().zip(pad.as_ref()) {
            *byte ^= pad;
        }
        pad = sha1(password, &[pad.as_ref()]);
    }
    if sha1(password, &[&key]).as_ref() != checksum {
        return Err("the key password is wrong or missing".into());
    }
    Ok(PrivateKeyDer::Pkcs8(key.into()))
}

fn sha1(password: &str, parts: &[&[u8]]) -> Digest {
    let password =
        Zeroizing::new(password.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>());
    let mut hash = digest::Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
    hash.update(&password);
    for part in parts {
        hash.update(part);
    }
    hash.finish()
}

struct Entry<'a> {
    key: Option<&'a [u8]>,
    chain: Vec<CertificateDer<'static>>,
}

struct JksReader<'a>(&'a [u8]);

impl<'a> JksReader<'a> {
    fn entries(mut self) -> Option<Vec<Entry<'a>>> {
        let (_magic, version, count) = (self.int(4)?, self.int(4)?, self.int(4)?);
        (version == VERSION).then(|| (0..count).map(|_| self.entry()).collect())?
    }

    fn entry(&mut self) -> Option<Entry<'a>> {
        let (tag, _alias, _created) = (self.int(4)?, self.sized(2)?, self.take(8)?);
        let (key, certificates) = match tag {
            PRIVATE_KEY => (Some(self.sized(4)?), self.int(4)?),
            TRUSTED_CERTIFICATE => (None, 1),
            _ => return None,
        };
        Some(Entry {
            key,
            chain: (0..certificates).map(|_| self.certificate()).collect::<Option<_>>()?,
        })
    }

    fn certificate(&mut self) -> Option<CertificateDer<'static>> {
        let (_format, der) = (self.sized(2)?, self.sized(4)?);
        Some(der.to_vec().into())
    }

    /// The second field of a DER `EncryptedPrivateKeyInfo`.
    fn encrypted_data(mut self) -> Option<&'a [u8]> {
        let mut fields = JksReader(self.der_value()?);
        let _algorithm = fields.der_value()?;
        fields.der_value()
    }

    fn der_value(&mut self) -> Option<&'a [u8]> {
        match *self.take(2)? {
            [_tag, length @ 0..=0x7f] => self.take(length.into()),
            [_tag, width @ 0x81..=0x84] => self.sized(usize::from(width - 0x80)),
            _ => None,
        }
    }

    fn sized(&mut self, width: usize) -> Option<&'a [u8]> {
        let length = self.int(width)?;
        self.take(length as usize)
    }

    fn int(&mut self, width: usize) -> Option<u32> {
        Some(self.take(width)?.iter().fold(0, |int, &byte| int << 8 | u32::from(byte)))
    }

    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }
}
