//! The passwords of users who log in with SCRAM.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use bytes::Bytes;
use tidegate_wire::protocol::messages::alter_user_scram_credentials::{
    AlterUserScramCredentialsRequest, ScramCredentialDeletion, ScramCredentialUpsertion,
};
use tidegate_wire::protocol::messages::describe_user_scram_credentials::DescribeUserScramCredentialsRequest;

use super::codes::codes;
use super::dispatch::{Answers, Exchange, Item, Route};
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
    pub fn list_scram_credentials(&self) -> Operation<Result<Vec<ScramCredential>>> {
        self.one(ListCredentials)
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
    pub fn set_scram_credentials(
        &self,
        credentials: impl IntoIterator<Item = NewScramCredential>,
    ) -> Operation<Outcomes<(String, ScramMechanism), ()>> {
        self.each(credentials.into_iter().map(|new| Change::Set(new.credential, new.password)))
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
    pub fn delete_scram_credentials(
        &self,
        credentials: impl IntoIterator<Item = (impl AsRef<str>, ScramMechanism)>,
    ) -> Operation<Outcomes<(String, ScramMechanism), ()>> {
        let credentials = credentials.into_iter();
        self.each(credentials.map(|(user, of)| Change::Delete(user.as_ref().to_owned(), of)))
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
struct ListCredentials;

impl Item for ListCredentials {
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

    async fn ask(broker: &Exchange<'_>, _: &[&Self]) -> Result<Answers<Self>> {
        let request = DescribeUserScramCredentialsRequest { users: None };
        let reply = broker.send(request).await?;
        broker.check(reply.error_code, reply.error_message.as_deref())?;

        let mut credentials = Vec::new();
        for told in reply.results {
            broker.check(told.error_code, told.error_message.as_deref())?;
            credentials.extend(told.credential_infos.iter().map(|info| ScramCredential {
                user: told.user.clone(),
                mechanism: ScramMechanism(info.mechanism),
                iterations: info.iterations.try_into().unwrap_or(0),
            }));
        }
        credentials.sort();
        Ok(vec![((), Ok(credentials))])
    }
}

#[derive(PartialEq)]
enum Change {
    Set(ScramCredential, Secret),
    Delete(String, ScramMechanism),
}

impl Item for Change {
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
    async fn ask(broker: &Exchange<'_>, items: &[&Self]) -> Result<Answers<Self>> {
        let mut answers = Vec::new();
        for item in items {
            answers.push((item.key(), item.apply(broker).await));
        }
        Ok(answers)
    }
}

impl Change {
    async fn apply(&self, broker: &Exchange<'_>) -> Result<()> {
        let mut request = AlterUserScramCredentialsRequest::default();
        match self {
            Self::Set(credential, password) => {
                let salted = salt(broker, credential, password.clone()).await;
                request.upsertions.push(salted.map_err(Error::unsent)?);
            }
            Self::Delete(user, mechanism) => request
                .deletions
                .push(ScramCredentialDeletion { name: user.clone(), mechanism: mechanism.get() }),
        }
        let reply = broker.send(request).await?;
        let told = reply.results.first().ok_or_else(|| broker.omission())?;
        broker.check(told.error_code, told.error_message.as_deref())
    }
}

async fn salt(
    broker: &Exchange<'_>,
    credential: &ScramCredential,
    password: Secret,
) -> Result<ScramCredentialUpsertion> {
    let invalid = |why| Error::new(ErrorKind::InvalidInput, why);
    let hash = credential.mechanism.scram_hash().ok_or_else(|| invalid("its hash is unknown"))?;
    let iterations = NonZeroU32::new(credential.iterations)
        .filter(|iterations| ITERATIONS.contains(&iterations.get()))
        .ok_or_else(|| invalid("the iterations must be from 4096 to 16384"))?;
    if password.expose().is_empty() {
        return Err(invalid("the password is empty"));
    }
    let (name, mechanism) = (credential.user.clone(), credential.mechanism.get());
    let salt = Bytes::from(random_text()?);
    let derive = move || {
        let salted = hash.salted_password(password.expose(), &salt, iterations);
        let salted_password = Bytes::copy_from_slice(salted.expose());
        let iterations = iterations.get().cast_signed();
        ScramCredentialUpsertion { name, mechanism, iterations, salt, salted_password }
    };
    broker.dispatcher().context().compute(derive).await
}
