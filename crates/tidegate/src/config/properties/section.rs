//! The keys that a file holds for other libraries.

use super::table::{Location, PropertyTable};
use super::{Loaded, Origin, tls};
use crate::config::security::{Secret, Tls};
use crate::error::{Error, Result};

/// The keys that the client does not apply, in their order, without the prefixes of kcat and Spring.
#[derive(Clone, Debug, Default)]
pub(super) struct OtherKeys {
    origin: Option<Origin>,
    pairs: Vec<(String, Secret)>,
}

impl OtherKeys {
    pub(super) fn of(table: &PropertyTable) -> Self {
        let pairs = table.unapplied().map(|(name, value)| (name.to_owned(), value.clone()));
        Self { origin: table.origin, pairs: pairs.collect() }
    }
}

impl Loaded {
    /// The keys that are left to other libraries, such as `schema.registry.url`, in lower case and in their order.
    /// Their values may be secrets.
    pub fn other_keys(&self) -> impl DoubleEndedIterator<Item = (&str, &str)> {
        self.other_keys.pairs.iter().map(|(key, value)| (&**key, &**value.expose()))
    }

    /// What the `ssl.` keys say that stand behind `prefix`, such as `schema.registry.`.
    ///
    /// # Errors
    ///
    /// Fails as [`Properties::load`](super::Properties::load) would for those keys.
    pub fn tls_with_prefix(&self, prefix: &str) -> Result<Tls> {
        let mut table = PropertyTable::new(self.other_keys.origin);
        for (key, value) in &self.other_keys.pairs {
            if let Some(key) = key.strip_prefix(prefix).filter(|key| key.starts_with("ssl.")) {
                table.add(key, Ok(value.clone()), Location::default());
            }
        }
        let tls = tls::read(&mut table);
        table.finish().map_err(|cause| {
            Error::config(format!("among the keys that begin with `{prefix}`")).caused_by(cause)
        })?;
        Ok(tls)
    }
}
