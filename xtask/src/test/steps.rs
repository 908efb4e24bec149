//! Named steps, some of which run side by side, and how long they took.

use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{panic, thread};

use anyhow::{Context, Result, ensure};

use crate::command_line;

pub(super) struct Steps {
    start: Instant,
    /// In the order in which the steps ended.
    times: Mutex<Vec<(&'static str, Duration)>>,
}

impl Steps {
    pub(super) fn new() -> Self {
        Self { start: Instant::now(), times: Mutex::default() }
    }

    pub(super) fn run<T>(&self, name: &'static str, step: impl FnOnce() -> Result<T>) -> Result<T> {
        eprintln!("==> {name}");
        let start = Instant::now();
        let outcome = step();
        self.times.lock().unwrap_or_else(PoisonError::into_inner).push((name, start.elapsed()));
        // A step that runs beside this one may go on for minutes.
        if let Err(error) = &outcome {
            eprintln!("==> {name} failed: {error:#}");
        }
        outcome.with_context(|| format!("the step \"{name}\" failed"))
    }

    /// Gives the commands only the CPU that others leave, and shows their output only if they fail.
    pub(super) fn run_in_background(
        &self,
        name: &'static str,
        commands: impl IntoIterator<Item = Command>,
    ) -> Result<()> {
        self.run(name, || commands.into_iter().try_for_each(|it| execute_in_background(&it)))
    }

    pub(super) fn print_times(self) {
        let times = self.times.into_inner().unwrap_or_else(PoisonError::into_inner);
        eprintln!();
        for (name, time) in
            times.into_iter().chain([("total, as steps overlap", self.start.elapsed())])
        {
            eprintln!("{:7.1} s  {name}", time.as_secs_f64());
        }
    }
}

/// Runs both side by side, each to its end.
pub(super) fn join<A: Send, B>(
    first: impl FnOnce() -> Result<A> + Send,
    second: impl FnOnce() -> Result<B>,
) -> Result<(A, B)> {
    thread::scope(|scope| {
        let first = scope.spawn(first);
        let second = second();
        let first = first.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
        Ok((first?, second?))
    })
}

fn execute_in_background(command: &Command) -> Result<()> {
    let mut nice = Command::new("nice");
    nice.args(["-n", "19"]).arg(command.get_program()).args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => nice.env(name, value),
            None => nice.env_remove(name),
        };
    }
    if let Some(directory) = command.get_current_dir() {
        nice.current_dir(directory);
    }
    let output = nice.stdin(Stdio::null()).output().context("cannot run `nice`")?;
    ensure!(
        output.status.success(),
        "`{}` failed ({}):\n{}{}",
        command_line(command),
        output.status,
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_in_the_background_fails_the_run_and_shows_its_output() {
        let mut command = Command::new("sh");
        command
            .args(["-c", "echo $WORD in $(pwd -P) >&2; exit 3"])
            .env("WORD", "broken")
            .current_dir("/");
        let steps = Steps::new();
        let outcome = join(|| steps.run_in_background("lint", [command]), || Ok(()));
        let text = format!("{:#}", outcome.unwrap_err());
        assert!(text.contains("\"lint\" failed") && text.contains("broken in /\n"), "{text}");
    }
}
