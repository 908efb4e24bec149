use std::fmt;

use super::section::OtherKeys;
use super::table::Location;
use crate::config::{Config, KeyHash, Partitioning};
use crate::position::Start;

/// What [`Properties`](super::Properties) said. It converts into its [`Config`], so it can be given to
/// [`Client::connect`](crate::Client::connect).
#[derive(Clone, Debug)]
pub struct Loaded {
    pub(super) config: Config,
    pub(super) group_id: Option<String>,
    pub(super) start: Option<Start>,
    pub(super) transactional_id: Option<String>,
    pub(super) notes: Vec<Note>,
    pub(super) other_keys: OtherKeys,
}

impl Loaded {
    /// A copy of the configuration, to use or to change further.
    pub fn config(&self) -> Config {
        self.config.clone()
    }

    /// `group.id`, to pass on when you build a consumer.
    #[doc(alias = "group.id")]
    pub fn group_id(&self) -> Option<&str> {
        self.group_id.as_deref()
    }

    /// Where `auto.offset.reset` says that a new group starts, to pass on when you build a consumer.
    ///
    /// If the key is absent, this is the latest offset for properties of a known [origin](super::Origin), and `None`
    /// for others. It is also `None` if the key asks for an error.
    #[doc(alias = "auto.offset.reset")]
    pub fn start(&self) -> Option<Start> {
        self.start
    }

    /// `transactional.id`, to pass on when you build a transactional producer. An ordinary producer does not use it.
    #[doc(alias = "transactional.id")]
    pub fn transactional_id(&self) -> Option<&str> {
        self.transactional_id.as_deref()
    }

    /// The hash by which producers place keys, whether a key such as `partitioner` chose it or not. It is `None` if
    /// they ignore keys.
    pub fn key_hash(&self) -> Option<KeyHash> {
        match self.config.producer.partitioner {
            Partitioning::KeyHash(hash) => Some(hash),
            Partitioning::Custom(_) => None,
        }
    }

    /// The keys that were understood and have no effect, in their order. They are also logged at the info level.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }
}

impl From<Loaded> for Config {
    fn from(loaded: Loaded) -> Self {
        loaded.config
    }
}

/// A key that has no effect. `Display` says where it is, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub(super) location: Location,
    pub(super) key: String,
    pub(super) reason: String,
}

impl Note {
    /// The key, in lower case.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The line on which it starts, counted from 1, unless it was given as a pair.
    pub fn line(&self) -> Option<usize> {
        self.location.line
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}`{}` has no effect: {}", self.location, self.key, self.reason)
    }
}
