//! Whom a quota applies to.

use std::collections::BTreeMap;
use std::fmt;

const USER: &str = "user";
const CLIENT_ID: &str = "client-id";
const IP: &str = "ip";

/// Whom a quota applies to: a user, a client id, the two together, or an IP address.
///
/// A default stands for each of those that have no quota of their own.
///
/// ```
/// let entity = tidegate::admin::QuotaEntity::new().user("billing").default_client_id();
/// assert_eq!(entity.to_string(), "the default client-id, user `billing`");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[must_use]
#[doc(alias = "ClientQuotaEntity")]
pub struct QuotaEntity(pub(super) BTreeMap<String, Option<String>>);

impl QuotaEntity {
    /// An entity without parts yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names a user, without the `User:` of a principal.
    pub fn user(self, name: impl Into<String>) -> Self {
        self.with(USER, Some(name.into()))
    }

    /// Names the default user.
    pub fn default_user(self) -> Self {
        self.with(USER, None)
    }

    /// Names a client id.
    pub fn client_id(self, id: impl Into<String>) -> Self {
        self.with(CLIENT_ID, Some(id.into()))
    }

    /// Names the default client id.
    pub fn default_client_id(self) -> Self {
        self.with(CLIENT_ID, None)
    }

    /// Names an IP address.
    pub fn ip(self, address: impl Into<String>) -> Self {
        self.with(IP, Some(address.into()))
    }

    /// Names the default IP address.
    pub fn default_ip(self) -> Self {
        self.with(IP, None)
    }

    /// Each part's type (`client-id`, `ip` or `user`) and its name, which a default lacks.
    pub fn parts(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.0.iter().map(|(part, name)| (part.as_str(), name.as_deref()))
    }

    fn with(mut self, part: &str, name: Option<String>) -> Self {
        self.0.insert(part.to_owned(), name);
        self
    }
}

impl fmt::Display for QuotaEntity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.parts().map(|part| match part {
            (part, Some(name)) => format!("{part} `{name}`"),
            (part, None) => format!("the default {part}"),
        });
        f.pad(&if self.0.is_empty() { "nobody".into() } else { Vec::from_iter(parts).join(", ") })
    }
}
