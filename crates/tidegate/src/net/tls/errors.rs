//! TLS failures in words that say what to do.

use std::io;

use rustls::{
    AlertDescription as Alert, CertificateError as Certificate, Error as Failure, InvalidMessage,
};

use super::identity::Identities;
use super::reasons::Refusal;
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
        Failure::InvalidCertificate(Certificate::Other(other)) if other.0.is::<Refusal>() => {
            return Some(
                peer.error(ErrorKind::Tls, format!("the certificate of {peer} {}", other.0)),
            );
        }
        Failure::InvalidCertificate(_) => format!("the certificate of {peer} is not acceptable"),
        _ if refuses_client(failure) => format!("{peer} needs a valid client certificate"),
        Failure::PeerIncompatible(_)
        | Failure::AlertReceived(
            Alert::ProtocolVersion | Alert::InsufficientSecurity | Alert::HandshakeFailure,
        ) => {
            format!(
                "{peer} shares no TLS version, cipher or type of key with this client (DSA is not \
                 supported), or needs a client certificate"
            )
        }
        _ => return None,
    };
    Some(peer.error(ErrorKind::Tls, message).caused_by(failure.clone()))
}

fn rustls_error(cause: &io::Error) -> Option<&Failure> {
    cause.get_ref()?.downcast_ref()
}

/// Adds what is known of the client's certificate to a server's refusal of it.
pub(super) fn with_diagnosis(error: Error, peer: &Peer, identities: &Identities) -> Error {
    match error.last_cause().and_then(|cause| cause.downcast_ref::<Failure>()) {
        Some(failure) if refuses_client(failure) => {
            let message =
                format!("{peer} refused the client ({failure}): {}", identities.diagnosis());
            peer.error(ErrorKind::Tls, message)
        }
        _ => error,
    }
}

fn refuses_client(failure: &Failure) -> bool {
    matches!(
        failure,
        Failure::AlertReceived(
            Alert::CertificateRequired
                | Alert::BadCertificate
                | Alert::CertificateUnknown
                | Alert::CertificateExpired
                | Alert::CertificateRevoked
                | Alert::UnsupportedCertificate
                | Alert::UnknownCA,
        )
    )
}
