//! A [`Config`] from the properties of librdkafka, the Java client or Spring Boot.
//!
//! ```no_run
//! use tidegate::properties::{Origin, Properties};
//!
//! # async fn run() -> tidegate::Result<()> {
//! let loaded = Properties::new().written_for(Origin::Librdkafka).file("client.properties").load()?;
//! for note in loaded.notes() {
//!     eprintln!("{note}");
//! }
//! let client = tidegate::Client::connect(loaded).await?;
//! # Ok(()) }
//! ```
//!
//! No key is dropped in silence: each is applied, [noted](Loaded::notes) as having no meaning here, or rejected.
//! Those that concern producers, readers and consumers become the defaults of their builders.

mod client;
mod consumer;
mod jaas;
mod loaded;
mod login;
mod oauth;
mod producer;
mod sasl;
mod section;
mod spring;
mod syntax;
mod table;
#[cfg(test)]
mod tests;
mod tls;
mod unapplied;
mod value;

use std::error::Error as StdError;
use std::path::PathBuf;

pub use self::loaded::{Loaded, Note};
pub use self::login::LoginProperties;
use self::login::LoginReader;
use self::table::{Location, PropertyTable};
use super::Config;
use super::security::{Sasl, Secret};
use crate::error::{Error, Result};
use crate::log;

/// The client that properties were written for.
///
/// Keys that are absent then keep that client's meaning where a change would hurt: keys stay on their partitions, and
/// old and new instances can share a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Origin {
    /// librdkafka, and what is built on it: rdkafka, kcat, and Confluent's clients for other languages. Keys are
    /// hashed with CRC32, groups are classic with the range and round-robin assignors, and a backslash is just a
    /// backslash.
    Librdkafka,
    /// The Java client. Groups are classic, with the range assignor.
    Java,
}

/// Properties from files, text and pairs. Where a key is given twice, the later value holds.
#[derive(Clone, Debug, Default)]
#[must_use]
#[doc(alias = "ClientConfig", alias = "client.properties")]
pub struct Properties {
    origin: Option<Origin>,
    inputs: Vec<Input>,
    login_readers: Vec<LoginReader>,
}

#[derive(Clone, Debug)]
enum Input {
    File(PathBuf),
    Text(Secret),
    Pair(Secret, Secret),
}

impl Properties {
    /// No properties yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says which client these are for. By default absent keys have Tidegate's defaults.
    pub fn written_for(mut self, origin: Origin) -> Self {
        self.origin = Some(origin);
        self
    }

    /// Adds a properties file in UTF-8, UTF-16 or Latin-1. Paths in it are relative to the working directory.
    #[doc(alias = "command-config")]
    pub fn file(mut self, path: impl Into<PathBuf>) -> Self {
        self.inputs.push(Input::File(path.into()));
        self
    }

    /// Adds the text of a properties file.
    pub fn text(mut self, text: impl Into<String>) -> Self {
        self.inputs.push(Input::Text(Secret::new(text)));
        self
    }

    /// Adds one property. Its value is taken as it is, with no escapes.
    pub fn set(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.inputs.push(Input::Pair(Secret::new(key), Secret::new(value)));
        self
    }

    /// Adds each property as [`set`](Self::set) does.
    pub fn pairs(
        mut self,
        pairs: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        for (key, value) in pairs {
            self = self.set(key, value);
        }
        self
    }

    /// Adds a reader of logins that the client does not have itself, such as `tidegate_auth::logins()`.
    ///
    /// For any mechanism but `PLAIN` and SCRAM, [`load`](Self::load) asks each reader in turn. One gives `None` for a
    /// login that is not its own. Its error becomes part of `load`'s, so it should quote no value.
    ///
    /// ```
    /// use std::time::{Duration, SystemTime};
    /// use tidegate::properties::Properties;
    /// use tidegate::security::{Sasl, Token};
    ///
    /// let properties = Properties::new().logins(|login| {
    ///     if login.get("sasl.login.callback.handler.class").as_deref() != Some("com.example.TokenFile") {
    ///         return Ok(None);
    ///     }
    ///     let path = login.take_option("path").ok_or("the JAAS option `path` is missing")?;
    ///     Ok(Some(Sasl::oauth_bearer(move || {
    ///         let token = tokio::fs::read_to_string(path.clone());
    ///         async { Ok(Token::new(token.await?.trim(), SystemTime::now() + Duration::from_secs(60))) }
    ///     })))
    /// });
    /// ```
    pub fn logins(
        mut self,
        reader: impl Fn(&mut LoginProperties) -> Result<Option<Sasl>, Box<dyn StdError + Send + Sync>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.login_readers.push(LoginReader::new(Box::new(reader)));
        self
    }

    /// Reads the files, blocking to do so, and interprets every key.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be read. Otherwise one error lists every problem, each with its line and none with its
    /// value. The bootstrap list may be absent, since [`Config::bootstrap`] can supply it.
    pub fn load(&self) -> Result<Loaded> {
        let mut table = self.read_inputs()?;
        let mut loaded = interpret(&mut table, &self.login_readers);
        loaded.notes = table.finish()?;
        for note in &loaded.notes {
            tracing::info!(target: log::CONFIG, "{note}");
        }
        Ok(loaded)
    }

    fn read_inputs(&self) -> Result<PropertyTable> {
        let mut table = PropertyTable::new(self.origin);
        for input in &self.inputs {
            match input {
                Input::File(path) => {
                    let name = path.display().to_string();
                    let text = syntax::read(path).map_err(|cause| {
                        Error::config(format!("cannot read the properties in `{name}`"))
                            .caused_by(cause)
                    })?;
                    table.add_text(text.expose(), Some(&name));
                }
                Input::Text(text) => table.add_text(text.expose(), None),
                Input::Pair(key, value) => {
                    table.add(key.expose(), Ok(value.clone()), Location::default())
                }
            }
        }
        Ok(table)
    }
}

fn interpret(table: &mut PropertyTable, login_readers: &[LoginReader]) -> Loaded {
    let mut config = Config::new("");
    client::read(table, &mut config, login_readers);
    producer::read(table, &mut config.producer);
    let transaction = &mut config.transaction;
    table.set(
        &mut transaction.transaction_timeout,
        &["transaction.timeout.ms"],
        value::positive_millis,
    );
    consumer::read(table, &mut config.consumer);
    let start = consumer::read_offset_reset(table, &mut config.consumer.fetch.reset);
    Loaded {
        config,
        start,
        group_id: table.get(&["group.id"], value::text),
        transactional_id: table.get(&["transactional.id"], value::text),
        notes: Vec::new(),
        other_keys: section::OtherKeys::of(table),
    }
}
