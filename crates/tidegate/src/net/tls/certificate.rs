//! The fields of a certificate of any version. Nothing here says whether it is genuine.

use der::asn1::{Any, ObjectIdentifier, UintRef};
use der::oid::db::{DB, rfc4519, rfc5280, rfc5912, rfc8410};
use der::{Decode, Sequence, Tag, Tagged};
use rustls::pki_types::UnixTime;
use x509_cert::ext::Extension;
use x509_cert::name::Name;
use x509_cert::spki::{AlgorithmIdentifierOwned, SubjectPublicKeyInfoOwned};
use x509_cert::time::Validity;

/// The fewest bits of an RSA key that rustls takes.
const MIN_RSA_BITS: usize = 2048;

/// Names come from the far end, so a message has only this much of one.
const MAX_SHOWN: usize = 200;

/// A certificate, with the part that is signed as it was written.
#[derive(Sequence)]
pub(super) struct Envelope {
    pub(super) signed: Any,
    pub(super) algorithm: Any,
    pub(super) signature: Any,
}

/// The part that is signed. Fields stay encoded until they are needed, so that an odd one spoils no other.
#[derive(Clone, Debug, PartialEq, Sequence)]
pub(super) struct Certificate {
    #[asn1(context_specific = "0", optional = "true")]
    pub(super) version: Option<u8>,
    serial: Any,
    algorithm: AlgorithmIdentifierOwned,
    pub(super) issuer: Any,
    validity: Any,
    pub(super) subject: Any,
    pub(super) public_key: SubjectPublicKeyInfoOwned,
    #[asn1(context_specific = "3", optional = "true")]
    pub(super) extensions: Option<Vec<Extension>>,
}

impl Certificate {
    pub(super) fn parse(der: &[u8]) -> der::Result<Self> {
        Envelope::from_der(der)?.signed.decode_as()
    }

    pub(super) fn extension(&self, id: ObjectIdentifier) -> Option<&[u8]> {
        let found = self.extensions.iter().flatten().find(|extension| extension.extn_id == id);
        found.map(|extension| extension.extn_value.as_bytes())
    }

    /// Whether it has basic constraints that do not say `CA:TRUE`.
    pub(super) fn is_marked_not_ca(&self) -> bool {
        self.extension(rfc5280::ID_CE_BASIC_CONSTRAINTS).is_some_and(|der| {
            let fields = Vec::<Any>::from_der(der).unwrap_or_default();
            !fields.first().is_some_and(|ca| ca.tag() == Tag::Boolean && ca.value() != [0])
        })
    }

    /// The last, which is the most specific. The bytes of a wide string would spell another name, so it gives none.
    pub(super) fn common_name(&self) -> Option<String> {
        let subject: Name = self.subject.decode_as().ok()?;
        let found = subject.iter().filter(|part| part.oid == rfc4519::COMMON_NAME).last()?;
        match found.value.tag() {
            Tag::Utf8String | Tag::PrintableString | Tag::Ia5String | Tag::TeletexString => {
                String::from_utf8(found.value.value().to_vec()).ok()
            }
            _ => None,
        }
    }

    /// Why it is out of date, to follow its name.
    pub(super) fn date_problem(&self, now: UnixTime) -> Option<String> {
        let Ok(Validity { not_before, not_after, .. }) = self.validity.decode_as::<Validity>()
        else {
            return Some("has dates that cannot be read".to_owned());
        };
        if now.as_secs() < not_before.to_unix_duration().as_secs() {
            Some(format!("is not valid yet: it begins at {not_before}; check the clocks"))
        } else if now.as_secs() > not_after.to_unix_duration().as_secs() {
            Some(format!("has expired: it ended at {not_after}"))
        } else {
            None
        }
    }

    pub(super) fn is_for_clients(&self) -> bool {
        let usages = self.extension(rfc5280::ID_CE_EXT_KEY_USAGE);
        let usages = usages.and_then(|der| Vec::<ObjectIdentifier>::from_der(der).ok());
        usages.is_none_or(|usages| {
            usages.contains(&rfc5280::ID_KP_CLIENT_AUTH)
                || usages.contains(&rfc5280::ANY_EXTENDED_KEY_USAGE)
        })
    }

    pub(super) fn curve(&self) -> Option<ObjectIdentifier> {
        self.public_key.algorithm.parameters.as_ref()?.decode_as().ok()
    }

    pub(super) fn rsa_bits(&self) -> Option<usize> {
        let key = self.public_key.subject_public_key.raw_bytes();
        let numbers = Vec::<UintRef<'_>>::from_der(key).ok()?;
        let modulus = numbers.first()?.as_bytes();
        Some(modulus.len() * 8 - modulus.first()?.leading_zeros() as usize)
    }

    /// Its key, as a noun, if that is too weak or of a kind that is not supported.
    pub(super) fn unusable_key(&self) -> Option<String> {
        match (self.public_key.algorithm.oid, self.curve()) {
            (rfc5912::RSA_ENCRYPTION, _) => {
                let bits = self.rsa_bits().filter(|&bits| bits < MIN_RSA_BITS)?;
                Some(format!("an RSA key of {bits} bits, where {MIN_RSA_BITS} are needed"))
            }
            (rfc8410::ID_ED_25519, _)
            | (_, Some(rfc5912::SECP_256_R_1 | rfc5912::SECP_384_R_1)) => None,
            (_, Some(rfc5912::SECP_521_R_1)) => (!cfg!(feature = "p521"))
                .then(|| "a P-521 key, which needs Tidegate's `p521` feature".to_owned()),
            (algorithm, curve) => Some(format!(
                "a key of type {}, where RSA, P-256, P-384, P-521 or Ed25519 is needed",
                name_of(curve.unwrap_or(algorithm))
            )),
        }
    }

    pub(super) fn shown_subject(&self) -> String {
        shown_name(&self.subject)
    }

    pub(super) fn shown_issuer(&self) -> String {
        shown_name(&self.issuer)
    }
}

pub(super) fn name_of(id: ObjectIdentifier) -> String {
    DB.by_oid(&id).map_or_else(|| id.to_string(), str::to_owned)
}

pub(super) fn shown(text: &str) -> String {
    format!("`{}`", text.escape_debug().take(MAX_SHOWN).collect::<String>())
}

fn shown_name(name: &Any) -> String {
    name.decode_as::<Name>()
        .map_or_else(|_| "(no name)".to_owned(), |name| shown(&name.to_string()))
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, DnType, DnValue, KeyPair};

    use super::*;

    #[test]
    fn a_common_name_is_read_only_from_a_string_of_bytes() {
        for (name, read) in [
            (DnValue::Utf8String("ab".into()), Some("ab")),
            (DnValue::PrintableString("ab".try_into().unwrap()), Some("ab")),
            (DnValue::Ia5String("ab".try_into().unwrap()), Some("ab")),
            (DnValue::TeletexString("ab".try_into().unwrap()), Some("ab")),
            // One character, whose two bytes are those of `ab`.
            (DnValue::BmpString("\u{6162}".try_into().unwrap()), None),
        ] {
            let mut params = CertificateParams::default();
            params.distinguished_name.push(DnType::CommonName, name);
            let made = params.self_signed(&KeyPair::generate().unwrap()).unwrap();
            assert_eq!(Certificate::parse(made.der()).unwrap().common_name().as_deref(), read);
        }
    }
}
