//! Access control lists.

mod acl;
mod filter;
mod requests;
mod types;

pub use acl::{Acl, AclResource};
pub use filter::AclFilter;
pub use types::{AclOperation, PatternType, Permission, ResourceType};

use super::{Admin, Operation, Outcomes};
use crate::error::Result;

impl Admin {
    /// The ACLs that match a filter, in order of resource.
    ///
    /// # Errors
    ///
    /// Fails as [`Unsupported`](crate::ErrorKind::Unsupported) if the cluster has no authorizer.
    ///
    /// # Cancel safety
    ///
    /// Cancelling changes nothing.
    #[doc(alias = "describeAcls", alias = "describe_acls")]
    pub fn list_acls(&self, filter: AclFilter) -> Operation<Result<Vec<Acl>>> {
        self.dispatch_one(requests::DescribeAcls(filter))
    }

    /// Creates ACLs, which reach the brokers a moment later. One that exists already is no error.
    ///
    /// # Errors
    ///
    /// Fails as [`Unsupported`](crate::ErrorKind::Unsupported) if the cluster has no authorizer.
    ///
    /// # Cancel safety
    ///
    /// Cancelling ends the retries, but what has been sent may still take effect.
    #[doc(alias = "createAcls")]
    pub fn create_acls(&self, acls: impl IntoIterator<Item = Acl>) -> Operation<Outcomes<Acl, ()>> {
        self.dispatch_all(acls.into_iter().map(requests::CreateAcl))
    }

    /// Deletes the ACLs that match each [`AclFilter`] or equal each [`Acl`], and gives them back.
    ///
    /// # Errors
    ///
    /// A filter fails if any of its matches could not be deleted, though others may have been.
    ///
    /// # Cancel safety
    ///
    /// Cancelling ends the retries, but what has been sent may still take effect.
    #[doc(alias = "deleteAcls")]
    pub fn delete_acls(
        &self,
        filters: impl IntoIterator<Item: Into<AclFilter>>,
    ) -> Operation<Outcomes<AclFilter, Vec<Acl>>> {
        self.dispatch_all(filters.into_iter().map(|filter| requests::DeleteAcls(filter.into())))
    }
}
