//! The flags that name the parts of an ACL.

use anyhow::Result;
use clap::{ArgGroup, Args, ValueEnum};
use tidegate::admin::{Acl, AclFilter, AclOperation, AclResource, Admin, Permission, ResourceType};

#[derive(Debug, Args)]
pub(crate) struct Filter {
    /// Only those that name this principal, such as User:app
    #[arg(long, value_name = "NAME")]
    principal: Option<String>,
    /// Only those that name this operation
    #[arg(long = "operation", value_name = "OP", value_delimiter = ',')]
    operations: Vec<Operation>,
    /// Only those that name this host
    #[arg(long, value_name = "IP")]
    host: Option<String>,
    /// Only those that allow
    #[arg(long, conflicts_with = "deny")]
    allow: bool,
    /// Only those that deny
    #[arg(long)]
    deny: bool,
    #[command(flatten)]
    resource: Resource,
}

impl Filter {
    /// The matching ACLs that were created with exactly the resource.
    pub(super) async fn exact(&self, admin: &Admin) -> Result<Vec<Acl>> {
        let all = AclFilter::all();
        self.list(admin, self.resource.get().into_iter().fold(all, AclFilter::resource)).await
    }

    /// The matching ACLs that apply to the resource.
    pub(super) async fn covering(&self, admin: &Admin) -> Result<Vec<Acl>> {
        match self.resource.get() {
            Some(it) if !self.resource.prefixed => {
                self.list(admin, AclFilter::all().covering(it.resource_type(), it.name())).await
            }
            _ => self.exact(admin).await,
        }
    }

    async fn list(&self, admin: &Admin, mut filter: AclFilter) -> Result<Vec<Acl>> {
        if let Some(principal) = &self.principal {
            filter = filter.principal(principal);
        }
        if let Some(host) = &self.host {
            filter = filter.host(host);
        }
        if self.allow || self.deny {
            filter =
                filter.permission(if self.deny { Permission::DENY } else { Permission::ALLOW });
        }
        let mut acls = admin.list_acls(filter).await?;
        if !self.operations.is_empty() {
            acls.retain(|acl| self.operations.iter().any(|&it| acl.operation() == it.into()));
        }
        Ok(acls)
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Resource")]
#[command(group = ArgGroup::new("named").conflicts_with("cluster"))]
pub(super) struct Resource {
    /// A topic, or * for all
    #[arg(short, long, group = "named")]
    topic: Option<String>,
    /// A group, or * for all
    #[arg(long, group = "named")]
    group: Option<String>,
    /// A transactional id, or * for all
    #[arg(long, value_name = "ID", group = "named")]
    transactional_id: Option<String>,
    /// The cluster as a whole
    #[arg(long)]
    cluster: bool,
    /// Take the name as a prefix
    #[arg(long, requires = "named", conflicts_with = "cluster")]
    prefixed: bool,
}

impl Resource {
    pub(super) fn get(&self) -> Option<AclResource> {
        let resource = match self {
            Self { topic: Some(name), .. } => AclResource::topic(name),
            Self { group: Some(id), .. } => AclResource::group(id),
            Self { transactional_id: Some(id), .. } => {
                AclResource::new(ResourceType::TRANSACTIONAL_ID, id)
            }
            _ => return self.cluster.then(AclResource::cluster),
        };
        Some(if self.prefixed { resource.prefixed() } else { resource })
    }
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(super) enum Operation {
    All,
    Read,
    Write,
    Create,
    Delete,
    Alter,
    Describe,
    ClusterAction,
    DescribeConfigs,
    AlterConfigs,
    IdempotentWrite,
}

impl From<Operation> for AclOperation {
    fn from(operation: Operation) -> Self {
        match operation {
            Operation::All => Self::ALL,
            Operation::Read => Self::READ,
            Operation::Write => Self::WRITE,
            Operation::Create => Self::CREATE,
            Operation::Delete => Self::DELETE,
            Operation::Alter => Self::ALTER,
            Operation::Describe => Self::DESCRIBE,
            Operation::ClusterAction => Self::CLUSTER_ACTION,
            Operation::DescribeConfigs => Self::DESCRIBE_CONFIGS,
            Operation::AlterConfigs => Self::ALTER_CONFIGS,
            Operation::IdempotentWrite => Self::IDEMPOTENT_WRITE,
        }
    }
}
