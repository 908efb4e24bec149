//! Client quotas.

mod entity;

use std::collections::BTreeMap;

pub use entity::QuotaEntity;
use tidegate_wire::protocol::messages::alter_client_quotas::{
    AlterClientQuotasRequest, EntityData, EntryData, OpData,
};
use tidegate_wire::protocol::messages::describe_client_quotas::{
    ComponentData, DescribeClientQuotasRequest,
};

use super::dispatch::{BrokerConnection, Item, ItemResults, Route};
use super::{Admin, Operation, Outcomes};
use crate::error::Result;

const MATCH_NAME: i8 = 0;
const MATCH_DEFAULT: i8 = 1;

impl Admin {
    /// The quotas of every entity that has all the parts of `filter`, in order. An entity without
    /// parts lists them all.
    ///
    /// # Errors
    ///
    /// Fails as [`Unsupported`](crate::ErrorKind::Unsupported) before Kafka 2.6.
    ///
    /// # Cancel safety
    ///
    /// Cancelling changes nothing.
    #[doc(alias = "describeClientQuotas")]
    pub fn list_quotas(&self, filter: QuotaEntity) -> Operation<Result<Vec<Quota>>> {
        self.dispatch_one(DescribeClientQuotas(filter))
    }

    /// Sets and unsets quotas, which reach the brokers a moment later. It takes Kafka 2.6 or later.
    ///
    /// # Errors
    ///
    /// An unknown name or a bad value fails with the broker's explanation.
    ///
    /// # Cancel safety
    ///
    /// Cancelling ends the retries, but what has been sent may still take effect.
    #[doc(alias = "alterClientQuotas")]
    pub fn alter_quotas(
        &self,
        changes: impl IntoIterator<Item = QuotaChange>,
    ) -> Operation<Outcomes<QuotaEntity, ()>> {
        self.dispatch_all(changes.into_iter().map(AlterClientQuotas))
    }
}

/// The limits that are set on one entity.
#[derive(Clone, Debug, PartialEq)]
pub struct Quota {
    entity: QuotaEntity,
    limits: BTreeMap<String, f64>,
}

impl Quota {
    /// Whom they apply to.
    pub fn entity(&self) -> &QuotaEntity {
        &self.entity
    }

    /// The limits, by names such as `producer_byte_rate`.
    pub fn limits(&self) -> &BTreeMap<String, f64> {
        &self.limits
    }
}

/// Changes to the limits on one entity. Of two changes to one name, the later counts.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
#[doc(alias = "ClientQuotaAlteration")]
pub struct QuotaChange {
    entity: QuotaEntity,
    limits: BTreeMap<String, Option<f64>>,
}

impl QuotaChange {
    /// No changes yet.
    pub fn new(entity: QuotaEntity) -> Self {
        Self { entity, limits: BTreeMap::new() }
    }

    /// Sets a limit, such as `producer_byte_rate`, `consumer_byte_rate` or `request_percentage`.
    pub fn set(mut self, name: impl Into<String>, limit: f64) -> Self {
        self.limits.insert(name.into(), Some(limit));
        self
    }

    /// Removes a limit.
    pub fn unset(mut self, name: impl Into<String>) -> Self {
        self.limits.insert(name.into(), None);
        self
    }
}

#[derive(PartialEq)]
struct DescribeClientQuotas(QuotaEntity);

impl Item for DescribeClientQuotas {
    type Key = ();
    type Value = Vec<Quota>;
    const WRITES: bool = false;

    fn key(&self) {}

    fn action(&self) -> String {
        "list quotas".into()
    }

    fn route(&self) -> Route<'_> {
        Route::ANY
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        let QuotaEntity(parts) = items[0].0.clone();
        let components = parts.into_iter().map(|(entity_type, name)| {
            let match_type = if name.is_some() { MATCH_NAME } else { MATCH_DEFAULT };
            ComponentData { entity_type, match_type, r#match: name }
        });
        let request =
            DescribeClientQuotasRequest { components: components.collect(), strict: false };
        let reply = broker.send(request).await?;
        broker.check(reply.error_code, reply.error_message.as_deref())?;

        let quotas = reply.entries.into_iter().flatten().map(|entry| {
            let parts = entry.entity.into_iter().map(|part| (part.entity_type, part.entity_name));
            let limits = entry.values.into_iter().map(|limit| (limit.key, limit.value));
            Quota { entity: QuotaEntity(parts.collect()), limits: limits.collect() }
        });
        let mut quotas = Vec::from_iter(quotas);
        quotas.sort_by(|a, b| a.entity.cmp(&b.entity));
        Ok(vec![((), Ok(quotas))])
    }
}

#[derive(PartialEq)]
struct AlterClientQuotas(QuotaChange);

impl Item for AlterClientQuotas {
    type Key = QuotaEntity;
    type Value = ();
    const WRITES: bool = true;

    fn key(&self) -> QuotaEntity {
        self.0.entity.clone()
    }

    fn action(&self) -> String {
        format!("change the quotas of {}", self.0.entity)
    }

    fn route(&self) -> Route<'_> {
        Route::CONTROLLER
    }

    fn problem(&self) -> Option<&'static str> {
        let mut limits = self.0.limits.values().flatten();
        limits.any(|limit| !limit.is_finite()).then_some("a limit must be a finite number")
    }

    async fn send(broker: &BrokerConnection<'_>, items: &[&Self]) -> Result<ItemResults<Self>> {
        let entries = items.iter().map(|item| request_entry(item.0.clone())).collect();
        let request = AlterClientQuotasRequest { entries, validate_only: false };
        let entries = broker.send(request).await?.entries;
        let item_results = entries.into_iter().map(|entry| {
            let parts = entry.entity.into_iter().map(|part| (part.entity_type, part.entity_name));
            let result = broker.check(entry.error_code, entry.error_message.as_deref());
            (QuotaEntity(parts.collect()), result)
        });
        Ok(item_results.collect())
    }
}

fn request_entry(QuotaChange { entity, limits }: QuotaChange) -> EntryData {
    let part = |(entity_type, entity_name)| EntityData { entity_type, entity_name };
    let ops = limits.into_iter().map(|(key, limit)| OpData {
        key,
        value: limit.unwrap_or_default(),
        remove: limit.is_none(),
    });
    EntryData { entity: entity.0.into_iter().map(part).collect(), ops: ops.collect() }
}
