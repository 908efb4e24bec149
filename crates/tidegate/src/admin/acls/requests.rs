//! Listing, creating and deleting ACLs. Brokers answer these by position rather than by key.

use tidegate_wire::protocol::messages::create_acls::{AclCreation, CreateAclsRequest};
use tidegate_wire::protocol::messages::delete_acls::{
    DeleteAclsFilter, DeleteAclsFilterResult, DeleteAclsRequest,
};
use tidegate_wire::protocol::messages::describe_acls::DescribeAclsRequest;

use super::{Acl, AclFilter, AclOperation, AclResource, PatternType, Permission, ResourceType};
use crate::admin::dispatch::{BrokerConnection, Item, ItemResults, Route};
use crate::error::Result;

#[derive(PartialEq)]
pub(super) struct DescribeAcls(pub(super) AclFilter);

impl Item for DescribeAcls {
    type Key = ();
    type Value = Vec<Acl>;
    const WRITES: bool = false;

    fn key(&self) {}

    fn action(&self) -> String {
        "list ACLs".into()
    }

    fn route(&self) -> Route<'_> {
        Route::ANY
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        let filter = items[0].0.clone();
        let request = DescribeAclsRequest {
            resource_type_filter: filter.resource_type.get(),
            resource_name_filter: filter.name,
            pattern_type_filter: filter.pattern_type.get(),
            principal_filter: filter.principal,
            host_filter: filter.host,
            operation: filter.operation.get(),
            permission_type: filter.permission.get(),
        };
        let reply = broker.send(request).await?;
        broker.check(reply.error_code, reply.error_message.as_deref())?;

        let mut acls = Vec::new();
        for entry in reply.resources {
            let resource = resource(entry.resource_type, entry.resource_name, entry.pattern_type);
            acls.extend(entry.acls.into_iter().map(|rule| Acl {
                resource: resource.clone(),
                principal: rule.principal,
                host: rule.host,
                operation: AclOperation::new(rule.operation),
                permission: Permission::new(rule.permission_type),
            }));
        }
        acls.sort();
        Ok(vec![((), Ok(acls))])
    }
}

#[derive(PartialEq)]
pub(super) struct CreateAcl(pub(super) Acl);

impl Item for CreateAcl {
    type Key = Acl;
    type Value = ();
    const WRITES: bool = true;

    fn key(&self) -> Acl {
        self.0.clone()
    }

    fn action(&self) -> String {
        format!("create the ACL {}", self.0)
    }

    fn route(&self) -> Route<'_> {
        Route::CONTROLLER
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        let creations = Self::keys(items).into_iter().map(|acl| AclCreation {
            resource_type: acl.resource.resource_type.get(),
            resource_name: acl.resource.name,
            resource_pattern_type: acl.resource.pattern_type.get(),
            principal: acl.principal,
            host: acl.host,
            operation: acl.operation.get(),
            permission_type: acl.permission.get(),
        });
        let request = CreateAclsRequest { creations: creations.collect() };
        let results = broker.send(request).await?.results;
        let outcomes = results
            .iter()
            .map(|entry| broker.check(entry.error_code, entry.error_message.as_deref()));
        Ok(Self::keys(items).into_iter().zip(outcomes).collect())
    }
}

#[derive(PartialEq)]
pub(super) struct DeleteAcls(pub(super) AclFilter);

impl Item for DeleteAcls {
    type Key = AclFilter;
    type Value = Vec<Acl>;
    const WRITES: bool = true;

    fn key(&self) -> AclFilter {
        self.0.clone()
    }

    fn action(&self) -> String {
        "delete ACLs".into()
    }

    fn route(&self) -> Route<'_> {
        Route::CONTROLLER
    }

    fn is_conclusive(deleted: &Vec<Acl>) -> bool {
        !deleted.is_empty()
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        let filters = Self::keys(items).into_iter().map(|filter| DeleteAclsFilter {
            resource_type_filter: filter.resource_type.get(),
            resource_name_filter: filter.name,
            pattern_type_filter: filter.pattern_type.get(),
            principal_filter: filter.principal,
            host_filter: filter.host,
            operation: filter.operation.get(),
            permission_type: filter.permission.get(),
        });
        let request = DeleteAclsRequest { filters: filters.collect() };
        let results = broker.send(request).await?.filter_results;
        let outcomes = results.into_iter().map(|entry| deleted(broker, entry));
        Ok(Self::keys(items).into_iter().zip(outcomes).collect())
    }
}

fn deleted(broker: &BrokerConnection<'_>, filter: DeleteAclsFilterResult) -> Result<Vec<Acl>> {
    broker.check(filter.error_code, filter.error_message.as_deref())?;
    let mut acls = Vec::new();
    for entry in filter.matching_acls {
        broker.check(entry.error_code, entry.error_message.as_deref())?;
        acls.push(Acl {
            resource: resource(entry.resource_type, entry.resource_name, entry.pattern_type),
            principal: entry.principal,
            host: entry.host,
            operation: AclOperation::new(entry.operation),
            permission: Permission::new(entry.permission_type),
        });
    }
    acls.sort();
    Ok(acls)
}

fn resource(resource_type: i8, name: String, pattern_type: i8) -> AclResource {
    let pattern_type = PatternType::new(pattern_type);
    AclResource { resource_type: ResourceType::new(resource_type), name, pattern_type }
}
