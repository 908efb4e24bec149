//! Turns snapshots into series. A snapshot omits what has been dropped, but a counter must never fall.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use ::metrics::{Key, Label, Level, Metadata};

static METADATA: Metadata<'static> = Metadata::new("tidegate", Level::INFO, None);

/// Who a figure belongs to: the serial number of a producer, input or group, and a partition of it.
type Owner = (u64, Option<i32>);

/// What was last published.
#[derive(Debug, Default)]
pub(super) struct Published {
    counts: HashMap<(Key, Owner), u64>,
    gauges: HashSet<Key>,
}

/// The figures of one snapshot.
#[derive(Debug, Default)]
pub(super) struct Samples {
    labels: Vec<Label>,
    counts: HashMap<(Key, Owner), u64>,
    /// `None` while no owner knows its figure.
    gauges: HashMap<Key, Option<f64>>,
}

/// Writes figures that share labels and an owner.
pub(super) struct SampleWriter<'a> {
    samples: &'a mut Samples,
    labels: Vec<Label>,
    owner: Owner,
}

impl Published {
    /// Adds what each counter has gained, and zeroes the gauges that are gone.
    pub(super) fn publish(&mut self, samples: Samples) {
        ::metrics::with_recorder(|recorder| {
            for (entry @ (key, _), &count) in &samples.counts {
                // A lower count is a new one: the partition left and came back.
                let before =
                    self.counts.get(entry).filter(|&&before| before <= count).unwrap_or(&0);
                recorder.register_counter(key, &METADATA).increment(count - before);
            }
            for key in self.gauges.iter().filter(|key| !samples.gauges.contains_key(key)) {
                recorder.register_gauge(key, &METADATA).set(0);
            }
            for (key, &value) in &samples.gauges {
                recorder.register_gauge(key, &METADATA).set(value.unwrap_or(f64::NAN));
            }
        });
        *self = Self { counts: samples.counts, gauges: samples.gauges.into_keys().collect() };
    }
}

impl Samples {
    pub(super) fn new(labels: &[Label]) -> Self {
        Self { labels: labels.to_vec(), ..Self::default() }
    }

    pub(super) fn writer(&mut self, source: u64) -> SampleWriter<'_> {
        SampleWriter { labels: self.labels.clone(), owner: (source, None), samples: self }
    }
}

impl SampleWriter<'_> {
    pub(super) fn with_label(
        &mut self,
        name: &'static str,
        value: impl ToString,
    ) -> SampleWriter<'_> {
        let labels =
            self.labels.iter().cloned().chain([Label::new(name, value.to_string())]).collect();
        SampleWriter { samples: self.samples, labels, owner: self.owner }
    }

    pub(super) fn partition(
        &mut self,
        topic: &str,
        partition: Option<i32>,
        labelled: bool,
    ) -> SampleWriter<'_> {
        let mut writer = self.with_label("topic", topic);
        writer.owner.1 = partition;
        if labelled {
            writer.labels.push(Label::new("partition", partition.unwrap_or(-1).to_string()));
        }
        writer
    }

    pub(super) fn count(&mut self, name: &'static str, count: u64) {
        self.samples.counts.insert((self.key(name), self.owner), count);
    }

    /// Counters hold whole numbers, so time is counted in milliseconds.
    pub(super) fn count_time(&mut self, name: &'static str, time: Duration) {
        self.count(name, u64::try_from(time.as_millis()).unwrap_or(u64::MAX));
    }

    /// A gauge that is the sum over its owners.
    pub(super) fn sum(&mut self, name: &'static str, value: f64) {
        *self.gauge(name) += value;
    }

    /// A gauge that is the greatest among its owners.
    pub(super) fn max(&mut self, name: &'static str, value: f64) {
        let gauge = self.gauge(name);
        *gauge = gauge.max(value);
    }

    /// A gauge whose figure this owner does not know. It is NaN unless another does.
    pub(super) fn unknown(&mut self, name: &'static str) {
        self.samples.gauges.entry(self.key(name)).or_default();
    }

    fn gauge(&mut self, name: &'static str) -> &mut f64 {
        self.samples.gauges.entry(self.key(name)).or_default().get_or_insert(0.0)
    }

    fn key(&self, name: &'static str) -> Key {
        Key::from_parts(name, self.labels.clone())
    }
}
