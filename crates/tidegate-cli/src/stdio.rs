//! Standard input and output, with all their errors.
//!
//! Rust's own handles take "bad file descriptor" for success, so a stream that is open in the wrong
//! direction would swallow records, or seem empty. On Unix these use a copy of the descriptor.

use std::io::{self, Read, Write};
#[cfg(unix)]
use std::{fs::File, os::fd::AsFd};

pub(crate) fn input() -> io::Result<impl Read + Send> {
    unmasked(io::stdin())
}

pub(crate) fn output() -> io::Result<impl Write> {
    unmasked(io::stdout())
}

#[cfg(unix)]
fn unmasked(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

#[cfg(not(unix))]
fn unmasked<S>(stream: S) -> io::Result<S> {
    Ok(stream)
}
