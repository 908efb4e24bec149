use std::cell::Cell;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bench_shared::{Codec, Job, Work};
use harness::Resource;

use super::Testbed;
use crate::client::Client;
use crate::payload::Payload;
use crate::process::Sample;

/// A transaction's offsets show only once its markers are written, which is after the reply to its commit.
const MARKER_TIME: Duration = Duration::from_millis(300);

/// A topic that is deleted when this is dropped.
pub(crate) struct Topic<'a> {
    testbed: &'a Testbed,
    job: Job,
    /// The records that [`write`](Self::write) has stored.
    written: Cell<u64>,
}

impl Testbed {
    /// A topic on the first broker.
    pub(crate) fn topic(
        &self,
        partitions: i32,
        payload: Payload,
        codec: Codec,
    ) -> Result<Topic<'_>> {
        self.topic_on(1, partitions, payload, codec)
    }

    /// A topic whose partitions are dealt in turn to the first `brokers`.
    pub(crate) fn topic_on(
        &self,
        brokers: usize,
        partitions: i32,
        payload: Payload,
        codec: Codec,
    ) -> Result<Topic<'_>> {
        let leaders =
            self.kafka.brokers().into_iter().take(brokers).cycle().take(partitions as usize);
        let topic = harness::Topic::unique("bench").assignment(leaders.map(|leader| [leader]));
        self.create(topic, partitions, payload, codec)
    }

    /// An uncompressed topic with three replicas of each partition.
    pub(crate) fn replicated_topic(&self, partitions: i32, payload: Payload) -> Result<Topic<'_>> {
        let topic = harness::Topic::unique("bench").partitions(partitions as usize).replication(3);
        self.create(topic, partitions, payload, Codec::None)
    }

    fn create(
        &self,
        topic: harness::Topic,
        partitions: i32,
        payload: Payload,
        codec: Codec,
    ) -> Result<Topic<'_>> {
        let corpus = self.corpus(payload, codec)?;
        // Small index files, or a wide topic maps gigabytes of them.
        let topic = topic.config("segment.index.bytes", 1 << 20).config("file.delete.delay.ms", 0);
        let job = Job {
            topic: self.runtime.block_on(self.kafka.admin().create_topic(topic))?,
            bootstrap: self.kafka.bootstrap().into(),
            partitions,
            corpus,
            value_size: payload.size(),
            codec,
            threads: 2,
            senders: 1,
            ..Job::default()
        };
        Ok(Topic { testbed: self, job, written: Cell::new(0) })
    }

    pub(super) fn corpus(&self, payload: Payload, codec: Codec) -> Result<PathBuf> {
        // A codec would profit from a record that came round again within a batch, so it gets more than a batch for each
        // of twelve partitions. Otherwise a small corpus keeps the memory figures close to the clients' own.
        let bytes = if codec == Codec::None { 1 << 20 } else { 16 << 20 };
        let path = self.files().join(format!("{payload:?}-{bytes}"));
        if !path.exists() {
            std::fs::write(&path, payload.corpus(bytes))?;
        }
        Ok(path)
    }
}

impl Topic<'_> {
    /// A job on this topic, for the caller to complete.
    pub(crate) fn job(&self) -> Job {
        Job { group: harness::unique("bench"), ..self.job.clone() }
    }

    /// A job for a new share group, which starts at the beginning.
    pub(crate) fn share_job(&self, work: Work, share_limit: usize) -> Result<Job> {
        let (job, admin) = (self.job(), self.testbed.kafka.admin());
        let set =
            admin.set_config(Resource::Group(&job.group), "share.auto.offset.reset", "earliest");
        self.testbed.runtime.block_on(set)?;
        Ok(Job { work, share_limit, ..job })
    }

    /// Writes what others will read, with a peer, and in batches as full as the job allows.
    pub(crate) fn fill(&self, job: Job) -> Result<()> {
        // rdkafka would send each small batch in a request of its own, and take minutes.
        let client = if job.batch_records.is_some() { Client::Java } else { Client::Rdkafka };
        self.testbed.build(client)?;
        let job = Job { linger_ms: Some(1000), budget: Some(1 << 30), ..job };
        self.write(client, job).map(drop).context("filling a topic")
    }

    /// Runs a job that writes to this topic, and checks with the broker that every record is there.
    pub(crate) fn write(&self, client: Client, job: Job) -> Result<Sample> {
        let sample = self.testbed.run(client, &job)?;
        ensure!(
            sample.report.records == job.records,
            "it reported {} records of {}",
            sample.report.records,
            job.records
        );
        self.written.update(|written| written + job.warm_up + job.records);
        self.expect_stored(self.written.get())?;
        Ok(sample)
    }

    /// Runs a job that reads this topic, and checks what it received and what it committed.
    pub(crate) fn read(&self, client: Client, job: Job) -> Result<Sample> {
        let sample = self.testbed.run(client, &job)?;
        let received = sample.report;
        let expected = (job.records, job.records * job.value_size as u64);
        let received = (received.records, received.bytes);
        ensure!(
            received == expected,
            "it received {received:?} records and bytes, not {expected:?}"
        );
        if job.in_group() {
            if job.work == Work::Transactions {
                thread::sleep(MARKER_TIME);
            }
            let offsets = self
                .testbed
                .runtime
                .block_on(self.testbed.kafka.admin().committed(&job.group, &job.topic))?;
            let committed: i64 = offsets.values().sum();
            ensure!(
                committed == job.records.cast_signed(),
                "it committed {committed} records of {}",
                job.records
            );
        }
        Ok(sample)
    }

    pub(crate) fn expect_stored(&self, records: u64) -> Result<()> {
        let stored = self.stored()?;
        ensure!(stored == records, "the topic holds {stored} records, not {records}");
        Ok(())
    }

    pub(crate) fn stored(&self) -> Result<u64> {
        let ends = self
            .testbed
            .runtime
            .block_on(self.testbed.kafka.admin().end_offsets(&self.job.topic))?;
        Ok(ends.iter().sum::<i64>().cast_unsigned())
    }
}

impl Drop for Topic<'_> {
    fn drop(&mut self) {
        if let Err(error) =
            self.testbed.runtime.block_on(self.testbed.kafka.admin().delete_topic(&self.job.topic))
        {
            eprintln!("The topic {} is left behind: {error:#}", self.job.topic);
        }
    }
}
