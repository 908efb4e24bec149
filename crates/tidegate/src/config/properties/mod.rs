//! A [`Config`] from the properties of librdkafka or the Java client.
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
mod consuming;
mod foreign;
mod jaas;
mod loaded;
mod oauth;
mod producing;
mod sasl;
mod sheet;
mod syntax;
#[cfg(test)]
mod tests;
mod tls;
mod value;

use std::path::PathBuf;

pub use self::loaded::{Loaded, Note};
use self::sheet::{Place, Sheet};
use super::Config;
use super::security::Secret;
use crate::error::{Error, Result};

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
pub struct Properties {
    origin: Option<Origin>,
    inputs: Vec<Input>,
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
        self,
        pairs: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        pairs.into_iter().fold(self, |properties, (key, value)| properties.set(key, value))
    }

    /// Reads the files, blocking to do so, and interprets every key.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be read. Otherwise one error lists every problem, each with its line and none with its
    /// value. The bootstrap list may be absent, since [`Config::bootstrap`] can supply it.
    pub fn load(&self) -> Result<Loaded> {
        let mut sheet = self.sheet()?;
        let mut loaded = interpret(&mut sheet);
        loaded.notes = sheet.finish()?;
        loaded.notes.iter().for_each(|note| tracing::info!("{note}"));
        Ok(loaded)
    }

    fn sheet(&self) -> Result<Sheet> {
        let mut sheet = Sheet::new(self.origin);
        for input in &self.inputs {
            match input {
                Input::File(path) => {
                    let name = path.display().to_string();
                    let text = syntax::read(path).map_err(|cause| {
                        Error::config(format!("cannot read the properties in `{name}`"))
                            .caused_by(cause)
                    })?;
                    sheet.add_text(text.expose(), Some(&name));
                }
                Input::Text(text) => sheet.add_text(text.expose(), None),
                Input::Pair(key, value) => {
                    sheet.add(key.expose(), Ok(value.clone()), Place::default())
                }
            }
        }
        Ok(sheet)
    }
}

fn interpret(sheet: &mut Sheet) -> Loaded {
    let mut config = Config::new("");
    client::read(sheet, &mut config);
    producing::read(sheet, &mut config.producer);
    let transaction = &mut config.transaction;
    sheet.set(&mut transaction.transaction_timeout, &["transaction.timeout.ms"], value::period);
    consuming::read(sheet, &mut config.consumer);
    let start = consuming::read_offset_reset(sheet, &mut config.consumer.fetch.reset);
    Loaded {
        config,
        start,
        group_id: sheet.get(&["group.id"], value::text),
        transactional_id: sheet.get(&["transactional.id"], value::text),
        notes: Vec::new(),
    }
}
