use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::mpsc::{Receiver, Sender, channel};

use anyhow::{Context, Result};
use rdkafka::error::KafkaResult;
use rdkafka::producer::{DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientContext, Message};
use serde::Deserialize;

use super::{Properties, Record, TIMEOUT, configure};

/// The queue is unlimited because a request's records are in memory already.
const DEFAULTS: &[(&str, &str)] =
    &[("enable.idempotence", "true"), ("linger.ms", "50"), ("queue.buffering.max.messages", "0")];

/// What becomes of a transaction after a request's records.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum TransactionEnd {
    Commit,
    Abort,
    Open,
}

/// Transactional producers by id, kept from one request to the next.
#[derive(Default)]
pub(super) struct Producers(HashMap<String, Writer>);

struct Writer {
    producer: ThreadedProducer<Reporter>,
    reports: Receiver<Report>,
    in_transaction: bool,
}

/// A record's index in its request, and the partition and offset that it was given.
type Report = (usize, KafkaResult<(i32, i64)>);

struct Reporter(Sender<Report>);

impl Producers {
    pub(super) fn produce(
        &mut self,
        config: &Properties,
        mut records: Vec<Record>,
        ending: Option<TransactionEnd>,
    ) -> Result<Vec<Record>> {
        match ending {
            None => Writer::new(config)?.write(&mut records)?,
            Some(ending) => self.transactional(config)?.transact(&mut records, ending)?,
        }
        Ok(records)
    }

    fn transactional(&mut self, config: &Properties) -> Result<&mut Writer> {
        let id =
            config.get("transactional.id").context("a transaction needs `transactional.id`")?;
        Ok(match self.0.entry(id.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let writer = Writer::new(config)?;
                writer.producer.init_transactions(TIMEOUT)?;
                entry.insert(writer)
            }
        })
    }
}

impl Writer {
    fn new(config: &Properties) -> Result<Self> {
        let (sender, reports) = channel();
        let producer = configure(DEFAULTS, config).create_with_context(Reporter(sender))?;
        Ok(Self { producer, reports, in_transaction: false })
    }

    fn transact(&mut self, records: &mut [Record], ending: TransactionEnd) -> Result<()> {
        if !self.in_transaction {
            self.producer.begin_transaction()?;
            self.in_transaction = true;
        }
        self.write(records)?;
        match ending {
            TransactionEnd::Commit => self.producer.commit_transaction(TIMEOUT)?,
            TransactionEnd::Abort => self.producer.abort_transaction(TIMEOUT)?,
            TransactionEnd::Open => {}
        }
        self.in_transaction = ending == TransactionEnd::Open;
        Ok(())
    }

    fn write(&self, records: &mut [Record]) -> Result<()> {
        let sent = records.iter().enumerate().try_for_each(|(index, record)| {
            let queued = self.producer.send(record.outgoing(index)).map_err(|(error, _)| error);
            queued.with_context(|| format!("record {index}"))
        });
        self.producer.flush(TIMEOUT)?;
        // Every report is taken before any error is returned, so that none is left for the next request.
        let reports: Vec<Report> = self.reports.try_iter().collect();
        for (index, outcome) in reports {
            let (partition, offset) = outcome.with_context(|| format!("record {index}"))?;
            let record = records.get_mut(index).context("a report from an earlier request")?;
            record.partition = Some(partition);
            record.offset = Some(offset);
        }
        sent
    }
}

impl ClientContext for Reporter {}

impl ProducerContext for Reporter {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, index: usize) {
        let outcome = match result {
            Ok(message) => Ok((message.partition(), message.offset())),
            Err((error, _)) => Err(error.clone()),
        };
        self.0.send((index, outcome)).ok();
    }
}
