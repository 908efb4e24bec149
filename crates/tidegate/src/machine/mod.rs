//! What the state machines of the producer, fetcher, group, consumer and transaction have in common.

mod effects;
mod pacer;

use tokio::time::Instant;

pub(crate) use effects::Effects;
pub(crate) use pacer::Pacer;

/// Makes decisions, and never awaits, locks or reads a clock.
///
/// Events go in through methods of its own, each with the time. Whatever it leaves to chance comes from a
/// [`fastrand::Rng`] that it was built with, so a seed replays it.
///
/// After an event and at the deadline, a driver polls it until it gives `None`, and runs its effects.
pub(crate) trait Machine {
    /// Something for the driver to do, such as sending a request. Its outcome comes back as an event.
    type Action;

    /// Does what is due at `now`, and gives the next action.
    fn poll(&mut self, now: Instant) -> Option<Self::Action>;

    /// When to poll again if no event comes first, given that a poll at `now` gave `None`.
    fn deadline(&self, now: Instant) -> Option<Instant>;

    /// The wake-ups and log lines since the last call.
    fn take_effects(&mut self) -> Effects;
}
