//! Writing records and committing offsets as one.
//!
//! Records go through an ordinary producer, and Acks stay with their consumers. The
//! [`machine`] decides what to ask of the coordinator and what its answers mean for both, and a
//! [`driver`] task carries that out, so that no handle has to be polled.

mod builder;
mod driver;
mod handle;
mod machine;
mod requests;
mod shared;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, timeout, timeout_at};

pub use self::builder::TransactionalBuilder;
pub use self::handle::Transaction;
use self::machine::TransactionMachine;
use self::shared::Shared;
use crate::error::Result;
use crate::time::after;

/// Writes records, and commits the offsets of their inputs, all or nothing. Made by
/// [`Client::transactional`](crate::Client::transactional).
///
/// ```no_run
/// # async fn run(client: tidegate::Client) -> tidegate::Result<()> {
/// use tidegate::{ErrorKind, Limit, Record, Start};
///
/// let mut output = client.transactional("copy-1").build().await?;
/// let mut input = client.consumer("copy", "in", Start::Earliest).build().await?.merged();
///
/// while let Some((batch, ack)) = input.recv_batch(Limit::default()).await? {
///     let mut transaction = output.begin().await?;
///     transaction.include(ack);
///     for message in &batch {
///         transaction.send(Record::to("out").value(message.value())).await?;
///     }
///     match transaction.commit().await {
///         Err(error) if error.kind() == ErrorKind::Aborted => eprintln!("reading again: {error}"),
///         outcome => outcome?,
///     }
/// }
/// # client.close().await }
/// ```
///
/// Dropping it does not block. A commit or abort that is under way goes on in the background for up
/// to the [close timeout](crate::Config::close_timeout), and [`Client::close`](crate::Client::close)
/// waits for it.
#[doc(alias("GroupTransactSession", "exactly-once", "EOS"))]
pub struct TransactionalProducer {
    id: Arc<str>,
    shared: Arc<Shared>,
    /// How long a call waits for the coordinator.
    operation_timeout: Duration,
    _alive: oneshot::Sender<()>,
}

impl TransactionalProducer {
    /// Waits until the last transaction is over, and begins the next. That asks nothing of a broker,
    /// unless a failure has made a new epoch necessary.
    ///
    /// After several forced aborts in a row it also backs off.
    ///
    /// # Errors
    ///
    /// Fails for good once the producer is [fenced](crate::ErrorKind::Fenced), refused by the
    /// coordinator or closed. If it only lacks the permission for a new epoch, the next call asks
    /// again. If the last transaction is not over within the
    /// [operation timeout](crate::Config::operation_timeout), it fails with
    /// [`OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown) for a commit and
    /// [`Timeout`](crate::ErrorKind::Timeout) otherwise, and may be called again.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, no transaction has begun.
    #[doc(alias("beginTransaction", "begin_transaction", "BeginTransaction"))]
    pub async fn begin(&mut self) -> Result<Transaction<'_>> {
        self.until_ready("begin a transaction as", TransactionMachine::begin).await?;
        Ok(Transaction::new(self))
    }

    /// Waits for the outcome of the latest transaction: what its [`commit`](Transaction::commit) would
    /// return now. Use it after a commit that was cancelled, or whose outcome was unknown.
    ///
    /// # Errors
    ///
    /// As for [`commit`](Transaction::commit).
    ///
    /// # Cancel safety
    ///
    /// Cancelling only ends the wait.
    pub async fn verdict(&mut self) -> Result<()> {
        self.until_complete().await;
        self.shared.update_from_handle(|state, _| {
            state.is_unreported &= state.machine.is_committing();
            state.machine.outcome()
        })
    }

    async fn until_complete(&self) {
        self.until_decided().await;
        let complete = self.shared.until(|machine, _| machine.is_complete().then_some(()));
        let _ = timeout(self.operation_timeout, complete).await;
    }

    async fn until_ready(
        &self,
        verb: &str,
        probe: impl FnMut(&mut TransactionMachine, Instant) -> Option<Result<()>>,
    ) -> Result<()> {
        self.until_decided().await;
        let deadline = after(Instant::now(), self.operation_timeout);
        let waiting = BeginWait::new(&self.shared, deadline);
        let readiness = timeout_at(deadline, self.shared.until(probe)).await;
        drop(waiting);
        self.shared
            .update_from_handle(|state, _| state.is_unreported &= state.machine.is_committing());
        readiness
            .unwrap_or_else(|_| Err(self.shared.read(TransactionMachine::not_ready_error)))
            .map_err(|error| error.context(format!("cannot {verb} transactional id `{}`", self.id)))
    }

    /// The transaction timeout bounds this wait. Only a transaction that was leaked can still be open.
    async fn until_decided(&self) {
        self.shared.update_from_handle(|state, _| state.machine.on_abort());
        self.shared.until(|machine, _| machine.is_decided().then_some(())).await;
    }
}

/// Lets the machine raise the epoch for as long as it lives.
struct BeginWait<'a>(&'a Shared);

impl<'a> BeginWait<'a> {
    fn new(shared: &'a Shared, deadline: Instant) -> Self {
        shared.update_from_handle(|state, _| state.machine.set_begin_deadline(Some(deadline)));
        Self(shared)
    }
}

impl Drop for BeginWait<'_> {
    fn drop(&mut self) {
        self.0.update_from_handle(|state, _| state.machine.set_begin_deadline(None));
    }
}

impl fmt::Debug for TransactionalProducer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TransactionalProducer").field("id", &self.id).finish_non_exhaustive()
    }
}
