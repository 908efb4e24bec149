//! Writing a history, and reading it back.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{self, Write};
use std::panic;
use std::path::Path;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, bail};

use super::{Entry, Event};

/// Where a process records its events.
#[derive(Clone)]
pub(crate) struct Journal(Arc<dyn Fn(Event) + Send + Sync>);

thread_local! {
    static THREAD_JOURNAL: RefCell<Option<Journal>> = const { RefCell::new(None) };
}

impl Journal {
    pub(crate) fn new(record: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self(Arc::new(record))
    }

    /// The process's own file. Nothing is buffered, so what was recorded survives SIGKILL.
    pub(crate) fn create(directory: &Path, process: u32) -> Result<Self> {
        let file = File::create_new(directory.join(format!("{process}.history")))?;
        Ok(Self::new(move |event| {
            let millis = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
            let entry = postcard::to_stdvec(&Entry { millis, process, event });
            let written = entry.map_err(io::Error::other).and_then(|it| (&file).write_all(&it));
            if let Err(error) = written {
                // Working on would make the history false.
                eprintln!("cannot write the history of process {process}: {error}");
                std::process::exit(1);
            }
        }))
    }

    pub(crate) fn record(&self, event: Event) {
        self.0(event);
    }

    pub(crate) fn note(&self, text: String) {
        self.record(Event::Note(text));
    }

    /// Takes this thread's logs and panics, once they are [captured](capture_logs_and_panics).
    pub(crate) fn capture_thread(&self) {
        THREAD_JOURNAL.set(Some(self.clone()));
    }
}

/// Puts the client's log into the history, and the panics of its tasks, which tokio would swallow.
pub(crate) fn capture_logs_and_panics() {
    let logs = tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG).without_time();
    logs.with_writer(|| NoteWriter).init();
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        print(panic);
        record_on_this_thread(Event::Error(panic.to_string()));
    }));
}

fn record_on_this_thread(event: Event) {
    if let Some(journal) = THREAD_JOURNAL.with_borrow(Clone::clone) {
        journal.record(event);
    }
}

struct NoteWriter;

impl Write for NoteWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        record_on_this_thread(Event::Note(String::from_utf8_lossy(line).trim().into()));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The entries of every process that wrote to `directory`.
pub(crate) fn load(directory: &Path) -> Result<Vec<Entry>> {
    let mut history = Vec::new();
    let files = fs::read_dir(directory);
    for file in files.with_context(|| format!("cannot list {}", directory.display()))? {
        let path = file?.path();
        if path.extension().is_none_or(|extension| extension != "history") {
            continue;
        }
        let bytes = fs::read(&path)?;
        let mut rest = &bytes[..];
        loop {
            match postcard::take_from_bytes(rest) {
                Ok((entry, after)) => {
                    history.push(entry);
                    rest = after;
                }
                // A kill may have cut the last entry short.
                Err(postcard::Error::DeserializeUnexpectedEnd) => break,
                Err(error) => bail!("{} is not a history: {error}", path.display()),
            }
        }
    }
    Ok(history)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_that_a_kill_cut_short_costs_no_other() -> Result<()> {
        let directory = tempfile::tempdir()?;
        let journal = Journal::create(directory.path(), 7)?;
        journal.note("whole".into());
        journal.note("cut short".into());
        let file = File::options().write(true).open(directory.path().join("7.history"))?;
        file.set_len(file.metadata()?.len() - 3)?;

        let events: Vec<_> = load(directory.path())?.into_iter().map(|it| it.event).collect();
        assert_eq!(events, [Event::Note("whole".into())]);
        Ok(())
    }
}
