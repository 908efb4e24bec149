//! The passwords of users who log in with SCRAM.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use bytes::Bytes;
use tidegate_wire::protocol::messages::alter_user_scram_credentials::{
    AlterUserScramCredentialsRequest, ScramCredentialDeletion, ScramCredentialUpsertion,
};
use tidegate_wire::protocol::messages::describe_user_scram_credentials::DescribeUserScramCredentialsRequest;

use super::codes::codes;
use super::dispatch::{BrokerConnection, Item, ItemResults, Route};
use super::{Admin, Operation, Outcomes};
use crate::config::security::{ScramHash, Secret, random_text};
use crate::error::{Error, ErrorKind, Result};

/// What Kafka accepts. Checking first spares hashing for minutes only to be refused.
const ITERATIONS: RangeInclusive<u32> = 4096..=16384;

impl Admin {
    /// Every user's credentials, in order of user. Brokers never reveal a password.
    ///
    /// # Errors
    ///
    /// Fails as [`Unsupported`](crate::ErrorKind::Unsupported) before Kafka 2.7.
    ///
    /// # Cancel safety
    ///
    /// Cancelling changes nothing.
    #[doc(alias = "describeUserScramCredentials")]
    pub fn list_scram_credentials(&self) -> Operation<Result<Vec<ScramCredential>>> {
        self.dispatch_one(DescribeUserScramCredentials)
    }

    /// Creates or replaces credentials, which reach the brokers a moment later.
    ///
    /// Only a salted hash of the password is sent. That is enough to log in with, so use TLS.
    ///
    /// # Errors
    ///
    /// Fails as [`Unsupported`](crate::ErrorKind::Unsupported) before Kafka 2.7, or 3.5 with KRaft.
    ///
    /// # Cancel safety
    ///
    /// Cancelling ends the retries, but what has been sent may still take effect.
    #[doc(alias = "alterUserScramCredentials")]
    pub fn set_scram_credentials(
        &self,
        credentials: impl IntoIterator<Item = NewScramCredential>,
    ) -> Operation<Outcomes<(String, ScramMechanism), ()>> {
        self.dispatch_all(
            credentials
                .into_iter()
                .map(|new| AlterUserScramCredential::Set(new.credential, new.password)),
        )
    }

    /// Deletes users' credentials for a mechanism. Connections that have logged in stay open.
    ///
    /// # Errors
    ///
    /// A missing one has the code [`RESOURCE_NOT_FOUND`](crate::ErrorCode::RESOURCE_NOT_FOUND).
    ///
    /// # Cancel safety
    ///
    /// Cancelling ends the retries, but what has been sent may still take effect.
    #[doc(alias = "UserScramCredentialDeletion")]
    pub fn delete_scram_credentials(
        &self,
        credentials: impl IntoIterator<Item = (impl AsRef<str>, ScramMechanism)>,
    ) -> Operation<Outcomes<(String, ScramMechanism), ()>> {
        let credentials = credentials.into_iter();
        self.dispatch_all(credentials.map(|(user, mechanism)| {
            AlterUserScramCredential::Delete(user.as_ref().to_owned(), mechanism)
        }))
    }
}

codes! {
    /// The hash of a SCRAM login. A user has a separate credential for each.
    ScramMechanism {
        /// `SCRAM-SHA-256`.
        SHA_256 = 1,
        /// `SCRAM-SHA-512`.
        SHA_512 = 2,
    }
}

impl ScramMechanism {
    fn scram_hash(self) -> Option<ScramHash> {
        match self {
            Self::SHA_256 => Some(ScramHash::Sha256),
            Self::SHA_512 => Some(ScramHash::Sha512),
            _ => None,
        }
    }
}

/// A way in which a user can log in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[doc(alias = "ScramCredentialInfo")]
pub struct ScramCredential {
    user: String,
    mechanism: ScramMechanism,
    iterations: u32,
}

impl ScramCredential {
    /// The user's name.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// The mechanism that it is for.
    pub fn mechanism(&self) -> ScramMechanism {
        self.mechanism
    }

    /// How often the password is hashed.
    pub fn iterations(&self) -> u32 {
        self.iterations
    }
}

/// A password to give a user.
#[derive(Clone, Debug)]
#[must_use]
#[doc(alias = "UserScramCredentialUpsertion")]
pub struct NewScramCredential {
    credential: ScramCredential,
    password: Secret,
}

