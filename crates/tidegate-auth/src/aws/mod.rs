//! IAM for Amazon MSK. It needs the `aws` feature.
//!
//! ```
//! use tidegate::Config;
//! use tidegate::security::Tls;
//! use tidegate_auth::aws::MskIam;
//!
//! let config = Config::new("b-1.orders.abc123.c2.kafka.eu-west-1.amazonaws.com:9098")
//!     .tls(Tls::new())
//!     .sasl(MskIam::new().sasl());
//! ```

mod cache;
mod credentials;
mod presign;
mod profile;
mod properties;
mod region;
mod web_identity;

use std::sync::Arc;

use reqsign_core::time::Timestamp;
use tidegate::ErrorKind;
use tidegate::security::{Sasl, SaslExchange, SaslMechanism, Token};

use self::cache::CredentialCache;
use self::credentials::CredentialSource;
use self::presign::SignedRequest;
pub(crate) use self::properties::read_properties;
use crate::Result;
use crate::environment::Environment;

/// How to log in to Amazon MSK with IAM.
///
/// Credentials come from the first of these that is set up: `AWS_ACCESS_KEY_ID`, a web identity token, the shared
/// profile, the container's endpoint, and the instance's metadata service. If that one fails, the login fails: a later
/// one would be another principal. Credentials are fetched again before they expire, from the same source.
#[derive(Clone, Debug)]
#[must_use]
#[doc(alias = "IAMLoginModule", alias = "AWS_MSK_IAM")]
pub struct MskIam {
    source: CredentialSource,
    region: Option<String>,
}

impl MskIam {
    /// With the usual credentials.
    pub fn new() -> Self {
        Self { source: CredentialSource::new(Environment::of_process()), region: None }
    }

    /// The cluster's region. Default: the one in the broker's name, or else `AWS_REGION`, `AWS_DEFAULT_REGION` or the
    /// profile's.
    pub fn region(mut self, region: impl Into<String>) -> Self {
        self.region = Some(region.into());
        self
    }

    /// Takes credentials from this profile of the shared files, and from nowhere else.
    #[doc(alias = "awsProfileName")]
    pub fn profile(mut self, name: impl Into<String>) -> Self {
        self.source.profile = Some(name.into());
        self
    }

    /// Uses the credentials to assume this role, and logs in as the role.
    #[doc(alias = "awsRoleArn")]
    pub fn role(mut self, arn: impl Into<String>) -> Self {
        self.source.role_arn = Some(arn.into());
        self
    }

    /// The name of the [role](Self::role)'s sessions, which is part of the principal. Default: `tidegate`.
    #[doc(alias = "awsRoleSessionName")]
    pub fn role_session_name(mut self, name: impl Into<String>) -> Self {
        self.source.role_session_name = name.into();
        self
    }

    /// The external id that the [role](Self::role)'s trust policy asks for. Default: none.
    #[doc(alias = "awsRoleExternalId")]
    pub fn role_external_id(mut self, id: impl Into<String>) -> Self {
        self.source.role_external_id = Some(id.into());
        self
    }

    /// The variables to read in place of the process's environment. The shared files are under their `HOME`.
    pub fn environment(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.source.environment = Environment::of(variables);
        self
    }

    /// The login by the mechanism `AWS_MSK_IAM`.
    pub fn sasl(self) -> Sasl {
        Sasl::custom(IamMechanism { settings: self, cache: CredentialCache::default() })
    }

    /// The same login by the mechanism `OAUTHBEARER`.
    #[doc(alias = "IAMOAuthBearerLoginCallbackHandler")]
    pub fn oauth_bearer(self) -> Sasl {
        let settings = Arc::new(self);
        Sasl::oauth_bearer_for_host(move |host| {
            let settings = Arc::clone(&settings);
            async move { settings.token(&host).await }
        })
    }

    async fn token(&self, broker: &str) -> Result<Token> {
        let region = region::find(self, broker).await?;
        let credentials = self.source.load(&region).await?;
        let host = format!("kafka.{region}.amazonaws.com");
        Ok(SignedRequest::new(&host, &region, &credentials, Timestamp::now())?.to_token())
    }
}

impl Default for MskIam {
    fn default() -> Self {
        Self::new()
    }
}

struct IamMechanism {
    settings: MskIam,
    cache: CredentialCache,
}

impl SaslMechanism for IamMechanism {
    fn name(&self) -> &str {
        "AWS_MSK_IAM"
    }

    async fn log_in(&self, exchange: &mut SaslExchange<'_>) -> Result<()> {
        let region = region::find(&self.settings, exchange.host()).await?;
        let credentials = self.cache.get(self.settings.source.load(&region)).await?;
        let request = SignedRequest::new(exchange.host(), &region, &credentials, Timestamp::now())?;
        let reply = exchange.send(request.to_json().as_bytes()).await;
        if reply.as_ref().is_err_and(|error| error.kind() == ErrorKind::Authentication) {
            self.cache.on_refused(&credentials).await;
        }
        Ok(reply.map(drop)?)
    }
}
