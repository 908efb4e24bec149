//! How each test ended on one broker.

use std::collections::BTreeMap;
use std::fmt;

use harness::SKIP_PREFIX;

#[derive(Debug, PartialEq)]
pub(super) enum Outcome {
    Passed,
    /// With the reason.
    Skipped(String),
    /// With what it printed.
    Failed(String),
}

#[derive(Default)]
pub(super) struct Results(BTreeMap<String, Outcome>);

impl Results {
    pub(super) fn insert(&mut self, test: String, outcome: Outcome) {
        self.0.insert(test, outcome);
    }

    /// Takes in what a program of tests printed. A test of which it says nothing has failed.
    pub(super) fn read(&mut self, tests: &[String], output: &str) {
        for test in tests {
            let printed = output.split_once(&format!("\n---- {test} stdout ----\n"));
            let printed = printed.and_then(|(_, rest)| rest.split("\n---- ").next());
            let printed = printed.and_then(|text| text.split("\nfailures:\n").next());
            let skip = printed.and_then(|text| text.split_once(SKIP_PREFIX)?.1.lines().next());
            let outcome = match skip {
                Some(reason) => Outcome::Skipped(reason.into()),
                None if output.contains(&format!("\ntest {test} ... ok\n")) => Outcome::Passed,
                None => Outcome::Failed(printed.unwrap_or("no verdict was printed").trim().into()),
            };
            self.insert(test.clone(), outcome);
        }
    }

    pub(super) fn is_success(&self) -> bool {
        let [passed, _, failed] = self.counts();
        passed > 0 && failed == 0
    }

    pub(super) fn summary(&self) -> String {
        let [passed, skipped, failed] = self.counts();
        format!("{passed} passed, {skipped} skipped, {failed} failed")
    }

    fn counts(&self) -> [usize; 3] {
        let mut counts = [0; 3];
        for outcome in self.0.values() {
            match outcome {
                Outcome::Passed => counts[0] += 1,
                Outcome::Skipped(_) => counts[1] += 1,
                Outcome::Failed(_) => counts[2] += 1,
            }
        }
        counts
    }
}

/// Every test that did not pass.
impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(test, outcome)| match outcome {
            Outcome::Passed => Ok(()),
            Outcome::Skipped(reason) => writeln!(f, "skipped {test}: {reason}"),
            Outcome::Failed(printed) => writeln!(f, "FAILED {test}\n{printed}\n"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_test_that_is_reported_as_ok_has_passed() {
        let output = format!(
            "\nrunning 4 tests\ntest good ... ok\ntest bad ... FAILED\ntest refused ... FAILED\n\n\
             failures:\n\n---- bad stdout ----\nwrong\n\n\
             ---- refused stdout ----\nError: {SKIP_PREFIX}it starts Kafka\n\nfailures:\n    bad\n"
        );
        let mut results = Results::default();
        results.read(&["good", "bad", "refused", "crashed"].map(String::from), &output);

        assert_eq!(results.0["bad"], Outcome::Failed("wrong".into()));
        assert_eq!(results.0["refused"], Outcome::Skipped("it starts Kafka".into()));
        assert_eq!(results.summary(), "1 passed, 1 skipped, 2 failed");
        assert!(!results.is_success());
    }
}
