//! Tokens from Microsoft Entra, for Event Hubs or any broker that trusts it. It needs the `azure` feature.
//!
//! ```
//! use tidegate::Config;
//! use tidegate::security::Tls;
//! use tidegate_auth::azure::Entra;
//!
//! let config = Config::new("orders.servicebus.windows.net:9093").tls(Tls::new()).sasl(Entra::new().sasl());
//! ```

mod properties;
mod request;

use std::fmt;
use std::sync::Arc;

use tidegate::security::{Sasl, Token};

pub(crate) use self::properties::read_properties;
use crate::Result;
use crate::environment::Environment;

/// How to log in with an identity of Microsoft Entra.
///
/// The identity is the first of these that is set up, as in Azure's own libraries:
///
/// 1. an application's secret, in `AZURE_CLIENT_SECRET`;
/// 2. a workload identity, in `AZURE_FEDERATED_TOKEN_FILE`;
/// 3. the managed identity of App Service, Functions or Container Apps, at `IDENTITY_ENDPOINT`;
/// 4. the managed identity of the virtual machine.
///
/// The first two also need `AZURE_TENANT_ID` and a [client id](Self::client_id).
#[derive(Clone)]
#[must_use]
#[doc(alias = "DefaultAzureCredential", alias = "azure_imds")]
pub struct Entra {
    environment: Environment,
    scope: Option<String>,
    client_id: Option<String>,
    // Only properties set these, in place of the environment's.
    tenant_id: Option<String>,
    client_secret: Option<String>,
    is_managed: bool,
}

impl Entra {
    /// With the identity that the platform gives this process.
    pub fn new() -> Self {
        Self::in_environment(Environment::of_process())
    }

    /// What the token is for, such as `api://kafka/.default`. Default: `https://HOST/.default`, with the host of the
    /// first bootstrap address, as Event Hubs wants.
    pub fn scope(mut self, scope: impl Into<String>) -> Self {
        self.scope = Some(scope.into());
        self
    }

    /// The client id of the application, or of a user-assigned identity. Default: `AZURE_CLIENT_ID`, or else the
    /// system-assigned identity.
    pub fn client_id(mut self, id: impl Into<String>) -> Self {
        self.client_id = Some(id.into());
        self
    }

    /// The variables to read in place of the process's environment.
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
        Sasl::oauth_bearer_for_host(move |host| {
            let settings = Arc::clone(&settings);
            async move { settings.token(&host).await }
        })
    }

    fn in_environment(environment: Environment) -> Self {
        Self {
            environment,
            scope: None,
            client_id: None,
            tenant_id: None,
            client_secret: None,
            is_managed: false,
        }
    }

    async fn token(&self, broker: &str) -> Result<Token> {
        let scope = self.scope.clone().unwrap_or_else(|| format!("https://{broker}/.default"));
        request::for_identity(self, &scope).await?.send().await
    }
}

impl Default for Entra {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Entra {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut entra = f.debug_struct("Entra");
        entra
            .field("scope", &self.scope)
            .field("client_id", &self.client_id)
            .finish_non_exhaustive()
    }
}
