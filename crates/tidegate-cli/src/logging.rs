//! `-v` and `-vv`: the client's logs, on standard error.

use std::io::{self, Write};

use clap::{ArgAction, Args};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::output;

/// Every target of the client's logs starts with this.
const CLIENT: &str = "tidegate";
const REQUESTS: &str = "tidegate::request";

#[derive(Debug, Args)]
pub(crate) struct LoggingArgs {
    /// Log decisions to stderr; -vv logs requests too
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = "Logging")]
    verbose: u8,
}

impl LoggingArgs {
    /// Without `-v` there is no subscriber, so a log line costs one comparison.
    pub(crate) fn init(&self) {
        let decisions = Targets::new().with_target(CLIENT, LevelFilter::DEBUG);
        let targets = match self.verbose {
            0 => return,
            1 => decisions,
            _ => decisions.with_target(REQUESTS, LevelFilter::TRACE),
        };
        let lines = tracing_subscriber::fmt::layer().with_writer(|| LogWriter);
        tracing_subscriber::registry().with(lines).with(targets).init();
    }
}

/// Prints each event as one line, above any progress bar. The subscriber writes an event whole.
struct LogWriter;

impl Write for LogWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        // A field may quote a broker, whose newline must not pass for the start of another event.
        output::note(output::escaped(String::from_utf8_lossy(event).trim_end()));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
