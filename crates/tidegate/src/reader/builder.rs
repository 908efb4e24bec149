use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::timeout_at;

use super::discovery::Discovery;
use super::{Reader, Selection};
use crate::client::{Client, Context, Role};
use crate::cluster::Topic;
use crate::config::{self, FetchSettings};
use crate::error::{Error, ErrorKind, Result};
use crate::fetch::{Fetcher, PartitionSource};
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
        let stopping = self.context.shutdown_guard(Role::Input)?.ending();
        let cluster = self.context.cluster();
        let names = self.topic_names()?;
        let watcher = cluster.watcher();
        let interests: Vec<_> = names.iter().map(|name| watcher.track(name, false)).collect();
        let topics = cluster.resolve(&names).await?;

        let mut sources = Vec::new();
        for partition in self.selected_partitions(&topics)? {
            sources.push(self.add_source(&fetcher, partition));
        }
        self.await_offset_lookups(&mut sources).await?;

        // It never holds more than there are partitions.
        let (offer_sender, offers) = mpsc::unbounded_channel();
        for source in sources {
            // The receiver is still here, so this cannot fail.
            _ = offer_sender.send(source);
        }
        if self.until.is_none() {
            let whole_topics =
                topics.iter().filter(|topic| self.selection.topics.contains(&topic.name));
            let discovery =
                Discovery::new(fetcher.clone(), whole_topics, self.from, interests, offer_sender);
            self.context.spawn(discovery.run(cluster.clone(), watcher, stopping));
        }
        Ok(Reader { fetcher, offers, polls_until_offer_check: 0, is_finished: false })
    }

    fn topic_names(&self) -> Result<Vec<Arc<str>>> {
        let Selection { topics, partitions } = &self.selection;
        let of_partitions = partitions.iter().map(|partition| &partition.topic);
        let names: BTreeSet<_> = topics.iter().chain(of_partitions).cloned().collect();
        if names.is_empty() {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "a reader needs a topic or a partition",
            ));
        }
        Ok(names.into_iter().collect())
    }

    /// Every selected partition. `topics` are in the order of their names.
    fn selected_partitions(&self, topics: &[Arc<Topic>]) -> Result<BTreeSet<TopicPartition>> {
        let mut partitions = self.selection.partitions.clone();
        for partition in &partitions {
            let topic = &topics[topics.partition_point(|topic| topic.name < partition.topic)];
            if topic.partition(partition.partition).is_none() {
                let count = topic.partitions.len();
                let message =
                    format!("{partition} does not exist; its topic has {count} partitions");
                return Err(
                    Error::new(ErrorKind::UnknownTopic, message).at_partition(partition.clone())
                );
            }
        }
        for topic in topics.iter().filter(|topic| self.selection.topics.contains(&topic.name)) {
            for index in (0..).take(topic.partitions.len()) {
                partitions.insert(TopicPartition::new(Arc::clone(&topic.name), index));
            }
        }
        for partition in self.starts.keys() {
            if !partitions.contains(partition) {
                let message =
                    format!("{partition} was given a start, but is not among those selected");
                let error = Error::new(ErrorKind::InvalidInput, message);
                return Err(error.at_partition(partition.clone()));
            }
        }
        Ok(partitions)
    }

    fn add_source(&self, fetcher: &Fetcher, partition: TopicPartition) -> PartitionSource {
        let start = self.start_of(&partition);
        let mut source = fetcher.add(partition, self.until);
        source.seek(start);
        source
    }

    fn start_of(&self, partition: &TopicPartition) -> Start {
        self.starts.get(partition).copied().unwrap_or(self.from)
    }

    /// Waits for the starts and ends that depend on when they are looked up.
    async fn await_offset_lookups(&self, sources: &mut [PartitionSource]) -> Result<()> {
        let deadline = self.context.cluster().operation_deadline();
        for source in sources {
            if self.until.is_none() && self.start_of(source.partition()) == Start::Earliest {
                continue;
            }
            if timeout_at(deadline, poll_fn(|cx| source.poll_located(cx))).await.is_err() {
                let partition = source.partition().clone();
                let message =
                    format!("timed out looking up the start or end offset of {partition}");
                let error = Error::new(ErrorKind::Timeout, message).at_partition(partition);
                return Err(error.caused_by_any(source.last_error()));
            }
        }
        Ok(())
    }
}
