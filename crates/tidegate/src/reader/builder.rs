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
    pub fn until(mut self, end: End) -> Self {
        self.until = Some(end);
        self
    }

    /// Gives some of the selected partitions starts of their own, such as saved
    /// [`Position`](crate::Position)s.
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
        let interests: Vec<_> = names.iter().map(|name| cluster.track(name, false)).collect();
        let topics = cluster.resolve(&names).await?;

        let partitions = self.partitions(&topics)?.into_iter();
        let mut sources: Vec<_> =
            partitions.map(|partition| self.add(&fetcher, partition)).collect();
        self.locate(&mut sources).await?;

        // It never holds more than there are partitions.
        let (offer, offers) = mpsc::unbounded_channel();
        sources.into_iter().for_each(|source| _ = offer.send(source));
        if self.until.is_none() {
            let whole = topics.iter().filter(|topic| self.selection.topics.contains(&topic.name));
            let discovery = Discovery::new(fetcher.clone(), whole, self.from, interests, offer);
            self.context.spawn(discovery.run(cluster.watch(), stopping));
        }
        Ok(Reader { fetcher, offers, until_next_look: 0 })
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
    fn partitions(&self, topics: &[Arc<Topic>]) -> Result<BTreeSet<TopicPartition>> {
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
            let numbers = (0..).take(topic.partitions.len());
            partitions
                .extend(numbers.map(|number| TopicPartition::new(topic.name.clone(), number)));
        }
        match self.starts.keys().find(|partition| !partitions.contains(partition)) {
            None => Ok(partitions),
            Some(stray) => {
                let message = format!("{stray} was given a start, but is not among those selected");
                Err(Error::new(ErrorKind::InvalidInput, message).at_partition(stray.clone()))
            }
        }
    }

    fn add(&self, fetcher: &Fetcher, partition: TopicPartition) -> PartitionSource {
        let start = self.start_of(&partition);
        let mut source = fetcher.add(partition, self.until);
        source.seek(start);
        source
    }

    fn start_of(&self, partition: &TopicPartition) -> Start {
        self.starts.get(partition).copied().unwrap_or(self.from)
    }

    /// Waits for the starts and ends that depend on when they are looked up.
    async fn locate(&self, sources: &mut [PartitionSource]) -> Result<()> {
        let deadline = self.context.cluster().operation_deadline();
        for source in sources {
            if self.until.is_none() && self.start_of(source.partition()) == Start::Earliest {
                continue;
            }
            if timeout_at(deadline, poll_fn(|cx| source.poll_located(cx))).await.is_err() {
                let partition = source.partition().clone();
                let message =
                    format!("no leader of {partition} said where to start or end in time");
                let error = Error::new(ErrorKind::Timeout, message).at_partition(partition);
                return Err(error.caused_by_any(source.last_error()));
            }
        }
        Ok(())
    }
}
