//! PEM text, as files hold it and as properties and environment variables mangle it: indented, or on one line.

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::PrivateKeyDer;

use super::contents::{Purpose, Reason, StoreContents};
use super::encrypted;

const BEGIN: &str = "-----BEGIN ";

pub(super) fn is_pem(bytes: &[u8]) -> bool {
    bytes.windows(BEGIN.len()).any(|window| window == BEGIN.as_bytes())
}

pub(super) fn parse(bytes: &[u8], purpose: Purpose<'_>) -> Result<StoreContents, Reason> {
    let mut contents = StoreContents::default();
    for section in String::from_utf8_lossy(bytes).split(BEGIN).skip(1) {
        let (label, body) = section
            .split_once("-----END ")
            .and_then(|(section, _)| section.split_once("-----"))
            .ok_or("a PEM section has no end")?;
        match (label, purpose) {
            ("CERTIFICATE", _) => contents.certificates.push(decode(body)?.into()),
            (_, Purpose::Identity { key_password }) => {
                contents.keys.extend(key(label, body, key_password)?)
            }
            (_, Purpose::Roots) => {}
        }
    }
    Ok(contents)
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
        "ENCRYPTED PRIVATE KEY" => {
            let password = password.ok_or("its key is encrypted, and no key password is given")?;
            encrypted::pkcs8(&decode(body)?, password)?
        }
        _ => return Ok(None),
    }))
}

fn decode(body: &str) -> Result<Vec<u8>, Reason> {
    let base64: String = body.replace("\\n", "").replace("\\r", "").split_whitespace().collect();
    // The decoder's own error would quote a byte of the key.
    BASE64_STANDARD.decode(base64).map_err(|_| "a PEM section is not base64".into())
}
