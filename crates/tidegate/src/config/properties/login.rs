//! The hook for logins that the client does not have itself.

use std::collections::BTreeSet;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use super::jaas::Jaas;
use super::table::Names;
use crate::config::security::{Sasl, Secret};
use crate::error::BoxError;

/// What properties say about a login, for a reader given to [`Properties::logins`](super::Properties::logins).
#[derive(Clone, Debug)]
pub struct LoginProperties {
    pub(super) mechanism: Secret,
    pub(super) jaas: Jaas,
    /// The keys that were given, each with its aliases.
    pub(super) values: Vec<(Names, Secret)>,
    pub(super) used: BTreeSet<Names>,
}

impl LoginProperties {
    /// `sasl.mechanism` in upper case. If that is absent it is `GSSAPI`, as in the Java client and librdkafka.
    pub fn mechanism(&self) -> &str {
        self.mechanism.expose()
    }

    /// The value of one of these keys, unless it is absent or empty. A key that is never asked for is
    /// [noted](super::Loaded::notes) as having no effect.
    ///
    /// - `sasl.username` and `sasl.password`
    /// - `sasl.login.callback.handler.class` and `sasl.client.callback.handler.class`
    /// - `sasl.kerberos.` and `service.name`, `principal` or `keytab`
    /// - `sasl.oauthbearer.` and `config`, `metadata.authentication.type`, `token.endpoint.url`, `client.id`,
    ///   `client.secret` or `scope`
    pub fn get(&mut self, key: &str) -> Option<String> {
        let (names, value) = self.values.iter().find(|(names, _)| names.contains(&key))?;
        self.used.insert(names);
        Some(value.expose().clone())
    }

    /// Takes an option of the JAAS login module. One that is left over fails the loading, since it may be misspelt.
    pub fn take_option(&mut self, name: &'static str) -> Option<String> {
        self.jaas.take(&[name]).map(|value| value.expose().clone())
    }

    pub(super) fn value(&self, names: Names) -> Option<Secret> {
        self.values.iter().find(|(given, _)| *given == names).map(|(_, value)| value.clone())
    }
}

type Read = dyn Fn(&mut LoginProperties) -> Result<Option<Sasl>, BoxError> + Send + Sync;

/// Loading keeps no state that a panic could leave half changed, so `Properties` is unwind safe.
#[derive(Clone)]
pub(super) struct LoginReader(Arc<AssertUnwindSafe<Box<Read>>>);

impl LoginReader {
    pub(super) fn new(read: Box<Read>) -> Self {
        Self(Arc::new(AssertUnwindSafe(read)))
    }
}

impl fmt::Debug for LoginReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("LoginReader")
    }
}

/// The first login that a reader makes. What the others asked for is not counted as used.
pub(super) fn ask(
    readers: &[LoginReader],
    login: &mut LoginProperties,
) -> Result<Option<Sasl>, BoxError> {
    for LoginReader(read) in readers {
        let mut attempt = login.clone();
        if let Some(sasl) = (read.0)(&mut attempt)? {
            *login = attempt;
            return Ok(Some(sasl));
        }
    }
    Ok(None)
}
