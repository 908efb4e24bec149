//! Tasks that wait for room, and that are polled only when woken, in any order, late or never.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Wake, Waker};

use crate::producer::machine::{ProducerMachine, WaitToken};

#[derive(Default)]
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// A send, but for its record's number, which it gets when it is admitted.
#[derive(Clone, Copy)]
pub(super) struct Send {
    pub(super) size: usize,
    pub(super) key: Option<u8>,
    pub(super) token: Option<WaitToken>,
}

#[derive(Default)]
pub(super) struct Task {
    woken: Arc<Flag>,
    /// Those that wait.
    pub(super) sends: Vec<Send>,
}

impl Task {
    pub(super) fn waker(&self) -> Waker {
        Waker::from(Arc::clone(&self.woken))
    }

    pub(super) fn is_woken(&self) -> bool {
        self.woken.0.load(Relaxed)
    }

    pub(super) fn take_woken(&self) -> bool {
        self.woken.0.swap(false, Relaxed)
    }
}

/// Checks that what the lines keep count of is so.
pub(super) fn check_lines(machine: &ProducerMachine, tasks: &[Task]) {
    let admission = &machine.admission;
    let waiting: usize = tasks.iter().map(|task| task.sends.len()).sum();
    let in_lines = admission.lines.values().map(|line| line.senders.len() + line.lapsed.len());
    assert_eq!((admission.waiting(), in_lines.sum()), (waiting, waiting));
    for (&destination, line) in &admission.lines {
        assert!(line.senders.len() + line.lapsed.len() + line.turns > 0);
        assert!(line.senders.iter().is_sorted_by_key(|sender| sender.number));
        for (at, sender) in line.senders.iter().enumerate() {
            assert_eq!(sender.ticket.is_some(), at < line.tickets);
        }
        let turns = admission.tasks.values().flat_map(|task| &task.turns);
        let turns: Vec<_> = turns.filter(|turn| turn.destination == destination).collect();
        let tickets = line.senders.iter().map(|sender| &sender.ticket);
        let grants = tickets.chain(turns.iter().map(|turn| &turn.grant)).flatten();
        assert_eq!(line.turns, turns.len());
        assert_eq!(line.granted, grants.clone().map(|grant| grant.bytes).sum::<usize>());
        assert_eq!(line.eager_grants, grants.filter(|grant| grant.is_eager).count());
    }
}
