//! Gathering the transactional ids of every broker.

use tidegate_wire::protocol::messages::list_transactions::ListTransactionsRequest;

use super::TransactionState;
use crate::admin::dispatch::{BrokerConnection, Item, ItemResults, Route};
use crate::error::Result;

/// A transactional id, in brief.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TransactionListing {
    id: String,
    producer_id: i64,
    state: TransactionState,
}

impl TransactionListing {
    /// The transactional id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The number by which partitions know its producer.
    pub fn producer_id(&self) -> i64 {
        self.producer_id
    }

    /// How far its latest transaction has got.
    pub fn state(&self) -> TransactionState {
        self.state
    }
}

/// One item, not one for each broker: when a broker fails, its ids move to those that have answered
/// already, so all must be asked again.
#[derive(PartialEq)]
pub(super) struct ListTransactions;

impl Item for ListTransactions {
    type Key = ();
    type Value = Vec<TransactionListing>;
    const WRITES: bool = false;

    fn key(&self) {}

    fn action(&self) -> String {
        "list transactions".into()
    }

    fn route(&self) -> Route<'_> {
        Route::ANY
    }

    async fn send(broker: &BrokerConnection<'_>, _: &[&Self]) -> Result<ItemResults<Self>> {
        let request = ListTransactionsRequest::default();
        let replies = broker.send_to_all(request, |reply| reply.error_code).await?;
        let entries = replies.into_iter().flat_map(|reply| reply.transaction_states);
        let mut listings = Vec::from_iter(entries.map(|entry| TransactionListing {
            id: entry.transactional_id,
            producer_id: entry.producer_id,
            state: TransactionState::parse(&entry.transaction_state),
        }));
        listings.sort_by(|a, b| a.id.cmp(&b.id));
        listings.dedup_by(|a, b| a.id == b.id);
        Ok(vec![((), Ok(listings))])
    }
}
