//! The phases that producers and readers both go through.

use std::time::Duration;

use tokio::time::Instant;

use crate::heap::outside;
use crate::layout::RUN_IN_REACHES;
use crate::meter::{Meter, PhaseEnd, Window};
use crate::shape::Shape;
use crate::world::{Sample, World};

const MAX_PHASE: Duration = Duration::from_secs(300);
/// Twice as long as the slowest run that only moves a fixed amount.
const MAX_FIXED_RUN: Duration = Duration::from_secs(20_000);

/// Timers tick in milliseconds, so a shorter window shows no rate.
const MIN_WINDOW_SECONDS: f64 = 0.02;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Goal {
    /// There is always more to move.
    SteadyState,
    /// The same, but a phase also ends after a few times this long, which is what the whole took
    /// alone. A run that crawls is then still measured.
    SteadyStateWithin(Duration),
    /// A small fixed amount for each partition or sender.
    Everything,
}

pub(crate) struct Schedule<'a> {
    pub shape: &'a Shape,
    pub goal: Goal,
    pub reach: usize,
    /// How long the eager flows wait before the warm-up, while the others take what they can get.
    pub rest: Option<Duration>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Observed {
    /// `None` if no steady state was reached.
    pub window: Option<Window>,
    /// Of the warm-up and the window.
    pub duration: Duration,
    /// Whether the run moved all that it was to.
    pub is_complete: bool,
    pub samples: Vec<Sample>,
}

impl Schedule<'_> {
    pub(crate) fn data(&self) -> usize {
        (RUN_IN_REACHES * self.reach).min(self.shape.data)
    }

    pub(crate) async fn run(
        &self,
        world: &World,
        meter: &Meter,
        progress: &impl Fn() -> u64,
        after_rest: impl FnOnce(),
    ) -> Observed {
        if self.goal == Goal::Everything {
            let end = meter.phase(usize::MAX, MAX_FIXED_RUN, progress).await;
            return Observed { is_complete: end == PhaseEnd::Finished, ..Observed::default() };
        }
        let data = self.data();
        let mut samples = Vec::with_capacity(3);
        let mut is_settled = true;
        if let Some(rest) = self.rest {
            if self.shape.late {
                meter.phase(data / RUN_IN_REACHES, MAX_PHASE, progress).await;
            }
            world.hang(self.shape);
            meter.rest(rest);
            is_settled = meter.phase(usize::MAX, rest, progress).await == PhaseEnd::Time;
            samples.push(world.sample());
            after_rest();
        }

        let (start, limit) = (Instant::now(), self.phase_limit());
        let warm_up = meter.phase(data / 3, limit, progress).await;
        samples.push(world.sample());
        meter.open_window();
        let steady = meter.phase(data - data / 3, limit, progress).await;
        let window = outside(|| meter.close_window());
        samples.push(world.sample());

        let is_complete = [warm_up, steady] == [PhaseEnd::Bytes; 2];
        let is_steady = is_settled
            && data >= RUN_IN_REACHES * self.reach
            && window.seconds >= MIN_WINDOW_SECONDS
            && match self.goal {
                Goal::SteadyStateWithin(alone) => {
                    is_complete || window.seconds >= alone.as_secs_f64()
                }
                _ => is_complete,
            };
        Observed {
            window: is_steady.then_some(window),
            duration: start.elapsed(),
            is_complete: is_complete && is_steady,
            samples,
        }
    }

    /// Lets each flow that is waiting have one more record, with less and less competition.
    pub(crate) async fn finish(&self, meter: &Meter, progress: &impl Fn() -> u64) {
        if self.goal != Goal::Everything {
            meter.finish();
            meter.phase(usize::MAX, MAX_PHASE, progress).await;
        }
    }

    fn phase_limit(&self) -> Duration {
        match self.goal {
            Goal::SteadyStateWithin(alone) => 2 * alone + Duration::from_secs(5),
            _ => MAX_PHASE,
        }
    }
}
