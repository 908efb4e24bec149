//! Choosing among ACLs.

use super::{Acl, AclOperation, AclResource, PatternType, Permission, ResourceType};

/// In a filter, the code that matches every value of a field.
const ANY: i8 = 1;

/// In a filter, the pattern type that matches every pattern which covers the name.
const MATCH: i8 = 2;

/// Chooses ACLs to list or delete. It starts with all of them, and each method narrows it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[must_use]
#[doc(alias = "AclBindingFilter")]
pub struct AclFilter {
    pub(super) resource_type: ResourceType,
    pub(super) name: Option<String>,
    pub(super) pattern_type: PatternType,
    pub(super) principal: Option<String>,
    pub(super) host: Option<String>,
    pub(super) operation: AclOperation,
    pub(super) permission: Permission,
}

impl AclFilter {
    /// Every ACL in the cluster.
    pub fn all() -> Self {
        Self {
            resource_type: ResourceType::new(ANY),
            name: None,
            pattern_type: PatternType::new(ANY),
            principal: None,
            host: None,
            operation: AclOperation::new(ANY),
            permission: Permission::new(ANY),
        }
    }

    /// Those on resources of this type.
    pub fn resource_type(self, resource_type: ResourceType) -> Self {
        Self { resource_type, ..self }
    }

    /// Those that were created with exactly this resource.
    pub fn resource(self, resource: AclResource) -> Self {
        let AclResource { resource_type, name, pattern_type } = resource;
        Self { resource_type, name: Some(name), pattern_type, ..self }
    }

    /// Those that apply to the resource of this type and name: by name, by a prefix or by `*`.
    pub fn covering(self, resource_type: ResourceType, name: impl Into<String>) -> Self {
        let pattern_type = PatternType::new(MATCH);
        Self { resource_type, name: Some(name.into()), pattern_type, ..self }
    }

    /// Those that name exactly this principal.
    pub fn principal(self, principal: impl Into<String>) -> Self {
        Self { principal: Some(principal.into()), ..self }
    }

    /// Those that name exactly this host.
    pub fn host(self, host: impl Into<String>) -> Self {
        Self { host: Some(host.into()), ..self }
    }

    /// Those that name exactly this operation.
    pub fn operation(self, operation: AclOperation) -> Self {
        Self { operation, ..self }
    }

    /// Those that allow, or those that deny.
    pub fn permission(self, permission: Permission) -> Self {
        Self { permission, ..self }
    }
}

/// Matches that ACL and no other.
impl From<Acl> for AclFilter {
    fn from(acl: Acl) -> Self {
        Self::all()
            .resource(acl.resource)
            .principal(acl.principal)
            .host(acl.host)
            .operation(acl.operation)
            .permission(acl.permission)
    }
}
