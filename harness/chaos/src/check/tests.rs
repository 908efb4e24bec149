//! Each test spoils a sound history in one way.

use super::{Anomaly, check};
use crate::history::{Entry, Event, Log, Outcome, RECREATED, RecordRun, Writer};

const INPUT: Log = Log { topic: 0, partition: 0 };
const OUTPUT: Log = Log { topic: 1, partition: 0 };
const ECHOED: Log = Log { topic: RECREATED, partition: 0 };

struct History(Vec<Event>);

fn writer(number: u32) -> Writer {
    Writer::new(1, number)
}

/// The records `serials` of a writer, at `offset`.
fn run(log: Log, offset: i64, number: u32, serials: std::ops::Range<u64>) -> RecordRun {
    let id = writer(number).first_id() + serials.start;
    RecordRun { location: log.location(offset), id, count: serials.end - serials.start }
}

impl History {
    /// Ten inputs by writer 1. Transaction 2 has copied and committed the first four, and its
    /// marker is at offset 4.
    fn sound() -> Self {
        let (inputs, copies) = (run(INPUT, 0, 1, 0..10), run(OUTPUT, 0, 2, 0..4));
        Self(Vec::new())
            .send(inputs)
            .sent(inputs, Outcome::Ok)
            .stored(inputs)
            .copy(0, copies, Some(Outcome::Ok))
            .stored(copies)
            .progress(4, 4)
    }

    fn and(mut self, event: Event) -> Self {
        self.0.push(event);
        self
    }

    fn send(self, run: RecordRun) -> Self {
        let to = Log::of(run.location);
        self.and(Event::Send { ids: run.ids(), to, copy_of: None, transaction: None })
    }

    fn sent(self, run: RecordRun, outcome: Outcome) -> Self {
        let at = (outcome == Outcome::Ok).then_some(run.location);
        self.and(Event::Sent { ids: run.ids(), outcome, at })
    }

    /// In a transaction that is named after its writer, if there is an outcome.
    fn copy(self, input: i64, run: RecordRun, outcome: Option<Outcome>) -> Self {
        let name = Writer::of(run.id);
        let (copy_of, transaction) = (Some(INPUT.location(input)), outcome.map(|_| name));
        let sent = self.and(Event::Send { ids: run.ids(), to: OUTPUT, copy_of, transaction });
        match outcome {
            Some(outcome) => sent.and(Event::Commit(name)).and(Event::Committed(name, outcome)),
            None => sent,
        }
    }

    fn stored(self, run: RecordRun) -> Self {
        self.and(Event::Stored(run))
    }

    fn read(self, run: RecordRun) -> Self {
        self.and(Event::Read(run))
    }

    fn progress(self, committed: i64, written: i64) -> Self {
        self.and(Event::Progress {
            committed: INPUT.location(committed),
            written: OUTPUT.location(written),
        })
    }

    #[track_caller]
    fn shows(self, expected: &[Anomaly]) {
        let entry = |(millis, event)| {
            let process = match event {
                Event::Stored(_) => 0,
                Event::Fenced => 2,
                _ => 1,
            };
            Entry { millis, process, event }
        };
        let findings = check(&Vec::from_iter((0..).zip(self.0).map(entry)));
        assert_eq!(Vec::from_iter(findings.0.keys().copied()), expected, "{findings}");
    }
}

#[test]
fn a_sound_history_has_no_anomaly() {
    History::sound().shows(&[]);
}

#[test]
fn an_unknown_outcome_may_go_either_way() {
    let (write, copies) = (run(INPUT, 10, 1, 10..12), run(OUTPUT, 5, 3, 0..2));
    let unknown = || {
        let written = History::sound().send(write).sent(write, Outcome::Unknown);
        written.copy(4, copies, Some(Outcome::Unknown))
    };
    unknown().shows(&[]);
    unknown().stored(write).stored(copies).shows(&[]);
}

#[test]
fn a_confirmed_write_that_is_missing_is_lost() {
    let write = run(INPUT, 10, 1, 10..12);
    let confirmed = History::sound().send(write).sent(write, Outcome::Ok);
    confirmed.stored(RecordRun { count: 1, ..write }).shows(&[Anomaly::LostWrite]);
}

#[test]
fn a_committed_transaction_that_is_missing_is_lost() {
    let copies = run(OUTPUT, 5, 3, 0..2);
    History::sound().copy(4, copies, Some(Outcome::Ok)).shows(&[Anomaly::LostWrite]);
}

