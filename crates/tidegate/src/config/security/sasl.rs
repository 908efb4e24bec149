use std::error::Error as StdError;
use std::sync::Arc;

use futures_util::FutureExt;

use super::{DynMechanism, SaslMechanism, ScramHash, Secret, Token, TokenSource};
use crate::error::{Error, Result};

/// How to log in. Where a broker limits the length of a session, the client logs in again on the same connection
/// before the session ends, and no request is lost to that.
#[derive(Clone, Debug)]
#[must_use]
#[doc(alias = "sasl.mechanism")]
#[doc(alias = "sasl.jaas.config")]
#[doc(alias = "sasl.username")]
#[doc(alias = "sasl.password")]
pub struct Sasl {
    pub(crate) mechanism: Mechanism,
    pub(crate) extensions: Vec<(String, Secret)>,
}

#[derive(Clone, Debug)]
pub(crate) enum Mechanism {
    Plain(Login),
    Scram(ScramHash, Login),
    OAuthBearer(TokenSource),
    Custom(String, Arc<dyn DynMechanism>),
}

#[derive(Clone, Debug)]
pub(crate) struct Login {
    pub(crate) user: String,
    pub(crate) password: Secret,
}

impl Sasl {
    /// `PLAIN`, which sends the password as it is. Use it with [TLS](crate::Config::tls).
    #[doc(alias = "PlainLoginModule")]
    pub fn plain(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self::with(Mechanism::Plain(Login::new(user, password)))
    }

    /// `SCRAM-SHA-256`, in which the broker too proves that it knows the password.
    #[doc(alias = "SCRAM-SHA-256", alias = "ScramLoginModule")]
    pub fn scram_sha_256(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self::with(Mechanism::Scram(ScramHash::Sha256, Login::new(user, password)))
    }

    /// `SCRAM-SHA-512`, in which the broker too proves that it knows the password.
    #[doc(alias = "SCRAM-SHA-512", alias = "ScramLoginModule")]
    pub fn scram_sha_512(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self::with(Mechanism::Scram(ScramHash::Sha512, Login::new(user, password)))
    }

    /// `OAUTHBEARER`, with tokens from `provider`.
    ///
    /// A client's connections share one token. The provider is called, never twice at once, when a login finds that
    /// four fifths of the token's life have passed, or after a broker has refused it. If the provider fails, the old
    /// token serves for as long as it lasts, and the provider is tried again a second later at the soonest. Its
    /// future is dropped if it outlasts the [connect timeout](crate::Config::connect_timeout). Its errors count as an
    /// outage, except a [`PermanentError`](super::PermanentError).
    ///
    /// ```
    /// use std::time::{Duration, SystemTime};
    /// use tidegate::security::{Sasl, Token};
    ///
    /// let sasl = Sasl::oauth_bearer(|| async {
    ///     let token = tokio::fs::read_to_string("/var/run/secrets/kafka/token").await?;
    ///     Ok(Token::new(token.trim(), SystemTime::now() + Duration::from_secs(60)))
    /// });
    /// ```
    #[doc(alias = "OAUTHBEARER")]
    #[doc(alias = "generate_oauth_token")]
    #[doc(alias = "sasl.login.callback.handler.class")]
    pub fn oauth_bearer<F>(provider: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Token, Box<dyn StdError + Send + Sync>>> + Send + 'static,
    {
        Self::oauth_bearer_for_host(move |_| provider())
    }

    /// Like [`oauth_bearer`](Self::oauth_bearer), for tokens that name the cluster or its region. `provider` is given
    /// the host of the first bootstrap address.
    pub fn oauth_bearer_for_host<F>(provider: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Token, Box<dyn StdError + Send + Sync>>> + Send + 'static,
    {
        Self::with(Mechanism::OAuthBearer(TokenSource::Provider(Arc::new(move |host| {
            provider(host).boxed()
        }))))
    }

    /// Any other mechanism. The `tidegate-auth` crate has Kerberos and `AWS_MSK_IAM`.
    #[doc(alias = "sasl.client.callback.handler.class")]
    pub fn custom(mechanism: impl SaslMechanism) -> Self {
        Self::with(Mechanism::Custom(mechanism.name().to_owned(), Arc::new(mechanism)))
    }

    /// `OAUTHBEARER`, with tokens from an OpenID Connect provider. It needs the `oidc` feature.
    #[cfg(feature = "oidc")]
    #[doc(alias = "sasl.oauthbearer.method")]
    pub fn oidc(oidc: super::Oidc) -> Self {
        Self::with(Mechanism::OAuthBearer(TokenSource::Oidc(Box::new(oidc))))
    }

    /// Sends a named value with an `OAUTHBEARER` or SCRAM login: for example Confluent Cloud's `logicalCluster`, or
    /// `tokenauth` set to `true` for a delegation token.
    #[doc(alias = "sasl.oauthbearer.extensions")]
    pub fn extension(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.extensions.push((name.into(), Secret::new(value)));
        self
    }

    pub(crate) fn with(mechanism: Mechanism) -> Self {
        Self { mechanism, extensions: Vec::new() }
    }

    pub(crate) fn name(&self) -> &str {
        match &self.mechanism {
            Mechanism::Plain(_) => "PLAIN",
            Mechanism::Scram(ScramHash::Sha256, _) => "SCRAM-SHA-256",
            Mechanism::Scram(ScramHash::Sha512, _) => "SCRAM-SHA-512",
            Mechanism::OAuthBearer(_) => "OAUTHBEARER",
            Mechanism::Custom(name, _) => name,
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        match &self.mechanism {
            Mechanism::Custom(name, _) if !is_mechanism_name(name) => Err(Error::config(
                "the name of a SASL mechanism must be 1 to 64 letters, digits, `-` or `_`",
            )),
            Mechanism::Plain(_) | Mechanism::Custom(..) if !self.extensions.is_empty() => {
                Err(Error::config(format!("SASL {} cannot carry extensions", self.name())))
            }
            Mechanism::Plain(login) | Mechanism::Scram(_, login) => login.check(),
            Mechanism::OAuthBearer(TokenSource::Missing) => Err(TokenSource::missing()),
            Mechanism::OAuthBearer(_) | Mechanism::Custom(..) => Ok(()),
        }?;
        self.extensions
            .iter()
            .try_for_each(|(name, value)| self.check_extension(name, value.expose()))
    }

    /// Neither mechanism can escape its separator, so a value that held one would forge another field.
    fn check_extension(&self, name: &str, value: &str) -> Result<()> {
        let scram = matches!(self.mechanism, Mechanism::Scram(..));
        let allowed = |c: char| (c == ' ' || c.is_ascii_graphic()) && !(scram && c == ',');
        let problem = if name.is_empty()
            || name == "auth"
            || !name.chars().all(|c| c.is_ascii_alphabetic())
        {
            "needs a name of letters only, other than `auth`"
        } else if value.is_empty() || !value.chars().all(allowed) {
            "needs a value of printable ASCII, without commas for SCRAM"
        } else {
            return Ok(());
        };
        Err(Error::config(format!("the SASL extension `{}` {problem}", name.escape_debug())))
    }
}

fn is_mechanism_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    (1..=64).contains(&name.len()) && name.chars().all(is_allowed)
}

impl Login {
    fn new(user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { user: user.into(), password: Secret::new(password) }
    }

    fn check(&self) -> Result<()> {
        for (what, text) in [("user name", &self.user), ("password", self.password.expose())] {
            if text.is_empty() || text.contains('\0') {
                return Err(Error::config(format!("the SASL {what} is empty, or holds a NUL")));
            }
        }
        Ok(())
    }
}
