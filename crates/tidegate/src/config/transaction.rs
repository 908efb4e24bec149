//! The settings that a transactional producer has beside those of any producer.

use std::time::Duration;

use super::macros::settings;
use super::require;
use crate::error::Result;

settings! {
    #[derive(Clone, Debug)]
    pub(crate) struct TransactionSettings {}

    macro transaction_setters(self.transaction) {
        /// How long after its first record the coordinator aborts a transaction, and so how long a
        /// producer that has died can hold up readers. Default: 60 seconds.
        ///
        /// A live producer aborts by itself at nine tenths of this.
        #[doc(alias = "transaction.timeout.ms")]
        transaction_timeout: Duration = Duration::from_secs(60),
    }
}

impl TransactionSettings {
    pub(crate) fn check(&self) -> Result<()> {
        require(
            self.transaction_timeout >= Duration::from_millis(1),
            "transaction_timeout must be at least 1 ms",
        )
    }
}
