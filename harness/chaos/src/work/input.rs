//! What a member receives with one Ack: a batch, or a single record.

use tidegate::consumer::Ack;
use tidegate::{Batch, Message};

use crate::history::{Log, RecordRun};

pub(super) struct Received {
    pub(super) log: Log,
    /// Empty if there were only fillers.
    pub(super) runs: Vec<RecordRun>,
    pub(super) ack: Ack,
}

impl Received {
    pub(super) fn batch(received: Option<(Batch, Ack)>) -> Option<Self> {
        let (batch, ack) = received?;
        let partition = batch.topic_partition();
        Some(Self { log: Log::named(partition), runs: RecordRun::all_in(partition, &batch), ack })
    }

    pub(super) fn record(received: Option<(Message, Ack)>) -> Option<Self> {
        let (message, ack) = received?;
        let partition = message.topic_partition();
        let runs = RecordRun::all_in(partition, [message.view()]);
        Some(Self { log: Log::named(partition), runs, ack })
    }
}
