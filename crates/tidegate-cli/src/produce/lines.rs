//! Cuts a file or standard input into lines, a large read at a time.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use memchr::memmem::Finder;

use crate::stdio;

/// Large enough that handing a read to another thread costs next to nothing, and small enough to stay in the cache.
const READ_BYTES: usize = 512 << 10;

/// Where lines come from.
#[derive(Clone, Debug)]
pub(super) enum InputFile {
    Stdin,
    File(PathBuf),
}

impl InputFile {
    pub(super) fn new(path: &Path) -> Self {
        if path == Path::new("-") { Self::Stdin } else { Self::File(path.into()) }
    }

    /// Its length, unless it is a stream. Fails if it is not there to be read.
    pub(super) fn size(&self) -> Result<Option<u64>> {
        let metadata = match self {
            Self::Stdin => fs::metadata("/dev/stdin").ok(),
            Self::File(path) => {
                let metadata = fs::metadata(path).with_context(|| format!("cannot read {self}"))?;
                ensure!(!metadata.is_dir(), "cannot read {self}: it is a directory");
                Some(metadata)
            }
        };
        Ok(metadata.filter(fs::Metadata::is_file).map(|metadata| metadata.len()))
    }

    /// Opening a named pipe waits for its writer, so it is done off the runtime as reads are.
    pub(super) async fn open(&self) -> Result<Box<dyn Read + Send>> {
        let Self::File(path) = self.clone() else {
            return Ok(Box::new(stdio::input().context("cannot read standard input")?));
        };
        let file = tokio::task::spawn_blocking(|| File::open(path)).await?;
        Ok(Box::new(file.with_context(|| format!("cannot read {self}"))?))
    }
}

impl fmt::Display for InputFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stdin => f.write_str("standard input"),
            Self::File(path) => path.display().fmt(f),
        }
    }
}

/// The whole lines that the last read completed, and the start of the next.
pub(crate) struct LineReader {
    source: Box<dyn Read + Send>,
    delimiter: Finder<'static>,
    max_line: usize,
    buffer: Vec<u8>,
    lines: Vec<Range<usize>>,
    /// What has been read of a line whose end has not.
    rest: Range<usize>,
    /// How many lines came before those in `lines`.
    before: u64,
    ended: bool,
}

impl LineReader {
    pub(crate) fn new(source: Box<dyn Read + Send>, delimiter: &[u8], max_line: usize) -> Self {
        Self {
            source,
            delimiter: Finder::new(delimiter).into_owned(),
            max_line,
            buffer: Vec::new(),
            lines: Vec::new(),
            rest: 0..0,
            before: 0,
            ended: false,
        }
    }

    /// Moves on to the next lines, and says how many bytes it read. There is no waiting for more
    /// input than is at hand, so a line that trickles in is sent at once.
    pub(crate) async fn advance(mut self) -> Result<Option<(Self, usize)>> {
        if self.ended {
            return Ok(None);
        }
        tokio::task::spawn_blocking(|| self.read().map(|bytes| Some((self, bytes)))).await?
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &[u8]> + Send {
        let buffer = &self.buffer;
        self.lines.iter().map(|line| &buffer[line.clone()])
    }

    /// The number, from 1, of the first line of [`iter`](Self::iter).
    pub(super) fn first_number(&self) -> u64 {
        self.before + 1
    }

    fn read(&mut self) -> Result<usize> {
        self.before += self.lines.len() as u64;
        self.lines.clear();
        let kept = self.rest.len();
        if kept > self.max_line {
            ensure!(
                self.has_delimiter(),
                "it is over {} bytes long, which is too long for a record",
                self.max_line
            );
            let (line, most) = (self.first_number(), self.max_line);
            bail!("line {line} is over {most} bytes long; is the delimiter (-D) right?");
        }
        if self.rest.start > 0 {
            self.buffer.copy_within(self.rest.clone(), 0);
        }
        self.buffer.resize(self.buffer.len().max(kept + READ_BYTES), 0);
        let bytes = loop {
            match self.source.read(&mut self.buffer[kept..]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                outcome => break outcome?,
            }
        };
        self.rest = 0..kept + bytes;
        self.ended = bytes == 0;
        if self.has_delimiter() {
            self.split(kept);
        } else if self.ended {
            self.lines.push(self.rest.clone());
        }
        Ok(bytes)
    }

    /// Without one, all the input is one line, even if it is empty.
    fn has_delimiter(&self) -> bool {
        !self.delimiter.needle().is_empty()
    }

    /// The first `searched` bytes hold no whole delimiter.
    fn split(&mut self, searched: usize) {
        let width = self.delimiter.needle().len();
        let from = searched.saturating_sub(width - 1);
        for found in self.delimiter.find_iter(&self.buffer[from..self.rest.end]) {
            self.lines.push(self.rest.start..from + found);
            self.rest.start = from + found + width;
        }
        if self.ended && !self.rest.is_empty() {
            self.lines.push(self.rest.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives its text a few bytes at a time.
    struct ShortReads(io::Cursor<String>, fastrand::Rng);

    impl Read for ShortReads {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read(&mut buffer[..self.1.usize(1..6)])
        }
    }

    #[test]
    fn lines_are_the_same_wherever_reads_end() {
        let mut rng = fastrand::Rng::with_seed(1);
        for delimiter in ["a", "aa", "ab", "aba"].repeat(10) {
            let text: String = (0..rng.usize(..60)).map(|_| rng.char('a'..='b')).collect();
            let source = ShortReads(io::Cursor::new(text.clone()), rng.fork());
            let mut lines = LineReader::new(Box::new(source), delimiter.as_bytes(), 100);
            let mut found = Vec::new();
            while !lines.ended {
                lines.read().unwrap();
                assert_eq!(lines.first_number(), found.len() as u64 + 1);
                found.extend(lines.iter().map(|line| str::from_utf8(line).unwrap().to_owned()));
            }
            assert_eq!(found, text.split_terminator(delimiter).collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_line_without_end_is_refused_before_it_fills_memory() {
        let mut lines = LineReader::new(Box::new(b"one\n".chain(io::repeat(0))), b"\n", 1 << 20);
        let error = (0..10).find_map(|_| lines.read().err()).unwrap();
        assert!(error.to_string().starts_with("line 2 is over 1048576 bytes"), "{error}");
    }
}
