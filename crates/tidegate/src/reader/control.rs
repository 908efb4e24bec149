use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use super::Selection;
use super::inputs::Inputs;
use crate::error::{Error, ErrorKind, Result};
use crate::position::Start;

/// Changes what a running [`Reader`](super::Reader) reads, from any task and in any of its shapes.
/// Calls that overlap take turns.
///
/// ```no_run
/// # async fn run(client: tidegate::Client) -> tidegate::Result<()> {
/// use tidegate::Start;
///
/// let reader = client.reader("orders", Start::Earliest).build().await?;
/// let control = reader.control();
/// let mut all = reader.merged();
/// control.add("refunds", Start::Latest).await?;
/// control.remove("orders").await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[doc(alias("incremental_assign", "AddConsumePartitions"))]
pub struct Control(pub(super) Weak<Inputs>);

impl Control {
    /// Has the reader offer these partitions too, from `from`, within the budget that it has. One
    /// that it is reading already stays where it is. A whole topic brings the partitions that are
    /// added to it later.
    ///
    /// # Errors
    ///
    /// Fails as [`build`](super::ReaderBuilder::build) does, and then adds nothing. It also fails if
    /// the reader has an [end](super::ReaderBuilder::until), or has been dropped.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, nothing has been added.
    pub async fn add(&self, what: impl Into<Selection>, from: Start) -> Result<()> {
        let inputs = self.inputs()?;
        if inputs.until.is_some() {
            let message = "a reader that has an end cannot gain partitions";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        inputs.add(&what.into(), from, &BTreeMap::new()).await
    }

    /// Stops reading these partitions, and frees their memory. Their streams return `None`, and a
    /// merge goes on without them. What is not being read is passed over.
    ///
    /// # Errors
    ///
    /// Fails if the reader has been dropped.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, nothing has been removed.
    #[doc(alias("incremental_unassign", "RemoveConsumePartitions"))]
    pub async fn remove(&self, what: impl Into<Selection>) -> Result<()> {
        self.inputs()?.remove(&what.into()).await;
        Ok(())
    }

    fn inputs(&self) -> Result<Arc<Inputs>> {
        self.0.upgrade().ok_or_else(|| Error::new(ErrorKind::Closed, "the reader has been dropped"))
    }
}
