//! What each sender or partition has moved, and the phases of a run.

use std::future::pending;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep_until, timeout};

use crate::layout::Role;
use crate::watchdog;

/// How long nothing may move while something is waited for. It is three request timeouts.
pub(crate) const MAX_STANDSTILL: Duration = Duration::from_secs(90);

/// The [work](watchdog::work) after which a phase is cut short.
const MAX_WORK: u64 = 1_500_000_000;

const CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// A sender, or a partition that is read.
#[derive(Clone, Debug)]
pub(crate) struct Flow {
    pub role: Role,
    pub records: usize,
    pub bytes: usize,
    /// The records that it has to move.
    pub limit: usize,
    is_waited_for: bool,
    bytes_in_window: usize,
    /// Over the window: the sums of bytes × seconds and of bytes × seconds², from its start.
    moments: (f64, f64),
}

/// The steady state of a run.
#[derive(Clone, Debug)]
pub(crate) struct Window {
    pub seconds: f64,
    /// Bytes a second, for each flow. Each is the slope of the line that fits the flow's total
    /// best, so a burst at the window's edge hardly moves it.
    pub rates: Vec<f64>,
    /// The bytes of each flow.
    pub moved: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum PhaseEnd {
    Bytes,
    Time,
    Work,
    /// Nothing is waited for any more.
    Finished,
    Standstill,
}

pub(crate) struct Meter {
    state: Mutex<State>,
    phase_ended: Notify,
}

struct State {
    flows: Vec<Flow>,
    /// The role whose bytes end a phase.
    leading: Role,
    is_merged: bool,
    bytes_left: usize,
    work_limit: u64,
    waited_for: usize,
    steps: u64,
    window_start: Option<Instant>,
    rest_until: Option<Instant>,
    is_finishing: bool,
    has_stood_still: bool,
}

enum Next {
    Continue,
    Yield,
    Rest(Instant),
    Stop,
}

impl Flow {
    pub(crate) fn new(role: Role, limit: usize) -> Self {
        let is_waited_for = matches!(role, Role::Eager | Role::Slow) && limit > 0;
        Self {
            role,
            records: 0,
            bytes: 0,
            limit,
            is_waited_for,
            bytes_in_window: 0,
            moments: (0.0, 0.0),
        }
    }

    pub(crate) fn has_run_out(&self) -> bool {
        self.records >= self.limit
    }
}

impl Meter {
    pub(crate) fn new(flows: Vec<Flow>, is_merged: bool) -> Self {
        let has_eager = flows.iter().any(|flow| flow.role == Role::Eager);
        let state = State {
            leading: if has_eager { Role::Eager } else { Role::Slow },
            is_merged,
            bytes_left: usize::MAX,
            work_limit: u64::MAX,
            waited_for: flows.iter().filter(|flow| flow.is_waited_for).count(),
            steps: 0,
            window_start: None,
            rest_until: None,
            is_finishing: false,
            has_stood_still: false,
            flows,
        };
        Self { state: Mutex::new(state), phase_ended: Notify::new() }
    }

    /// Counts what a flow has moved, and holds its task for as long as the phase requires.
    pub(crate) async fn moved(&self, flow: usize, records: usize, bytes: usize) {
        watchdog::on_records(records);
        let next = self.state.lock().count(flow, records, bytes);
        match next {
            Next::Continue => {}
            Next::Rest(until) => sleep_until(until).await,
            Next::Yield => {
                self.phase_ended.notify_one();
                yield_now().await;
            }
            Next::Stop => {
                self.phase_ended.notify_one();
                pending().await
            }
        }
    }

    pub(crate) fn limit(&self, flow: usize) -> usize {
        self.state.lock().flows[flow].limit
    }

    pub(crate) fn flows(&self) -> Vec<Flow> {
        self.state.lock().flows.clone()
    }

    /// How many flows were waited for when everything stood still, if it did.
    pub(crate) fn standstill(&self) -> Option<usize> {
        let state = self.state.lock();
        state.has_stood_still.then_some(state.waited_for)
    }

