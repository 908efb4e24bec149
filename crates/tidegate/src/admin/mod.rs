//! Administration: topics, replicas, configs, offsets, groups, transactions, ACLs, quotas and
//! SCRAM users.
//!
//! Start at [`Admin`].

mod acls;
mod brokers;
mod codes;
mod configs;
mod dispatch;
mod groups;
mod offset_spec;
mod offsets;
mod operation;
mod outcomes;
mod quotas;
mod replicas;
mod scram;
mod topics;
mod transactions;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;

pub use acls::{Acl, AclFilter, AclOperation, AclResource, PatternType, Permission, ResourceType};
pub use brokers::{Broker, ClusterDescription};
pub use configs::{ConfigChange, ConfigEntry, ConfigResource, ConfigSource};
pub use groups::{
    CommittedOffset, GroupDescription, GroupLag, GroupListing, GroupState, GroupType, Member,
    PartitionLag, ShareOffset,
};
pub use offset_spec::{FoundOffset, OffsetSpec};
pub use operation::Operation;
pub use outcomes::Outcomes;
pub use quotas::{Quota, QuotaChange, QuotaEntity};
pub use replicas::{Election, LogDir, Reassignment, Replica};
pub use scram::{NewScramCredential, ScramCredential, ScramMechanism};
pub use topics::{NewPartitions, NewTopic, PartitionDescription, TopicDescription, TopicId};
pub use transactions::{
    ProducerState, TransactionDescription, TransactionListing, TransactionState,
};

use crate::client::{Client, Context};
use crate::position::Isolation;

/// Inspects and changes a cluster. Made by [`Client::admin`], and cheap to clone.
///
/// A method that takes several items gives [`Outcomes`], with a result for each. Every item is
/// sent to the broker that must answer it, and tried again by itself until it has a result or the
/// [timeout](Self::timeout) has passed.
///
/// ```no_run
/// # async fn run(client: tidegate::Client) -> tidegate::Result<()> {
/// use tidegate::admin::NewTopic;
///
/// let admin = client.admin();
/// admin.create_topics([NewTopic::new("orders").partitions(12)]).await.all()?;
/// # Ok(()) }
/// ```
///
/// # Errors
///
/// Besides what each method names, any item can fail because an ACL is missing, on a broker that is too
/// old, or at the timeout. A change whose reply was lost is sent again. If it then fails, the kind
/// is [`OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown): "already exists" may be the work of
/// the first attempt.
///
/// # Cancel safety
///
/// Every method returns an [`Operation`], which does nothing until it is polled. Dropping it ends
/// the retries, but a change that has been sent may still take effect.
#[derive(Clone)]
#[doc(alias = "AdminClient", alias = "kadm")]
pub struct Admin {
    context: Context,
    timeout: Duration,
    isolation: Isolation,
    /// For the jitter of back-offs.
    rng: Arc<Mutex<Rng>>,
}

impl Client {
    /// A handle for administration, which shares this client's connections.
    #[doc(alias = "AdminClient")]
    pub fn admin(&self) -> Admin {
        Admin {
            context: self.context.clone(),
            timeout: self.context.config().operation_timeout,
            isolation: self.context.config().consumer.fetch.isolation,
            rng: Arc::new(Mutex::new(Rng::new())),
        }
    }
}

impl Admin {
    /// How long each operation may take, retries included. The default is the client's
    /// [operation timeout](crate::Config::operation_timeout).
    #[must_use]
    #[doc(alias = "default.api.timeout.ms")]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Where a log ends, for [`list_offsets`](Self::list_offsets) and [`lag`](Self::lag). By
    /// default that is the last stable offset, where a reader of committed records stops, unless
    /// the client's properties set `isolation.level`.
    #[must_use]
    #[doc(alias = "isolation.level")]
    pub fn isolation(self, isolation: Isolation) -> Self {
        Self { isolation, ..self }
    }
}

impl fmt::Debug for Admin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admin")
            .field("timeout", &self.timeout)
            .field("isolation", &self.isolation)
            .finish_non_exhaustive()
    }
}

/// An item for each name of a topic, group or user.
fn from_names<T>(names: impl IntoIterator<Item: AsRef<str>>, item: fn(String) -> T) -> Vec<T> {
    names.into_iter().map(|name| item(name.as_ref().to_owned())).collect()
}