#[test]
fn a_record_that_was_read_and_is_missing_is_lost() {
    let write = run(INPUT, 10, 1, 10..12);
    History::sound().send(write).read(write).shows(&[Anomaly::LostWrite]);
}

#[test]
fn a_send_that_is_stored_twice_is_a_duplicate() {
    History::sound().stored(run(INPUT, 10, 1, 8..10)).shows(&[Anomaly::Duplicate]);
}

#[test]
fn sends_that_overtake_each_other_are_reordered() {
    let (first, second) = (run(INPUT, 12, 1, 10..12), run(INPUT, 10, 1, 12..14));
    let sent = History::sound().send(first).send(second);
    sent.stored(second).stored(first).shows(&[Anomaly::Reordered]);
}

#[test]
fn exactly_once_copies_that_overtake_each_other_are_reordered() {
    let (early, late) = (run(OUTPUT, 5, 3, 0..2), run(OUTPUT, 8, 4, 0..2));
    let sent = History::sound().copy(6, early, Some(Outcome::Ok)).copy(4, late, Some(Outcome::Ok));
    sent.stored(early).stored(late).shows(&[Anomaly::Reordered]);
}

#[test]
fn a_read_or_a_receipt_that_disagrees_with_the_log_shows_two_values() {
    let shifted = run(INPUT, 3, 1, 4..6);
    History::sound().read(shifted).shows(&[Anomaly::TwoValues]);
    History::sound().sent(shifted, Outcome::Ok).shows(&[Anomaly::TwoValues]);
}

#[test]
fn a_record_that_was_not_sent_to_its_partition_is_a_phantom() {
    let stranger = run(INPUT, 10, 9, 0..1);
    History::sound().stored(stranger).shows(&[Anomaly::Phantom]);
    History::sound().send(run(OUTPUT, 5, 9, 0..1)).stored(stranger).shows(&[Anomaly::Phantom]);
}

#[test]
fn a_failed_write_must_not_be_read() {
    let write = run(INPUT, 10, 1, 10..12);
    let failed = History::sound().send(write).sent(write, Outcome::Failed);
    failed.stored(write).shows(&[Anomaly::FailedRead]);
}

#[test]
fn an_aborted_write_must_not_be_read() {
    let copies = run(OUTPUT, 5, 3, 0..2);
    let aborted = || History::sound().copy(4, copies, Some(Outcome::Failed));
    aborted().shows(&[]);
    aborted().read(copies).shows(&[Anomaly::AbortedRead]);
    aborted().stored(copies).shows(&[Anomaly::AbortedRead]);
}

#[test]
fn a_transaction_that_was_never_asked_to_commit_must_not_be_read() {
    let copies = run(OUTPUT, 5, 3, 0..2);
    let transaction = Some(writer(3));
    let sent = Event::Send { ids: copies.ids(), to: OUTPUT, copy_of: None, transaction };
    History::sound().and(sent).stored(copies).shows(&[Anomaly::AbortedRead]);
}

#[test]
fn a_stream_may_pass_over_a_marker_but_not_a_record() {
    let (first, next) = (run(OUTPUT, 0, 2, 0..4), run(OUTPUT, 5, 3, 0..2));
    let stored = || History::sound().copy(4, next, Some(Outcome::Ok)).stored(next);
    stored().read(first).read(next).shows(&[]);
    stored().read(RecordRun { count: 3, ..first }).read(next).shows(&[Anomaly::SkippedRead]);
}

#[test]
fn a_stream_goes_back_only_on_a_restart_and_only_to_where_it_was_sent() {
    let read = || History::sound().read(run(INPUT, 0, 1, 0..5));
    let again = run(INPUT, 4, 1, 4..6);
    let seek = |offset| Event::Restart { log: INPUT, at: Some(INPUT.location(offset)) };
    read().read(again).shows(&[Anomaly::RepeatedRead]);
    read().and(Event::Restart { log: INPUT, at: None }).read(again).shows(&[]);
    read().and(seek(4)).read(again).shows(&[]);
    read().and(seek(3)).read(again).shows(&[Anomaly::SkippedRead]);
}

#[test]
fn part_of_a_transaction_is_torn_even_if_its_outcome_is_unknown() {
    let copies = run(OUTPUT, 5, 3, 0..3);
    for outcome in [Outcome::Ok, Outcome::Unknown] {
        let sent = History::sound().copy(4, copies, Some(outcome));
        sent.stored(RecordRun { count: 2, ..copies }).shows(&[Anomaly::TornTransaction]);
    }
}

