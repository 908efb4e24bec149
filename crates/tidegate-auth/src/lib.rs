//! Logins for [`tidegate`]: Amazon MSK's IAM, Microsoft Entra, Google Cloud and Kerberos.
//!
//! Each is a feature, and none is on by default. Each module has a builder that makes a [`Sasl`], and [`logins`] makes
//! the same from the vendors' own properties.
//!
//! | Feature and module | Logs in with |
//! |---|---|
//! | `aws` | IAM, to Amazon MSK |
//! | `azure` | a managed or workload identity, to Event Hubs or any broker that trusts Entra |
//! | `google` | application default credentials, to Managed Service for Apache Kafka |
//! | `kerberos` | a keytab or the ticket cache. It needs the system's Kerberos library |
//!
//! ```no_run
//! use tidegate::properties::Properties;
//!
//! # async fn run() -> tidegate::Result<()> {
//! let loaded = Properties::new().logins(tidegate_auth::logins()).file("client.properties").load()?;
//! let client = tidegate::Client::connect(loaded).await?;
//! # Ok(()) }
//! ```
//!
//! Nothing is read or fetched until a connection logs in.

#[cfg(feature = "aws")]
pub mod aws;
#[cfg(feature = "azure")]
pub mod azure;
#[cfg(feature = "_reqsign")]
mod context;
#[cfg(feature = "_reqsign")]
mod crypto;
mod environment;
#[cfg(feature = "google")]
pub mod google;
#[cfg(feature = "_http")]
mod http;
#[cfg(feature = "kerberos")]
pub mod kerberos;
#[cfg(feature = "_http")]
mod oauth_properties;

use std::error::Error;

use tidegate::properties::LoginProperties;
use tidegate::security::Sasl;

use self::environment::Environment;

type Result<T, E = Box<dyn Error + Send + Sync>> = std::result::Result<T, E>;

/// Each gives `None` for properties that ask for another login.
type Reader = fn(&mut LoginProperties, &Environment) -> Result<Option<Sasl>>;

const READERS: &[Reader] = &[
    #[cfg(feature = "aws")]
    aws::read_properties,
    #[cfg(feature = "azure")]
    azure::read_properties,
    #[cfg(feature = "google")]
    google::read_properties,
    #[cfg(feature = "kerberos")]
    kerberos::read_properties,
];

/// The logins whose features are on, for [`Properties::logins`](tidegate::properties::Properties::logins).
pub fn logins() -> impl Fn(&mut LoginProperties) -> Result<Option<Sasl>> + Send + Sync + 'static {
    |login| read_login(login, &Environment::of_process())
}

/// Like [`logins`], but the clouds' logins see these variables in place of the process's environment.
pub fn logins_with_environment<I, K, V>(
    variables: I,
) -> impl Fn(&mut LoginProperties) -> Result<Option<Sasl>> + Send + Sync + 'static + use<I, K, V>
where
    I: IntoIterator<Item = (K, V)>,
    K: Into<String>,
    V: Into<String>,
{
    let environment = Environment::of(variables);
    move |login| read_login(login, &environment)
}

fn read_login(login: &mut LoginProperties, environment: &Environment) -> Result<Option<Sasl>> {
    for read in READERS {
        // A key counts as used once it is asked for.
        let mut attempt = login.clone();
        if let Some(sasl) = read(&mut attempt, environment)? {
            *login = attempt;
            return Ok(Some(sasl));
        }
    }
    Ok(None)
}