    /// Runs until the leading flows have moved `bytes`, or for `time`, or until it has cost too
    /// much. `other_progress` counts whatever else shows that the client is getting on.
    pub(crate) async fn phase(
        &self,
        bytes: usize,
        time: Duration,
        other_progress: &impl Fn() -> u64,
    ) -> PhaseEnd {
        {
            let mut state = self.state.lock();
            state.bytes_left = bytes;
            state.work_limit = watchdog::work() + MAX_WORK;
        }
        let deadline = Instant::now() + time;
        let (mut progress, mut progress_at) = (0, Instant::now());
        loop {
            let now = Instant::now();
            {
                let mut state = self.state.lock();
                let latest = state.steps + other_progress();
                if latest != progress || state.rest_until.is_some_and(|until| until > now) {
                    progress = latest;
                    progress_at = now;
                }
                state.has_stood_still |= now - progress_at > MAX_STANDSTILL;
                if let Some(end) = state.phase_end().or((now >= deadline).then_some(PhaseEnd::Time))
                {
                    state.bytes_left = usize::MAX;
                    state.work_limit = u64::MAX;
                    return end;
                }
            }
            let _ = timeout(CHECK_INTERVAL.min(deadline - now), self.phase_ended.notified()).await;
        }
    }

    /// Makes each eager flow wait after its next record, until `time` from now.
    pub(crate) fn rest(&self, time: Duration) {
        self.state.lock().rest_until = Some(Instant::now() + time);
    }

    pub(crate) fn open_window(&self) {
        self.state.lock().window_start = Some(Instant::now());
    }

    pub(crate) fn close_window(&self) -> Window {
        let mut state = self.state.lock();
        let seconds = state.window_start.take().map_or(0.0, |start| start.elapsed().as_secs_f64());
        let rates = state.flows.iter().map(|flow| {
            let (first, second) = flow.moments;
            (6.0 * (seconds * first - second) / seconds.powi(3)).max(0.0)
        });
        let moved = state.flows.iter().map(|flow| flow.bytes_in_window).collect();
        Window { seconds, rates: rates.collect(), moved }
    }

    /// Makes each flow stop for good after its next record.
    pub(crate) fn finish(&self) {
        self.state.lock().is_finishing = true;
    }
}

impl State {
    fn count(&mut self, index: usize, records: usize, bytes: usize) -> Next {
        let flow = &mut self.flows[index];
        flow.records += records;
        flow.bytes += bytes;
        if let Some(start) = self.window_start {
            let seconds = start.elapsed().as_secs_f64();
            flow.bytes_in_window += bytes;
            flow.moments.0 += bytes as f64 * seconds;
            flow.moments.1 += bytes as f64 * seconds * seconds;
        }
        let role = flow.role;
        self.steps += u64::from(role != Role::Hung);
        if role == self.leading {
            self.bytes_left = self.bytes_left.saturating_sub(bytes);
        }
        if flow.is_waited_for && (self.is_finishing || flow.has_run_out()) {
            flow.is_waited_for = false;
            self.waited_for = self.waited_for.saturating_sub(1);
        }
        if self.is_finishing {
            if self.is_merged {
                self.waited_for = 0;
            }
            return Next::Stop;
        }
        if let Some(until) = self.rest_until.filter(|_| role == Role::Eager) {
            if until > Instant::now() {
                return Next::Rest(until);
            }
            self.rest_until = None;
        }
        if self.phase_end().is_some() { Next::Yield } else { Next::Continue }
    }

    fn phase_end(&self) -> Option<PhaseEnd> {
        if self.has_stood_still {
            Some(PhaseEnd::Standstill)
        } else if self.waited_for == 0 {
            Some(PhaseEnd::Finished)
        } else if self.bytes_left == 0 {
            Some(PhaseEnd::Bytes)
        } else {
            (watchdog::work() > self.work_limit).then_some(PhaseEnd::Work)
        }
    }
}
