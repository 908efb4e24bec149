use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

use super::inputs::Inputs;
use super::{Reader, Selection};
use crate::client::{Client, Context};
use crate::config::{self, FetchSettings};
use crate::error::Result;
use crate::fetch::Fetcher;
use crate::position::{End, Isolation, Reset, Start};
use crate::topic::TopicPartition;

impl Client {
    /// Begins to build a [`Reader`], which reads topics or partitions without a group and commits
    /// nothing. Every partition is read from `from`.
    #[doc(alias("assign", "ConsumePartitions", "partition_client"))]
    pub fn reader(&self, what: impl Into<Selection>, from: Start) -> ReaderBuilder {
        ReaderBuilder {
            context: self.context.clone(),
            selection: what.into(),
            from,
            starts: BTreeMap::new(),
            until: None,
            settings: ReaderSettings { fetch: FetchSettings::new(self.context.config()) },
        }
    }
}

/// The settings of a [`Reader`], from [`Client::reader`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ReaderBuilder {
    context: Context,
    selection: Selection,
    from: Start,
    starts: BTreeMap<TopicPartition, Start>,
    until: Option<End>,
    settings: ReaderSettings,
}

/// Keeps `fetch` where a consumer's builder does, so that the two share its setters.
#[derive(Clone, Debug)]
struct ReaderSettings {
    fetch: FetchSettings,
}

impl ReaderBuilder {
    /// Ends each partition at `end`. Without one, reading goes on until the client stops.
    #[doc(alias("enable.partition.eof", "endOffsets"))]
    pub fn until(mut self, end: End) -> Self {
        self.until = Some(end);
        self
    }

    /// Gives some of the selected partitions starts of their own, such as saved
    /// [`Position`](crate::Position)s.
    #[doc(alias("seek", "set_partition_offset"))]
    pub fn starts<S: Into<Start>>(
        mut self,
        starts: impl IntoIterator<Item = (TopicPartition, S)>,
    ) -> Self {
        self.starts.extend(starts.into_iter().map(|(partition, start)| (partition, start.into())));
        self
    }

    config::fetch_setters!();

    /// Finds the partitions, and their starts and ends. So a record that is written after this
    /// returns is read from [`Start::Latest`], and is not read until [`End::Latest`].
    ///
    /// # Errors
    ///
    /// Fails on an invalid setting; if a topic or partition does not exist, since a reader never
    /// creates one; and if a start or an end is not found within the
    /// [operation timeout](crate::Config::operation_timeout).
    ///
    /// # Cancel safety
    ///
    /// Cancelling leaves nothing running.
    pub async fn build(self) -> Result<Reader> {
        let fetcher = Fetcher::spawn(&self.context, self.settings.fetch.clone(), None)?;
        let (offer_sender, offers) = mpsc::unbounded_channel();
        let inputs = Arc::new(Inputs::new(&self.context, &fetcher, self.until, &offer_sender));
        inputs.add(&self.selection, self.from, &self.starts).await?;
        if self.until.is_none() {
            self.context.spawn(Arc::clone(&inputs).discover(offer_sender));
        }
        Ok(Reader { fetcher, inputs, offers, polls_until_offer_check: 0, is_finished: false })
    }
}
