//! One rule, and what it applies to.

use std::fmt;

use super::{AclOperation, PatternType, Permission, ResourceType};

/// A rule that allows or denies one principal one operation.
///
/// ```
/// use tidegate::admin::{Acl, AclOperation, AclResource};
///
/// let acl = Acl::allow("User:billing", AclOperation::READ, AclResource::topic("pay.").prefixed());
/// assert_eq!(acl.to_string(), "ALLOW User:billing from * to READ TOPIC `pay.` (PREFIXED)");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[doc(alias = "AclBinding", alias = "AccessControlEntry")]
pub struct Acl {
    pub(super) resource: AclResource,
    pub(super) principal: String,
    pub(super) host: String,
    pub(super) operation: AclOperation,
    pub(super) permission: Permission,
}

impl Acl {
    /// Allows a principal, such as `User:billing` or `User:*`, an operation from any host.
    pub fn allow(principal: impl Into<String>, operation: AclOperation, on: AclResource) -> Self {
        Self {
            resource: on,
            principal: principal.into(),
            host: "*".into(),
            operation,
            permission: Permission::ALLOW,
        }
    }

    /// Denies a principal an operation from any host.
    pub fn deny(principal: impl Into<String>, operation: AclOperation, on: AclResource) -> Self {
        Self { permission: Permission::DENY, ..Self::allow(principal, operation, on) }
    }

    /// Limits the rule to clients at one IP address.
    #[must_use]
    pub fn with_host(self, host: impl Into<String>) -> Self {
        Self { host: host.into(), ..self }
    }

    /// What it protects.
    pub fn resource(&self) -> &AclResource {
        &self.resource
    }

    /// Whom it applies to.
    pub fn principal(&self) -> &str {
        &self.principal
    }

    /// The address that it applies to, or `*` for all.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// What it allows or denies.
    pub fn operation(&self) -> AclOperation {
        self.operation
    }

    /// Whether it allows or denies.
    pub fn permission(&self) -> Permission {
        self.permission
    }
}

impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { resource, principal, host, operation, permission } = self;
        write!(f, "{permission} {principal} from {host} to {operation} {resource}")
    }
}

/// What an ACL protects. The name `*` stands for every resource of its type.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[doc(alias = "ResourcePattern")]
pub struct AclResource {
    pub(super) resource_type: ResourceType,
    pub(super) name: String,
    pub(super) pattern_type: PatternType,
}

impl AclResource {
    /// The resource of this type and name.
    pub fn new(resource_type: ResourceType, name: impl Into<String>) -> Self {
        Self { resource_type, name: name.into(), pattern_type: PatternType::LITERAL }
    }

    /// A topic.
    pub fn topic(name: impl Into<String>) -> Self {
        Self::new(ResourceType::TOPIC, name)
    }

    /// A group.
    pub fn group(id: impl Into<String>) -> Self {
        Self::new(ResourceType::GROUP, id)
    }

    /// The cluster as a whole.
    pub fn cluster() -> Self {
        Self::new(ResourceType::CLUSTER, "kafka-cluster")
    }

    /// Every resource whose name begins with this one's.
    #[must_use]
    pub fn prefixed(self) -> Self {
        Self { pattern_type: PatternType::PREFIXED, ..self }
    }

    /// The kind of resource.
    pub fn resource_type(&self) -> ResourceType {
        self.resource_type
    }

    /// The name, or the beginning of names.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How the name is read.
    pub fn pattern_type(&self) -> PatternType {
        self.pattern_type
    }
}

impl fmt::Display for AclResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} `{}` ({})", self.resource_type, self.name, self.pattern_type)
    }
}
