//! Google Cloud's Managed Service for Apache Kafka. It needs the `google` feature.
//!
//! ```
//! use tidegate::Config;
//! use tidegate::security::Tls;
//! use tidegate_auth::google::ManagedKafka;
//!
//! let config = Config::new("bootstrap.orders.europe-west1.managedkafka.shop.cloud.goog:9092")
//!     .tls(Tls::new())
//!     .sasl(ManagedKafka::new().sasl());
//! ```

mod credentials;

use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use reqsign_core::time::Timestamp;
use serde_json::json;
use tidegate::properties::LoginProperties;
use tidegate::security::{Sasl, Token};

use crate::Result;
use crate::environment::Environment;
use crate::oauth_properties::has_handler;

const HEADER: &str = r#"{"typ":"JWT","alg":"GOOG_OAUTH2_TOKEN"}"#;

/// How to log in with Google's application default credentials.
///
/// They are in the file that `GOOGLE_APPLICATION_CREDENTIALS` names, or else in the one that
/// `gcloud auth application-default login` wrote, or else they come from the metadata server.
#[derive(Clone, Debug)]
#[must_use]
#[doc(alias = "GcpLoginCallbackHandler")]
pub struct ManagedKafka {
    environment: Environment,
    principal: Option<String>,
}

impl ManagedKafka {
    /// With the default credentials.
    pub fn new() -> Self {
        Self { environment: Environment::of_process(), principal: None }
    }

    /// Whom the credentials are for. Only a federated identity that impersonates no service account needs this.
    /// Default: `GOOGLE_MANAGED_KAFKA_AUTH_PRINCIPAL`, or else the account's email address.
    pub fn principal(mut self, principal: impl Into<String>) -> Self {
        self.principal = Some(principal.into());
        self
    }

    /// The variables to read in place of the process's environment. gcloud's file is under their `HOME`.
    pub fn environment(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.environment = Environment::of(variables);
        self
    }

    /// The login, by the mechanism `OAUTHBEARER`.
    pub fn sasl(self) -> Sasl {
        let settings = Arc::new(self);
        Sasl::oauth_bearer(move || {
            let settings = Arc::clone(&settings);
            async move { settings.token().await }
        })
    }

    /// It has the shape of a JWT, with the access token where the signature would be.
    async fn token(&self) -> Result<Token> {
        let access = credentials::access_token(&self.environment).await?;
        let stated = self
            .principal
            .as_deref()
            .or(self.environment.get("GOOGLE_MANAGED_KAFKA_AUTH_PRINCIPAL"));
        let principal = match stated {
            Some(principal) => principal.to_owned(),
            None => access.principal().await?,
        };
        let claims = json!({
            "exp": access.expires.as_second(),
            "iat": Timestamp::now().as_second(),
            "scope": "kafka",
            "sub": principal,
        });
        let parts = [HEADER, &claims.to_string(), &access.value]
            .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part));
        let expires = Timestamp::from_second(access.expires.as_second())?;
        Ok(Token::new(parts.join("."), expires.as_system_time()))
    }
}

impl Default for ManagedKafka {
    fn default() -> Self {
        Self::new()
    }
}

pub(crate) fn read_properties(
    login: &mut LoginProperties,
    environment: &Environment,
) -> Result<Option<Sasl>> {
    let is_google =
        login.mechanism() == "OAUTHBEARER" && has_handler(login, "GcpLoginCallbackHandler");
    Ok(is_google.then(|| ManagedKafka { environment: environment.clone(), principal: None }.sasl()))
}
