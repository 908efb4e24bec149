//! How an outcome becomes a message and an exit status.

use std::fmt;
use std::process::ExitCode;

use anyhow::{Error, Result, anyhow};
use tidegate::ErrorKind;

use crate::advice;
use crate::output::{self, ClosedPipe};

/// An error in how the command was called, of a kind that the argument parser cannot see.
pub(crate) fn usage(message: impl Into<String>) -> Error {
    Error::msg(Usage(message.into()))
}

/// Says how to go on, if `error` is that the offset of `group` is not in the log.
pub(crate) fn advise_reset(error: Error, group: &str) -> Error {
    if error.downcast_ref().map(tidegate::Error::kind) != Some(ErrorKind::OutOfRange) {
        return error;
    }
    // A group's start is its own, so the advice to start elsewhere does not hold.
    let error = format!("{error:#}").replace(&format!("; {}", advice::SEEK), "");
    anyhow!(
        "{error}\nTo go on, move the group with `tidegate groups reset {group}`, or pass \
         -X auto.offset.reset=earliest"
    )
}

/// Prints the error, if there is one, and gives the status.
pub(crate) fn report(outcome: Result<()>) -> ExitCode {
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<ClosedPipe>() => ExitCode::SUCCESS,
        Err(error) => {
            output::note(advice::reworded(format_args!("error: {error:#}")));
            ExitCode::from(if is_usage(&error) { 2 } else { 1 })
        }
    }
}

fn is_usage(error: &Error) -> bool {
    let kind = error.downcast_ref().map(tidegate::Error::kind);
    let schema_kind = error.downcast_ref().map(tidegate_schema::Error::kind);
    error.is::<Usage>()
        || kind == Some(ErrorKind::Config)
        || schema_kind == Some(tidegate_schema::ErrorKind::Config)
}

#[derive(Debug)]
struct Usage(String);

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
