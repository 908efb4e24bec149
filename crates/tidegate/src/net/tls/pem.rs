//! PEM text, as files hold it and as properties and environment variables mangle it: indented, or on one line.

use base64::prelude::{BASE64_STANDARD, Engine};
use der::asn1::ObjectIdentifier;
use der::oid::db::rfc5280::{ANY_EXTENDED_KEY_USAGE, ID_KP_SERVER_AUTH};
use der::{AnyRef, Decode, Encode, Tag, TagNumber, Tagged};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::contents::{CONVERT_PKCS7, Key, Purpose, Reason, StoreContents};
use super::encrypted;

const BEGIN: &str = "-----BEGIN ";

pub(super) fn is_pem(bytes: &[u8]) -> bool {
    bytes.windows(BEGIN.len()).any(|window| window == BEGIN.as_bytes())
}

pub(super) fn parse(bytes: &[u8], purpose: Purpose<'_>) -> Result<StoreContents, Reason> {
    let mut contents = StoreContents::default();
    let mut has_pkcs7 = false;
    for section in String::from_utf8_lossy(bytes).split(BEGIN).skip(1) {
        let (label, body) = section
            .split_once("-----END ")
            .and_then(|(section, _)| section.split_once("-----"))
            .ok_or("a PEM section has no end")?;
        match (label, purpose) {
            ("CERTIFICATE" | "X509 CERTIFICATE", _) => {
                contents.certificates.push(decode(body)?.into())
            }
            ("TRUSTED CERTIFICATE", _) => {
                let certificate = without_trust_settings(&decode(body)?, purpose);
                contents
                    .certificates
                    .extend(certificate.map_err(|_| "a trusted certificate is damaged")?);
            }
            ("PKCS7", _) => has_pkcs7 = true,
            (_, Purpose::Identity { key_password }) => {
                contents.keys.extend(key(label, body, key_password)?.map(Key::from))
            }
            (_, Purpose::Roots) => {}
        }
    }
    if has_pkcs7 && contents.certificates.is_empty() && contents.keys.is_empty() {
        return Err(CONVERT_PKCS7.into());
    }
    Ok(contents)
}

/// OpenSSL follows a trusted certificate with what it is trusted for, and then what it is rejected for.
fn without_trust_settings(
    der: &[u8],
    purpose: Purpose<'_>,
) -> der::Result<Option<CertificateDer<'static>>> {
    const REJECTED: Tag = Tag::ContextSpecific { constructed: true, number: TagNumber(0) };

    let (certificate, settings) = AnyRef::from_der_partial(der)?;
    if matches!(purpose, Purpose::Roots) && !settings.is_empty() {
        for list in Vec::<AnyRef<'_>>::from_der(settings)? {
            let names_servers = || -> der::Result<bool> {
                let usages: Vec<ObjectIdentifier> =
                    AnyRef::new(Tag::Sequence, list.value())?.decode_as()?;
                Ok(usages.contains(&ID_KP_SERVER_AUTH) || usages.contains(&ANY_EXTENDED_KEY_USAGE))
            };
            match list.tag() {
                Tag::Sequence if !names_servers()? => return Ok(None),
                REJECTED if names_servers()? => return Ok(None),
                _ => {}
            }
        }
    }
    Ok(Some(certificate.to_der()?.into()))
}

fn key(
    label: &str,
    body: &str,
    password: Option<&str>,
) -> Result<Option<PrivateKeyDer<'static>>, Reason> {
    Ok(Some(match label {
        _ if body.contains("Proc-Type:") => {
            return Err(format!(
                "its key is encrypted in OpenSSL's old way; {}",
                encrypted::CONVERT_KEY
            ));
        }
        "PRIVATE KEY" => PrivateKeyDer::Pkcs8(decode(body)?.into()),
        "RSA PRIVATE KEY" => PrivateKeyDer::Pkcs1(decode(body)?.into()),
        "EC PRIVATE KEY" => PrivateKeyDer::Sec1(decode(body)?.into()),
        "ENCRYPTED PRIVATE KEY" => encrypted::key(&decode(body)?, password)?,
        _ => return Ok(None),
    }))
}

fn decode(body: &str) -> Result<Vec<u8>, Reason> {
    let base64: String = body.replace("\\n", "").replace("\\r", "").split_whitespace().collect();
    // The decoder's own error would quote a byte of the key.
    BASE64_STANDARD.decode(base64).map_err(|_| "a PEM section is not base64".into())
}