impl NewScramCredential {
    /// A user's password for one mechanism.
    pub fn new(
        user: impl Into<String>,
        mechanism: ScramMechanism,
        password: impl Into<String>,
    ) -> Self {
        let iterations = *ITERATIONS.start();
        let credential = ScramCredential { user: user.into(), mechanism, iterations };
        Self { credential, password: Secret::new(password) }
    }

    /// How often the password is hashed: from 4,096, the default, to 16,384.
    pub fn iterations(mut self, iterations: u32) -> Self {
        self.credential.iterations = iterations;
        self
    }
}

#[derive(PartialEq)]
struct DescribeUserScramCredentials;

impl Item for DescribeUserScramCredentials {
    type Key = ();
    type Value = Vec<ScramCredential>;
    const WRITES: bool = false;

    fn key(&self) {}

    fn action(&self) -> String {
        "list SCRAM credentials".into()
    }

    fn route(&self) -> Route<'_> {
        Route::ANY
    }

    async fn send(broker: &BrokerConnection<'_>, _: &[&Self]) -> Result<ItemResults<Self>> {
        let request = DescribeUserScramCredentialsRequest { users: None };
        let reply = broker.send(request).await?;
        broker.check(reply.error_code, reply.error_message.as_deref())?;

        let mut credentials = Vec::new();
        for entry in reply.results {
            broker.check(entry.error_code, entry.error_message.as_deref())?;
            credentials.extend(entry.credential_infos.iter().map(|info| ScramCredential {
                user: entry.user.clone(),
                mechanism: ScramMechanism(info.mechanism),
                iterations: info.iterations.try_into().unwrap_or(0),
            }));
        }
        credentials.sort();
        Ok(vec![((), Ok(credentials))])
    }
}

#[derive(PartialEq)]
enum AlterUserScramCredential {
    Set(ScramCredential, Secret),
    Delete(String, ScramMechanism),
}

impl Item for AlterUserScramCredential {
    type Key = (String, ScramMechanism);
    type Value = ();
    const WRITES: bool = true;

    fn key(&self) -> Self::Key {
        match self {
            Self::Set(ScramCredential { user, mechanism, .. }, _)
            | Self::Delete(user, mechanism) => (user.clone(), *mechanism),
        }
    }

    fn action(&self) -> String {
        let verb = if matches!(self, Self::Set(..)) { "set" } else { "delete" };
        let (user, mechanism) = self.key();
        format!("{verb} the SCRAM {mechanism} credential of user `{user}`")
    }

    fn route(&self) -> Route<'_> {
        Route::CONTROLLER
    }

    /// A request for each, because brokers refuse one that names a user twice.
    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        let mut item_results = Vec::new();
        for item in items {
            item_results.push((item.key(), item.apply(broker).await));
        }
        Ok(item_results)
    }
}

impl AlterUserScramCredential {
    async fn apply(&self, broker: &BrokerConnection<'_>) -> Result<()> {
        let mut request = AlterUserScramCredentialsRequest::default();
        match self {
            Self::Set(credential, password) => {
                let upsertion = upsertion(broker, credential, password.clone()).await;
                request.upsertions.push(upsertion.map_err(Error::unsent)?);
            }
            Self::Delete(user, mechanism) => request
                .deletions
                .push(ScramCredentialDeletion { name: user.clone(), mechanism: mechanism.get() }),
        }
        let reply = broker.send(request).await?;
        let entry = reply.results.first().ok_or_else(|| broker.missing_from_reply())?;
        broker.check(entry.error_code, entry.error_message.as_deref())
    }
}

async fn upsertion(
    broker: &BrokerConnection<'_>,
    credential: &ScramCredential,
    password: Secret,
) -> Result<ScramCredentialUpsertion> {
    let invalid = |reason| Error::new(ErrorKind::InvalidInput, reason);
    let hash = credential.mechanism.scram_hash().ok_or_else(|| invalid("its hash is unknown"))?;
    let iterations = NonZeroU32::new(credential.iterations)
        .filter(|iterations| ITERATIONS.contains(&iterations.get()))
        .ok_or_else(|| invalid("the iterations must be from 4096 to 16384"))?;
    if password.expose().is_empty() {
        return Err(invalid("the password is empty"));
    }
    let name = credential.user.clone();
    let mechanism = credential.mechanism.get();
    let salt = Bytes::from(random_text()?);
    let derive = move || {
        let salted = hash.salted_password(password.expose(), &salt, iterations);
        let salted_password = Bytes::copy_from_slice(salted.expose());
        let iterations = iterations.get().cast_signed();
        ScramCredentialUpsertion { name, mechanism, iterations, salt, salted_password }
    };
    broker.dispatcher().context().compute(derive).await
}
