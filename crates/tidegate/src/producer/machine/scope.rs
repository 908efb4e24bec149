//! What is different for the records of a transaction.
//!
//! The identity is given from outside and holds for the whole transaction. Under version 1 a
//! partition sends nothing until the coordinator has listed it. Once one record has failed, every
//! other fails as soon as it is seen.

use std::mem::{replace, take};
use std::sync::Arc;
use std::task::Waker;

use tokio::time::Instant;

use super::Machine;
use super::queue::QueueId;
use super::sequence::{Identities, Identity};
use crate::error::{Error, ErrorKind};
use crate::topic::TopicPartition;

/// What every request of a transaction carries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Terms {
    pub(crate) id: Arc<str>,
    pub(crate) identity: Identity,
    pub(crate) version_2: bool,
}

/// How the records of a transaction stand.
#[derive(Clone, Debug, Default)]
pub(crate) struct Report {
    /// Whether any has been admitted.
    pub(crate) started: bool,
    /// Whether any has been sent.
    pub(crate) shipped: bool,
    /// Whether any has yet to be written or to fail.
    pub(crate) pending: bool,
    /// Whether a request is unanswered, even one whose records have failed.
    pub(crate) in_flight: bool,
    /// Partitions that wait to be listed. Each is reported once.
    pub(crate) unlisted: Vec<TopicPartition>,
    /// Why the first to fail did.
    pub(crate) failure: Option<Error>,
}

#[derive(Debug)]
pub(super) struct Scope {
    terms: Terms,
    serial: u64,
    /// Woken when the report has news.
    bell: Waker,
    report: Report,
    /// The queues that wait to be listed, in the order of their reports.
    unlisted: Vec<QueueId>,
    /// Whether somebody waits for the records to end.
    ending: bool,
    doom: Option<Error>,
}

impl Scope {
    pub(super) fn ship(&mut self) -> Terms {
        self.report.shipped = true;
        self.terms.clone()
    }

    fn condemn(&mut self) {
        self.ending = true;
        self.doom
            .get_or_insert_with(|| Error::new(ErrorKind::Aborted, "its transaction was aborted"));
    }
}

impl Machine {
    /// Begins a transaction. All that can be left of the one before was admitted after its abort.
    pub(in crate::producer) fn open_scope(&mut self, terms: Terms, bell: Waker, now: Instant) {
        if !self.unresolved.is_empty() {
            self.condemn_scope(now);
        }
        self.identities = Identities::Current(terms.identity);
        let serial = self.scope.as_ref().map_or(1, |last| last.serial + 1);
        let (report, unlisted, ending, doom) = Default::default();
        self.scope = Some(Scope { terms, serial, bell, report, unlisted, ending, doom });
    }

    pub(in crate::producer) fn is_transactional(&self) -> bool {
        self.scope.is_some()
    }

    pub(in crate::producer) fn report(&mut self) -> Report {
        let Some(scope) = &mut self.scope else { return Report::default() };
        Report {
            unlisted: take(&mut scope.report.unlisted),
            pending: !self.unresolved.is_empty(),
            in_flight: scope.doom.is_some() && self.nodes.values().any(|node| node.in_flight > 0),
            ..scope.report.clone()
        }
    }

    /// The coordinator has listed the `count` partitions that have waited longest.
    pub(in crate::producer) fn listed(&mut self, count: usize, now: Instant) {
        let Some(scope) = &mut self.scope else { return };
        for id in Vec::from_iter(scope.unlisted.drain(..count)) {
            self.queues[id].unlisted = false;
            self.review(id, now);
        }
    }

    /// Sends what is left without lingering.
    pub(in crate::producer) fn flush_scope(&mut self, now: Instant) {
        self.scope.iter_mut().for_each(|scope| scope.ending = true);
        self.rush_all(now);
    }

    /// Fails every record of the transaction, now and later.
    pub(in crate::producer) fn condemn_scope(&mut self, now: Instant) {
        self.scope.iter_mut().for_each(Scope::condemn);
        for id in (0..self.queues.len()).map(QueueId) {
            if !self.queues[id].batches.is_empty() {
                self.on_timer(id, now);
            }
        }
    }

    /// Why some record has not been written yet, if one has not.
    pub(in crate::producer) fn holdup(&self) -> Option<Error> {
        let waiting = self.queues.iter().position(|queue| !queue.batches.is_empty())?;
        Some(self.obstacle(QueueId(waiting)))
    }

    pub(super) fn doom(&self) -> Option<&Error> {
        self.scope.as_ref()?.doom.as_ref()
    }

    /// Takes a queue into the transaction, once it has records and somewhere to send them.
    pub(super) fn enrol(&mut self, id: QueueId) {
        let queue = &mut self.queues[id];
        let Some(scope) = self.scope.as_mut().filter(|_| !queue.batches.is_empty()) else { return };
        let mut has_news = !replace(&mut scope.report.started, true);
        if let Some((partition, _)) = queue.partition.zip(queue.leader)
            && replace(&mut queue.transaction, scope.serial) != scope.serial
        {
            if queue.sequence.take_if(|old| old.identity != scope.terms.identity).is_some() {
                (queue.gap, queue.remembered_until) = (false, None);
            }
            queue.unlisted = !scope.terms.version_2;
            if queue.unlisted {
                let topic = Arc::clone(&self.topics[queue.topic].name);
                scope.report.unlisted.push(TopicPartition::new(topic, partition));
                scope.unlisted.push(id);
                has_news = true;
            }
        }
        self.effects.wakers.extend(has_news.then(|| scope.bell.clone()));
    }

    pub(super) fn note_failure(&mut self, error: &Error) {
        if let Some(scope) = &mut self.scope {
            scope.report.failure.get_or_insert_with(|| error.clone());
            scope.condemn();
            self.effects.wakers.push(scope.bell.clone());
        }
    }

    pub(super) fn note_answer(&mut self) {
        let scope = self.scope.as_ref().filter(|scope| scope.ending && self.unresolved.is_empty());
        self.effects.wakers.extend(scope.map(|scope| scope.bell.clone()));
    }
}
