use std::error::Error as StdError;
use std::fmt;

use crate::error::BoxError;

/// An error of a [mechanism](super::SaslMechanism) or a [token provider](super::Sasl::oauth_bearer) that trying again
/// will not mend, such as a key that its issuer refuses.
///
/// The client treats it as it does a broker's refusal: connecting fails at once, and a client that has logged in before
/// tries again for its [operation timeout](crate::Config::operation_timeout). It displays as its cause does.
#[derive(Debug)]
pub struct PermanentError(BoxError);

impl PermanentError {
    /// Marks `cause` as permanent.
    pub fn new(cause: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        Self(cause.into())
    }
}

impl fmt::Display for PermanentError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl StdError for PermanentError {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.0.source()
    }
}
