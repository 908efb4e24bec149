//! TLS failures in words that say what to do.

use std::io;

use rustls::{
    AlertDescription as Alert, CertificateError as Certificate, Error as Failure, InvalidMessage,
};

use crate::error::{Error, ErrorKind};
use crate::net::Peer;

/// A hang-up looks the same from a plain port as from a broker that is restarting, so it is worth retrying.
pub(super) fn handshake_error(cause: io::Error, peer: &Peer) -> Error {
    if let Some(error) = rejection(&cause, peer) {
        return error;
    }
    let hint = match rustls_error(&cause) {
        Some(Failure::InvalidMessage(InvalidMessage::InvalidContentType)) => {
            "the port does not speak TLS"
        }
        _ => {
            "it may be restarting, or the port may not speak TLS, or may need a client certificate"
        }
    };
    peer.error(ErrorKind::Tls, format!("the TLS handshake with {peer} broke off ({hint})"))
        .retriable(true)
        .caused_by(cause)
}

/// The error for a rejection by either side, which another attempt would only repeat.
pub(in crate::net) fn rejection(cause: &io::Error, peer: &Peer) -> Option<Error> {
    let failure = rustls_error(cause)?;
    let message = match failure {
        Failure::InvalidCertificate(reason) => {
            format!("the certificate of {peer} {}", describe(reason))
        }
        Failure::AlertReceived(
            Alert::CertificateRequired
            | Alert::BadCertificate
            | Alert::CertificateUnknown
            | Alert::CertificateExpired
            | Alert::CertificateRevoked
            | Alert::UnsupportedCertificate
            | Alert::UnknownCA,
        ) => format!("{peer} needs a valid client certificate from an authority that it trusts"),
        Failure::PeerIncompatible(_)
        | Failure::AlertReceived(
            Alert::ProtocolVersion | Alert::InsufficientSecurity | Alert::HandshakeFailure,
        ) => {
            format!(
                "{peer} shares no TLS version or cipher with this client, or needs a client certificate"
            )
        }
        _ => return None,
    };
    Some(peer.error(ErrorKind::Tls, message).caused_by(failure.clone()))
}

fn rustls_error(cause: &io::Error) -> Option<&Failure> {
    cause.get_ref()?.downcast_ref()
}

fn describe(reason: &Certificate) -> &'static str {
    match reason {
        Certificate::UnknownIssuer | Certificate::BadSignature => {
            "is not from a trusted authority; trust its CA, and see that any intermediates are sent"
        }
        Certificate::Expired | Certificate::ExpiredContext { .. } => "has expired",
        Certificate::NotValidYet | Certificate::NotValidYetContext { .. } => {
            "is not valid yet; check the clocks"
        }
        Certificate::NotValidForName | Certificate::NotValidForNameContext { .. } => {
            "is for another name; the host must be a subject alternative name, since the common name does not count"
        }
        // rustls passes these on as they come from its verifier, whose types it does not export.
        Certificate::Other(other) => match &*format!("{:?}", other.0) {
            "CaUsedAsEndEntity" => "is a CA certificate; issue the broker one that has CA:FALSE",
            "UnsupportedCertVersion" => {
                "is X.509 version 1; issue it again with a subject alternative name"
            }
            _ => "is not acceptable",
        },
        _ => "is not acceptable",
    }
}
