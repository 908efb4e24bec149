//! A producer as the transactions that it writes for see it.

use std::task::Waker;

use super::{Acks, Producer, Report, Settings, Terms};
use crate::client::Context;
use crate::error::{Error, Result};

#[derive(Debug)]
pub(crate) struct Outlet {
    /// It must be given records only between [`open`](Self::open) and the transaction's end.
    pub(crate) producer: Producer,
}

impl Outlet {
    pub(crate) fn start(context: &Context, settings: Settings) -> Result<Self> {
        let settings = Settings { acks: Acks::All, idempotent: Some(true), ..settings };
        Ok(Self { producer: Producer::start(context, settings)? })
    }

    /// Begins a transaction. `bell` is woken when its [`report`](Self::report) has news.
    pub(crate) fn open(&self, terms: Terms, bell: Waker) {
        self.producer.shared().update(|machine, now| machine.open_scope(terms, bell, now));
    }

    pub(crate) fn report(&self) -> Report {
        self.producer.shared().state.lock().machine.report()
    }

    pub(crate) fn holdup(&self) -> Option<Error> {
        self.producer.shared().state.lock().machine.holdup()
    }

    pub(crate) fn listed(&self, count: usize) {
        self.producer.shared().update(|machine, now| machine.listed(count, now));
    }

    pub(crate) fn flush(&self) {
        self.producer.shared().update(|machine, now| machine.flush_scope(now));
    }

    pub(crate) fn condemn(&self) {
        self.producer.shared().update(|machine, now| machine.condemn_scope(now));
    }
}
