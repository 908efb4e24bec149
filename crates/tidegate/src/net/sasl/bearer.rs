//! OAUTHBEARER, as in RFC 7628.

use super::{Authenticator, auth_error, extensions};
use crate::config::security::{Sasl, TokenSource};
use crate::error::{ErrorKind, Result};

const SEPARATOR: char = '\x01';

pub(super) async fn log_in(
    authenticator: &mut Authenticator<'_>,
    sasl: &Sasl,
    source: &TokenSource,
) -> Result<()> {
    let connector = authenticator.channel.connector;
    let tokens = &connector.sasl.tokens;
    let (token, is_new) = tokens.get(source, connector).await?;

    authenticator.sasl_handshake(sasl).await?;
    match send_token(authenticator, sasl, token.expose()).await {
        // A renewal can be refused for a change of principal alone, which says nothing against the token.
        Err(error) if error.kind() == ErrorKind::Authentication && !authenticator.is_renewal => {
            tokens.discard(&token).await;
            // A token that was kept may have been revoked since, so only the refusal of a new one is final.
            Err(error.retriable(!is_new))
        }
        outcome => outcome,
    }
}

async fn send_token(authenticator: &mut Authenticator<'_>, sasl: &Sasl, token: &str) -> Result<()> {
    let extensions = extensions(sasl, SEPARATOR);
    let message = format!("n,,{SEPARATOR}auth=Bearer {token}{extensions}{SEPARATOR}{SEPARATOR}");
    let challenge = authenticator.sasl_authenticate(message).await?;
    if challenge.is_empty() {
        return Ok(());
    }
    // The broker sends its error code only once its error challenge is acknowledged.
    match authenticator.sasl_authenticate(SEPARATOR.to_string()).await {
        Err(error) if error.code().is_some() => Err(error),
        _ => Err(auth_error(format!(
            "the token was refused ({})",
            String::from_utf8_lossy(&challenge)
        ))),
    }
}
