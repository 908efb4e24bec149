//! The demo's running table of rates and buffers.

use std::time::Instant;

use anyhow::Result;
use tidegate::stats::Stats;

use super::PARTITIONS;
use super::traffic::Traffic;
use crate::output;

pub(super) const HEADING: &str = "\
\x20     records read per second        reader's buffer, KiB     send buffer, KiB
time      p0     p1     p2     p3      p0   p1   p2   p3      used  waiting";

#[derive(Debug)]
pub(super) struct Table {
    start: Instant,
    last_row: Instant,
    read: [u64; PARTITIONS],
}

impl Table {
    pub(super) fn new() -> Self {
        Self { start: Instant::now(), last_row: Instant::now(), read: [0; PARTITIONS] }
    }

    pub(super) fn print_row(&mut self, partitions: &[Traffic], stats: &Stats) -> Result<()> {
        let now = Instant::now();
        let seconds = (now - self.last_row).as_secs_f64();
        self.last_row = now;
        let mut row = format!("{:3.1}s ", (now - self.start).as_secs_f64());
        for (traffic, before) in partitions.iter().zip(&mut self.read) {
            let read = traffic.read.get() - *before;
            *before = traffic.read.get();
            row += &format!("{:7.0}", read as f64 / seconds);
        }
        row += "   ";
        let inputs = stats.inputs().iter().flat_map(|input| input.partitions());
        for number in (0..).take(PARTITIONS) {
            let input = inputs.clone().find(|input| input.topic_partition().partition() == number);
            row += &format!("{:5}", input.map_or(0, |input| input.buffered_bytes() >> 10));
        }
        for producer in stats.producers() {
            row += &format!("{:10}{:9}", producer.buffer_used() >> 10, producer.waiting_senders());
        }
        output::line(row)
    }
}
