//! Statistics, published through the `metrics` crate.

mod samples;
mod series;

use std::convert::Infallible;
use std::time::Duration;

use ::metrics::Label;

use self::samples::{Published, Samples};
use crate::client::Client;

impl Client {
    /// A publisher of this client's statistics to whatever recorder the `metrics` crate has.
    ///
    /// Each version of that crate has a recorder of its own, so the exporter must use 0.25 too.
    pub fn metrics(&self) -> Metrics {
        Metrics {
            client: self.clone(),
            labels: Vec::new(),
            per_partition: false,
            published: Published::default(),
        }
    }
}

/// Publishes a client's statistics through the `metrics` crate, from [`Client::metrics`].
///
/// Make one for each client. Counters only rise, even as producers and partitions come and go, and the gauges of
/// those that are gone fall to zero. A gauge whose value is unknown is NaN.
///
/// ```no_run
/// # fn run(client: tidegate::Client) {
/// let metrics = client.metrics().label("cluster", "eu");
/// tokio::spawn(metrics.publish_every(std::time::Duration::from_secs(10)));
/// # }
/// ```
#[derive(Debug)]
#[must_use]
#[doc(alias = "MetricsReporter")]
#[doc(alias = "metric.reporters")]
#[doc(alias = "kprom")]
#[doc(alias = "prometheus")]
pub struct Metrics {
    client: Client,
    labels: Vec<Label>,
    per_partition: bool,
    published: Published,
}

impl Metrics {
    /// Adds a label to every series, to tell this client from others in the process.
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.push(Label::new(name.into(), value.into()));
        self
    }

    /// Whether series have a `partition` label. Default: false, so a topic's partitions are taken together.
    pub fn per_partition(mut self, per_partition: bool) -> Self {
        self.per_partition = per_partition;
        self
    }

    /// Publishes the statistics as they are now. Call it just before a scrape, or on a timer.
    pub fn publish(&mut self) {
        let mut samples = Samples::new(&self.labels);
        for (source, stats) in self.client.context.stats().snapshot_by_source() {
            series::write(samples.writer(source), &stats, self.per_partition);
        }
        self.published.publish(samples);
    }

    /// Publishes now, and then after each `period`.
    ///
    /// # Cancel safety
    ///
    /// It runs until it is cancelled, which loses nothing.
    #[doc(alias = "statistics.interval.ms")]
    pub async fn publish_every(mut self, period: Duration) -> Infallible {
        loop {
            self.publish();
            tokio::time::sleep(period).await;
        }
    }
}
