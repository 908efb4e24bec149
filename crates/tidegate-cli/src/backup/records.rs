//! `records.jsonl.zst`: the lines of `consume -J`, in Zstandard frames that follow one another.
//!
//! One file serves every partition, so that neither memory nor open files grow with their number.

use std::fs::{File, TryLockError};
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use crc32fast::Hasher;
use tidegate::{MessageRef, Record};
use tokio::task::yield_now;

use super::manifest::Extent;
use crate::consume::decode::Decoded;
use crate::json;
use crate::progress::Progress;

const FILE: &str = "records.jsonl.zst";

/// How much is compressed, or checked, at a time.
const CHUNK: usize = 1 << 20;

/// The fastest. The disk is seldom the limit.
const LEVEL: i32 = 1;

/// Above the largest batch that a reader unpacks, with every byte escaped.
const MAX_LINE: u64 = 2 << 30;

/// Records between turns for the connections and the progress bar, which share this thread.
const YIELD_EVERY: u64 = 1024;

pub(super) struct RecordsFile {
    file: File,
    path: PathBuf,
}

impl RecordsFile {
    /// The lock is held until the process ends, however it does.
    pub(super) fn open_to_write(directory: &Path) -> Result<Self> {
        let path = directory.join(FILE);
        let file = File::options().read(true).write(true).create(true).truncate(false).open(&path);
        let file = file.with_context(|| format!("cannot write {}", path.display()))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("another backup is being written to {}", directory.display())
            }
            // Some network file systems have no locks.
            Ok(()) | Err(TryLockError::Error(_)) => Ok(Self { file, path }),
        }
    }

    pub(super) fn open_to_read(directory: &Path) -> Result<Self> {
        let path = directory.join(FILE);
        let file = File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { file, path })
    }

    pub(super) fn len(&self) -> Result<u64> {
        Ok(self.file.metadata().with_context(|| self.cannot("read"))?.len())
    }

    /// Checks that the file begins with what the manifest says.
    pub(super) async fn verify(&mut self, expected: Extent, quiet: bool) -> Result<()> {
        let length = self.len()?;
        ensure!(
            length >= expected.bytes,
            "{} is damaged: it has {length} of its {} bytes",
            self.path.display(),
            expected.bytes
        );
        let progress = Progress::bytes((!quiet).then_some(expected.bytes));
        let (mut rest, mut hasher) = ((&self.file).take(expected.bytes), Hasher::new());
        let mut chunk = vec![0; CHUNK];
        while let read @ 1.. = rest.read(&mut chunk).with_context(|| self.cannot("read"))? {
            hasher.update(&chunk[..read]);
            progress.advance(read);
            yield_now().await;
        }
        let is_whole = hasher.finalize() == expected.crc32;
        ensure!(is_whole, "{} is damaged: its checksum is wrong", self.path.display());
        Ok(())
    }

    /// Drops whatever follows `extent`, and appends from there.
    pub(super) fn into_writer(mut self, extent: Extent) -> Result<Writer> {
        let cut = self.file.set_len(extent.bytes);
        cut.and_then(|()| self.file.seek(std::io::SeekFrom::End(0)))
            .with_context(|| self.cannot("write"))?;
        Ok(Writer { file: self, extent, lines: Vec::new() })
    }

    /// Reads from the first record.
    pub(super) fn reader(&self, extent: Extent) -> Result<Reader<'_>> {
        (&self.file).rewind().with_context(|| self.cannot("read"))?;
        // To the decoder, an empty file is a frame that was cut short.
        let lines: Box<dyn BufRead> = match extent.bytes {
            0 => Box::new(std::io::empty()),
            bytes => Box::new(BufReader::with_capacity(
                CHUNK,
                zstd::Decoder::new((&self.file).take(bytes))?,
            )),
        };
        Ok(Reader { path: &self.path, lines, line: Vec::new(), number: 0 })
    }

    fn cannot(&self, action: &str) -> String {
        format!("cannot {action} {}", self.path.display())
    }
}

pub(super) struct Writer {
    file: RecordsFile,
    extent: Extent,
    /// Not yet written.
    lines: Vec<u8>,
}

impl Writer {
    pub(super) fn push(&mut self, message: MessageRef<'_>) -> Result<()> {
        json::write(message, Decoded::default(), &mut self.lines);
        if self.lines.len() >= CHUNK { self.write_frame() } else { Ok(()) }
    }

    /// Puts every record that was pushed on the disk.
    pub(super) fn sync(&mut self) -> Result<Extent> {
        if !self.lines.is_empty() {
            self.write_frame()?;
        }
        self.file.file.sync_data().with_context(|| self.file.cannot("write"))?;
        Ok(self.extent)
    }

    fn write_frame(&mut self) -> Result<()> {
        let frame = zstd::bulk::compress(&self.lines, LEVEL)?;
        self.lines.clear();
        self.file.file.write_all(&frame).with_context(|| self.file.cannot("write"))?;
        let mut hasher = Hasher::new_with_initial(self.extent.crc32);
        hasher.update(&frame);
        self.extent =
            Extent { bytes: self.extent.bytes + frame.len() as u64, crc32: hasher.finalize() };
        Ok(())
    }
}

pub(super) struct Reader<'a> {
    path: &'a Path,
    lines: Box<dyn BufRead + 'a>,
    line: Vec<u8>,
    number: u64,
}

impl Reader<'_> {
    /// The next record, addressed to `topic`, and its partition, which is below `partitions`.
    pub(super) async fn next<'a>(
        &'a mut self,
        topic: &'a str,
        partitions: usize,
    ) -> Result<Option<(usize, Record<'a>)>> {
        self.number += 1;
        if self.number.is_multiple_of(YIELD_EVERY) {
            yield_now().await;
        }
        let place = || format!("cannot restore line {} of {}", self.number, self.path.display());
        self.line.clear();
        if (&mut self.lines).take(MAX_LINE).read_until(b'\n', &mut self.line).with_context(place)?
            == 0
        {
            return Ok(None);
        }
        let parsed = json::parse(&self.line).with_context(place)?;
        let placed = parsed.and_then(|parsed| {
            let partition = parsed.partition?;
            let index = usize::try_from(partition).ok().filter(|&index| index < partitions)?;
            Some((index, parsed.into_record(topic).partition(partition)))
        });
        placed.context("it is no record of the backup's partitions").with_context(place).map(Some)
    }
}