#[test]
fn only_an_at_least_once_stage_may_copy_an_input_twice() {
    let (first, second) = (run(OUTPUT, 5, 3, 0..2), run(OUTPUT, 8, 4, 0..2));
    let twice = |outcome| {
        History::sound()
            .copy(4, first, outcome)
            .copy(5, second, outcome)
            .stored(first)
            .stored(second)
    };
    twice(None).progress(6, 7).shows(&[]);
    twice(Some(Outcome::Ok)).shows(&[Anomaly::Reprocessed]);
}

#[test]
fn a_commit_of_an_input_that_has_no_copy_is_early() {
    History::sound().progress(5, 100).shows(&[Anomaly::EarlyCommit]);
}

#[test]
fn a_commit_before_the_copy_was_written_is_early() {
    let copies = run(OUTPUT, 5, 3, 0..2);
    let copied = || History::sound().copy(4, copies, None).stored(copies);
    copied().progress(6, 7).shows(&[]);
    copied().progress(6, 6).shows(&[Anomaly::EarlyCommit]);
}

#[test]
fn what_the_java_member_took_may_be_committed_without_a_copy() {
    let taken = || History::sound().and(Event::Taken(run(INPUT, 4, 1, 4..7)));
    taken().progress(7, 4).shows(&[]);
    taken().progress(8, 4).shows(&[Anomaly::EarlyCommit]);
}

#[test]
fn only_what_was_sent_before_a_topic_was_recreated_may_be_missing() {
    let write = run(ECHOED, 0, 5, 0..3);
    let echo = |history: History| history.send(write).sent(write, Outcome::Ok).read(write);
    echo(History::sound()).and(Event::Recreated).shows(&[]);
    echo(History::sound().and(Event::Recreated)).shows(&[Anomaly::LostWrite]);
}

#[test]
fn a_stream_reads_a_recreated_topic_from_its_beginning() {
    let (old, new) = (run(ECHOED, 0, 5, 0..3), run(ECHOED, 0, 5, 3..9));
    let recreated = || {
        let read = History::sound().send(old).read(old).and(Event::Recreated);
        read.send(new).sent(new, Outcome::Ok).stored(new)
    };
    let (told, rest) = (Event::Restart { log: ECHOED, at: None }, run(ECHOED, 3, 5, 6..9));
    recreated().and(told.clone()).read(new).shows(&[]);
    recreated().read(new).shows(&[Anomaly::RepeatedRead]);
    recreated().read(rest).shows(&[Anomaly::SkippedRead]);
    recreated().and(told).read(rest).shows(&[Anomaly::SkippedRead]);
}

#[test]
fn an_instance_may_fence_its_successor_only_if_it_is_not_idle() {
    let asked = |history: History| history.and(Event::EpochRequested { by: 1, successor: 2 });
    asked(History::sound()).and(Event::Idle).and(Event::Fenced).shows(&[]);
    let idle = || asked(History::sound().and(Event::Idle));
    idle().shows(&[]);
    idle().and(Event::Fenced).shows(&[Anomaly::SuccessorFenced]);
}

#[test]
fn a_partition_without_an_owner_is_an_anomaly() {
    History::sound().and(Event::Unowned(INPUT)).shows(&[Anomaly::Unowned]);
}

#[test]
fn hangs_and_errors_are_anomalies() {
    History::sound().and(Event::Hang("commit".into())).shows(&[Anomaly::Hang]);
    History::sound().and(Event::Error("a panic".into())).shows(&[Anomaly::Error]);
}

#[test]
fn an_empty_history_does_not_pass() {
    History(Vec::new()).shows(&[Anomaly::NoWork]);
}

#[test]
fn a_share_group_must_process_or_dead_letter_every_record() {
    let processed = Event::Processed((0..3).map(|offset| OUTPUT.location(offset)).collect());
    let history = || History::sound().and(Event::Shared(OUTPUT.topic)).and(processed.clone());
    history().shows(&[Anomaly::Unprocessed]);
    history().and(Event::DeadLettered(OUTPUT.location(3))).shows(&[]);
}

#[test]
fn only_an_earlier_delivery_may_be_given_out_after_a_confirmed_accept() {
    let at = OUTPUT.location(0);
    let accepted = || History::sound().and(Event::Accepted(vec![(at, 2)]));
    accepted().and(Event::Delivered { at, count: 1 }).shows(&[]);
    accepted().and(Event::Delivered { at, count: 3 }).shows(&[Anomaly::Redelivered]);
}
