//! Standard output and standard error. Unlike `println!`, nothing here panics at a closed pipe.

use std::fmt::{self, Display};
use std::io::{self, Write};

use anyhow::{Error, Result};

use crate::{progress, stdio};

/// The reader of standard output has closed it. It ends a command quietly, with success.
#[derive(Debug)]
pub(crate) struct ClosedPipe;

impl Display for ClosedPipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("standard output was closed")
    }
}

/// Writes to standard output and flushes it. It blocks for as long as the reader is slow.
pub(crate) fn write(bytes: &[u8]) -> Result<()> {
    let written = stdio::output()
        .and_then(|mut stdout| stdout.write_all(bytes).and_then(|()| stdout.flush()));
    written.map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Error::msg(ClosedPipe),
        _ => Error::new(error).context("cannot write to standard output"),
    })
}

/// Like [`write`], and adds a newline.
pub(crate) fn line(text: impl Display) -> Result<()> {
    write(format!("{text}\n").as_bytes())
}

/// Writes to standard error, above any progress bar. A message may quote a file or a broker, so
/// its control characters are escaped, all but the newline.
pub(crate) fn note(message: impl Display) {
    let mut text = Vec::new();
    for line in message.to_string().lines() {
        escape(line.as_bytes(), &mut text);
        text.push(b'\n');
    }
    // There is nowhere left to report a failure of standard error.
    let _ = progress::suspend(|| io::stderr().write_all(&text));
}

/// Appends `bytes` in a form that cannot command a terminal: control characters, and bytes that
/// are not UTF-8, become escapes such as `\n` and `\x1b`.
pub(crate) fn escape(bytes: &[u8], out: &mut Vec<u8>) {
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            let mut buffer = [0; 4];
            let encoded = character.encode_utf8(&mut buffer).as_bytes();
            if character.is_control() {
                out.extend(encoded.escape_ascii());
            } else {
                out.extend_from_slice(encoded);
            }
        }
        out.extend(chunk.invalid().escape_ascii());
    }
}

/// Like [`escape`], for text.
pub(crate) fn escaped(text: impl Display) -> String {
    let mut out = Vec::new();
    escape(text.to_string().as_bytes(), &mut out);
    String::from_utf8_lossy(&out).into_owned()
}

/// Appends a number in decimal.
#[inline]
pub(crate) fn number(number: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// A count and its noun, as in `1 record` and `2 records`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
