//! OAUTHBEARER, as in RFC 7628.

use super::{Conversation, extensions, failure};
use crate::config::security::{Sasl, TokenSource};
use crate::error::{ErrorKind, Result};

const SEPARATOR: char = '\x01';

pub(super) async fn log_in(
    conversation: &mut Conversation<'_>,
    sasl: &Sasl,
    source: &TokenSource,
) -> Result<()> {
    let connector = conversation.dialogue.connector;
    let tokens = &connector.sasl.tokens;
    let (token, is_new) = tokens.get(source, connector).await?;

    conversation.begin(sasl).await?;
    match present(conversation, sasl, token.expose()).await {
        // A renewal can be refused for a change of principal alone, which says nothing against the token.
        Err(error) if error.kind() == ErrorKind::Authentication && !conversation.is_renewal => {
            tokens.discard(&token).await;
            // A token that was kept may have been revoked since, so only the refusal of a new one is final.
            Err(error.retriable(!is_new))
        }
        outcome => outcome,
    }
}

async fn present(conversation: &mut Conversation<'_>, sasl: &Sasl, token: &str) -> Result<()> {
    let extensions = extensions(sasl, SEPARATOR);
    let message = format!("n,,{SEPARATOR}auth=Bearer {token}{extensions}{SEPARATOR}{SEPARATOR}");
    let objection = conversation.say(message).await?;
    if objection.is_empty() {
        return Ok(());
    }
    // The broker gives its verdict only once the objection is acknowledged.
    match conversation.say(SEPARATOR.to_string()).await {
        Err(verdict) if verdict.code().is_some() => Err(verdict),
        _ => {
            Err(failure(format!("the token was refused ({})", String::from_utf8_lossy(&objection))))
        }
    }
}
