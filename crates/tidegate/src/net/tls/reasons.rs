//! Why a server's certificate is refused. rustls reports many causes as a bad signature or as raw bytes.

use std::fmt;
use std::sync::Arc;

use der::Decode;
use der::asn1::ObjectIdentifier;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::{CertificateError as Problem, Error, OtherError};

use super::certificate::{Certificate, name_of, shown};

/// A reason, to follow "the certificate of the broker".
#[derive(Debug)]
pub(super) struct Refusal(String);

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}

pub(super) fn refusal(reason: impl Into<String>) -> Error {
    Problem::Other(OtherError(Arc::new(Refusal(reason.into())))).into()
}

/// For a certificate that is good but for its form.
pub(super) fn legacy_refusal(leaf: &Certificate, error: &Error) -> Error {
    let form = match error {
        _ if leaf.version.unwrap_or(0) == 0 => "is X.509 version 1",
        Error::InvalidCertificate(Problem::NotValidForNameContext { .. }) => {
            "has its host only as the common name"
        }
        Error::InvalidCertificate(Problem::Other(other)) if is(other, "CaUsedAsEndEntity") => {
            "is a CA certificate"
        }
        _ => "is of an outdated form",
    };
    refusal(format!(
        "{form}; issue one with CA:FALSE and a subject alternative name, or set \
         ssl.allow.legacy.certificates=true"
    ))
}

pub(super) fn explain_handshake_signature(leaf: &CertificateDer<'_>, error: Error) -> Error {
    match (Certificate::parse(leaf).ok().and_then(|leaf| leaf.unusable_key()), error) {
        (Some(key), _) => refusal(format!("has {key}")),
        (None, Error::InvalidCertificate(Problem::BadSignature)) => {
            refusal("does not belong to the key that signed the handshake")
        }
        (None, error) => error,
    }
}

/// What a server sent, and what is trusted.
pub(super) struct Chain<'a> {
    pub(super) leaf: &'a Certificate,
    pub(super) intermediates: &'a [CertificateDer<'a>],
    pub(super) trusted: &'a [CertificateDer<'static>],
}

impl Chain<'_> {
    pub(super) fn explain(&self, error: Error, now: UnixTime) -> Error {
        let Error::InvalidCertificate(problem) = &error else { return error };
        self.reason(problem, now).map_or(error, refusal)
    }

    fn reason(&self, problem: &Problem, now: UnixTime) -> Option<String> {
        Some(match problem {
            Problem::UnknownIssuer if self.leaf.issuer == self.leaf.subject => {
                "is not from a trusted authority: it is self-signed; trust that very certificate".into()
            }
            Problem::UnknownIssuer if self.is_issued_by_a_leaf() => {
                "is not from a trusted authority: it is issued by a certificate that is marked CA:FALSE".into()
            }
            Problem::UnknownIssuer => format!(
                "is not from a trusted authority: its issuer is {}; trust its CA, and see that any \
                 intermediates are sent",
                self.leaf.shown_issuer()
            ),
            Problem::BadSignature => self.unusable_issuer_key().unwrap_or_else(|| {
                "is not from a trusted authority: one of the same name is trusted, with another key; \
                 was the CA made again?"
                    .into()
            }),
            Problem::UnsupportedSignatureAlgorithmContext { signature_algorithm_id: id, .. }
            | Problem::UnsupportedSignatureAlgorithmForPublicKeyContext {
                signature_algorithm_id: id,
                ..
            } => self.unusable_issuer_key().or_else(|| {
                let algorithm = name_of(ObjectIdentifier::from_der_partial(id).ok()?.0);
                Some(format!(
                    "has a chain signed with {algorithm}, which is too weak or not supported; \
                     sign it with SHA-256"
                ))
            })?,
            Problem::Expired | Problem::ExpiredContext { .. } | Problem::NotValidYetContext { .. } => {
                self.leaf.date_problem(now).or_else(|| {
                    self.issuers().iter().find_map(|issuer| {
                        let problem = issuer.date_problem(now)?;
                        Some(format!("depends on {}, which {problem}", issuer.shown_subject()))
                    })
                })?
            }
            Problem::NotValidForNameContext { expected, presented } => {
                let names = presented.iter().map(|name| without_kind(name)).collect::<Vec<_>>();
                let names = if names.is_empty() { "no host".into() } else { shown(&names.join(", ")) };
                format!(
                    "is for another name: it names {names}, and not `{}`; connect by a name that it \
                     has, or issue one with this subject alternative name",
                    expected.to_str()
                )
            }
            Problem::InvalidPurposeContext { .. } => {
                "is not for servers: an extended key usage in its chain lacks serverAuth".into()
            }
            Problem::Other(other) if is(other, "EndEntityUsedAsCa") => {
                "is issued by a certificate that lacks CA:TRUE".into()
            }
            Problem::Other(other) if is(other, "UnsupportedCertVersion") => {
                "is issued by an intermediate of X.509 version 1".into()
            }
            Problem::Other(other) if is(other, "NameConstraintViolation") => {
                "has a name for which its CA may not issue certificates".into()
            }
            _ => return None,
        })
    }

    fn is_issued_by_a_leaf(&self) -> bool {
        self.issuers().iter().any(|it| it.subject == self.leaf.issuer && it.is_marked_not_ca())
    }

    fn unusable_issuer_key(&self) -> Option<String> {
        self.issuers().iter().find_map(|issuer| {
            let key = issuer.unusable_key()?;
            Some(format!("depends on {}, which has {key}", issuer.shown_subject()))
        })
    }

    /// The intermediates, and the trusted certificates that the chain names as issuers.
    fn issuers(&self) -> Vec<Certificate> {
        let parse = |der: &CertificateDer<'_>| Certificate::parse(der).ok();
        let sent = Vec::from_iter(self.intermediates.iter().filter_map(parse));
        let is_named = |root: &Certificate| {
            sent.iter().chain([self.leaf]).any(|issued| issued.issuer == root.subject)
        };
        let roots = Vec::from_iter(self.trusted.iter().filter_map(parse).filter(is_named));
        [sent, roots].concat()
    }
}

/// rustls passes some errors on as they come from its verifier, whose types it does not export.
fn is(error: &OtherError, name: &str) -> bool {
    format!("{:?}", error.0) == name
}

/// rustls lists names as `DnsName("a")` and `IpAddress(127.0.0.1)`.
fn without_kind(name: &str) -> &str {
    name.split_once('(').map_or(name, |(_, rest)| rest.trim_matches(['"', ')']))
}
