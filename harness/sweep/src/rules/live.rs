//! Rule 5: live.

use crate::layout::Role;
use crate::meter::{Flow, MAX_STANDSTILL};
use crate::schedule::Observed;
use crate::verdict::{Check, Verdict};
use crate::{reading, sending};

/// Whatever is behind and is waited for makes progress.
///
/// On brokers that answer, nothing excuses a standstill. A run ends by giving each sender or
/// partition one more record, so one that the client has forgotten is left standing alone.
pub(super) fn progress(standstill: Option<usize>, verdict: &mut Verdict) {
    let text = match standstill {
        Some(count) => format!("{count} were waited for, and nothing moved for {MAX_STANDSTILL:?}"),
        None => "it never stood still".into(),
    };
    verdict.judge(Check::Progress, standstill.is_none(), text);
}

/// Nor is an eager sender or partition passed over for a whole steady state, in which the others
/// move three times the run's reach.
pub(super) fn starvation(observed: &Observed, flows: &[Flow], verdict: &mut Verdict) {
    let Some(window) = observed.window.as_ref().filter(|_| observed.is_complete) else { return };
    let eager = flows.iter().zip(&window.moved).filter(|(flow, _)| flow.role == Role::Eager);
    let count = eager.clone().count();
    let starved = eager.filter(|(flow, moved)| **moved == 0 && !flow.has_run_out()).count();
    if count > 1 {
        let text = format!("{starved} of {count} moved nothing in {:.2} s", window.seconds);
        verdict.judge(Check::Starvation, starved == 0, text);
    }
}

/// Or it says why not: a stream that waits for a hung broker has an error or a reason in the
/// statistics, and that reason is not a lack of data.
pub(super) fn explanation(run: &reading::Run, verdict: &mut Verdict) {
    if let Some(count) = run.unexplained {
        let text = format!("{count} partitions of hung brokers did not say what they wait for");
        verdict.judge(Check::Explanation, count == 0, text);
    }
}

/// Hung brokers may hold up the others if records are too large for rule 2. The statistics must
/// then show what a partition waits on.
pub(super) fn senders_explanation(run: &sending::Run, verdict: &mut Verdict) {
    if let Some(count) = run.standstill {
        let text = format!("{count} senders stood still; reported: {}", run.reports_waiting);
        verdict.judge(Check::Explanation, run.reports_waiting, text);
    }
}
