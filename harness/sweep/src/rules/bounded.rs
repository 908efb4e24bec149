//! Rule 3: bounded.

use crate::reading::{BATCH_BYTES, BATCH_RECORDS};
use crate::shape::{Codec, KIB, Receive, Shape, Way};
use crate::verdict::{Check, Verdict, size};
use crate::world::Sample;
use crate::{reading, sending};

pub(super) const PER_PARTITION: usize = 4 * KIB;
pub(super) const PER_CONNECTION: usize = 128 * KIB;
/// The largest that is on Rust's heap is gzip's, for compressing.
pub(super) const CODEC_CONTEXT: usize = 512 * KIB;
/// What a record or an Ack that the application has costs beside its data.
const PER_HANDLE: usize = 256;

/// A reader's heap stays within its budget and a quarter, and the rule's allowances.
///
/// One thread unpacks. *An oversized reply* is a packed batch. *The application holds* the message
/// or `Batch` that it has just received, those that the shape keeps, and its running handlers and
/// unfinished Acks. Records that wait inside `for_each_keyed`, or for a `Batch` to fill, are the
/// client's.
pub(super) fn reader(shape: &Shape, run: &reading::Run, verdict: &mut Verdict) {
    let unpacking = match shape.codec {
        Codec::None => 0,
        _ => run.batch_unpacked + CODEC_CONTEXT,
    };
    let received = match shape.receive {
        Receive::Record => kept_by_message(run.batch_unpacked),
        _ => 2 * (BATCH_BYTES + kept_by_message(run.batch_unpacked)) + BATCH_RECORDS * PER_HANDLE,
    };
    let handlers =
        if shape.way == Way::ForEachKeyed { shape.handlers * shape.partitions } else { 0 };
    // Each is a task, and has its message for as long as it may be retried.
    let tasks = if shape.way == Way::ConsumerKeyed { shape.handlers } else { 0 };
    let allowances = shape.partitions * PER_PARTITION
        + run.connections * PER_CONNECTION
        + tasks * kept_by_message(run.batch_unpacked)
        + unpacking
        + run.batch_packed
        + received
        + run.held_batches.iter().copied().map(kept_by_message).sum::<usize>()
        + (handlers + run.unfinished_acks) * PER_HANDLE;
    heap(Check::ReaderHeap, shape, run.peak_heap, allowances, verdict);
    statistics(shape, &run.observed.samples, allowances, verdict);
}

/// A held `Message` keeps at most 64 KiB, or twice its batch. That is what dropping it frees once the
/// client is closed and gone.
pub(super) fn held_messages(run: &reading::Run, verdict: &mut Verdict) {
    let count = run.held_batches.len();
    if count > 0 {
        let kept: usize = run.held_batches.iter().copied().map(kept_by_message).sum();
        let allowed = kept + count * 2 * PER_HANDLE;
        let text = format!(
            "{count} held messages kept {}; they may keep {}",
            size(run.held_heap as f64),
            size(allowed as f64)
        );
        verdict.judge(Check::HeldMessages, run.held_heap <= allowed, text);
    }
}

pub(super) fn kept_by_message(batch: usize) -> usize {
    (2 * batch).max(64 * KIB)
}

/// A producer stays within its buffer and a quarter, with the same allowances.
///
/// Three threads can be compressing: the runtime's, and two of the blocking pool. *Retained
/// failures* are the eighth of the buffer that the manual gives them, once records have expired.
pub(super) fn producer(shape: &Shape, run: &sending::Run, verdict: &mut Verdict) {
    let batch = shape.batch.min(shape.budget / 8).max(shape.record);
    let compressing = if shape.codec == Codec::None { batch } else { 3 * (batch + CODEC_CONTEXT) };
    let failures = if run.has_expired_records { shape.budget / 8 } else { 0 };
    // `send_all` holds what it has taken from the application's iterator.
    let taken = if shape.way == Way::SendAll { shape.senders * 32 * PER_HANDLE } else { 0 };
    let allowances = shape.partitions * PER_PARTITION
        + run.connections * PER_CONNECTION
        + compressing
        + failures
        + taken;
    heap(Check::ProducerHeap, shape, run.peak_heap, allowances, verdict);
    statistics(shape, &run.observed.samples, allowances, verdict);
}

fn heap(check: Check, shape: &Shape, peak: usize, allowances: usize, verdict: &mut Verdict) {
    let allowed = shape.budget + shape.budget / 4 + allowances;
    let text = format!(
        "the heap reached {}; a budget of {} allows {}",
        size(peak as f64),
        size(shape.budget as f64),
        size(allowed as f64)
    );
    verdict.judge(check, peak <= allowed, text);
}

/// The statistics show what is really used. At the end of each phase, they leave out no more than
/// may lie beyond the budget: a quarter of it, and the allowances.
fn statistics(shape: &Shape, samples: &[Sample], allowances: usize, verdict: &mut Verdict) {
    let hidden = |sample: &&Sample| sample.heap.saturating_sub(sample.reported);
    if let Some(worst) = samples.iter().max_by_key(hidden) {
        let allowed = shape.budget / 4 + allowances;
        let text = format!(
            "the statistics said {} of a heap of {}; they may leave out {}",
            size(worst.reported as f64),
            size(worst.heap as f64),
            size(allowed as f64)
        );
        verdict.judge(Check::Statistics, hidden(&worst) <= allowed, text);
    }
}
