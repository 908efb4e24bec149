use std::time::Duration;

use anyhow::{Context, Result};
use bench_shared::Job;
use harness::{Api, Fault, Proxy};
use tokio::time::sleep;

use super::{Testbed, Topic};

/// A route to the cluster through a proxy of its own, which delays, stalls and counts.
pub(crate) struct ProxiedCluster<'a> {
    testbed: &'a Testbed,
    proxy: Proxy,
    bootstrap: String,
}

impl Testbed {
    pub(crate) fn proxy(&self) -> Result<ProxiedCluster<'_>> {
        let _runtime = self.runtime.enter();
        let proxy = Proxy::new();
        Ok(ProxiedCluster { testbed: self, bootstrap: proxy.front(self.kafka.bootstrap())?, proxy })
    }
}

impl ProxiedCluster<'_> {
    /// The topic's job, through this proxy.
    pub(crate) fn job(&self, topic: &Topic) -> Job {
        Job { bootstrap: self.bootstrap.clone(), ..topic.job() }
    }

    pub(crate) fn set_round_trip(&self, round_trip: Duration) {
        self.proxy.set_round_trip(round_trip);
    }

    /// Stops reading what is sent to a broker, counted from zero.
    pub(crate) fn hang(&self, index: usize) -> Result<()> {
        self.proxy.inject(self.stop_reading(index)?);
        Ok(())
    }

    /// Has a broker hang for a while, starting `after` this call.
    pub(crate) fn pause(&self, index: usize, after: Duration, length: Duration) -> Result<()> {
        let (proxy, fault) = (self.proxy.clone(), self.stop_reading(index)?);
        self.testbed.runtime.spawn(async move {
            sleep(after).await;
            let fault = proxy.inject(fault);
            sleep(length).await;
            fault.release();
        });
        Ok(())
    }

    fn stop_reading(&self, index: usize) -> Result<Fault> {
        let kafka = &self.testbed.kafka;
        let broker = *kafka.brokers().get(index).context("there are too few brokers")?;
        Ok(Fault::stop_reading().broker(kafka.address(broker)?))
    }

    pub(crate) fn max_produce_requests_in_flight(&self) -> f64 {
        self.proxy.counts().of(Api::PRODUCE).peak_in_flight as f64
    }

    pub(crate) fn bytes_to_brokers(&self) -> f64 {
        self.proxy.counts().request_bytes as f64
    }

    pub(crate) fn bytes_from_brokers(&self) -> f64 {
        self.proxy.counts().reply_bytes as f64
    }
}
