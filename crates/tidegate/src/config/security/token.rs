use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use futures_util::future::BoxFuture;

use super::Secret;
use crate::error::{BoxError, Error};

/// A bearer token, as a provider given to [`Sasl::oauth_bearer`](super::Sasl::oauth_bearer) returns it.
#[derive(Clone, Debug)]
#[doc(alias = "OAuthToken", alias = "OAuthBearerToken")]
pub struct Token {
    pub(crate) value: Secret,
    pub(crate) expires: SystemTime,
}

impl Token {
    /// A token that brokers accept until `expires`.
    pub fn new(value: impl Into<String>, expires: SystemTime) -> Self {
        Self { value: Secret::new(value), expires }
    }
}

type TokenFuture = BoxFuture<'static, Result<Token, BoxError>>;

#[derive(Clone)]
pub(crate) enum TokenSource {
    /// It is given the first bootstrap host.
    Provider(Arc<dyn Fn(String) -> TokenFuture + Send + Sync>),
    #[cfg(feature = "oidc")]
    Oidc(Box<super::Oidc>),
    /// Properties chose the mechanism, and left its tokens to code.
    Missing,
}

impl TokenSource {
    pub(crate) fn missing() -> Error {
        Error::config(
            "OAUTHBEARER has no source of tokens; set sasl.oauthbearer.token.endpoint.url, \
             or give Config::sasl a provider with Sasl::oauth_bearer. A cloud's own login needs the `aws`, \
             `azure` or `google` feature of the command line, or of tidegate-auth with Properties::logins",
        )
    }
}

impl fmt::Debug for TokenSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Provider(_) => f.write_str("Provider"),
            #[cfg(feature = "oidc")]
            Self::Oidc(oidc) => oidc.fmt(f),
            Self::Missing => f.write_str("Missing"),
        }
    }
}
