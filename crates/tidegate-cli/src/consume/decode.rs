//! `--decode`.

use anyhow::{Error, Result, anyhow};
use clap::Args;
use tidegate::MessageRef;

use crate::connection::Settings;
use crate::output;
use crate::schemas::{Parts, SourceArgs, Transcoder};

/// A topic that is all in another format would otherwise have a warning for each record.
const MAX_WARNINGS: u64 = 10;

#[derive(Debug, Args)]
#[command(next_help_heading = "Schemas")]
pub(super) struct DecodeArgs {
    /// Print Avro, Protobuf and JSON Schema records as plain JSON
    #[arg(long, value_name = "PART")]
    decode: Option<Parts>,

    #[command(flatten)]
    source: SourceArgs,

    /// Print what can never be decoded as it is, and go on
    #[arg(long)]
    keep_going: bool,
}

impl DecodeArgs {
    pub(super) fn decoder(&self, settings: &Settings, is_quiet: bool) -> Result<Option<Decoder>> {
        let transcoder = self.source.transcoder(self.decode, None, settings)?;
        let warnings_left = if is_quiet { 0 } else { MAX_WARNINGS };
        Ok(transcoder.map(|transcoder| Decoder {
            transcoder,
            keep_going: self.keep_going,
            warnings_left,
        }))
    }
}

/// The JSON of those parts of a record that were decoded.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Decoded<'a> {
    pub(crate) key: Option<&'a str>,
    pub(crate) value: Option<&'a str>,
}

#[derive(Debug)]
pub(super) struct Decoder {
    transcoder: Transcoder,
    keep_going: bool,
    warnings_left: u64,
}

impl Decoder {
    pub(super) async fn key(&mut self, message: MessageRef<'_>) -> Result<Option<String>> {
        self.transcoder.decode_key(message).await.or_else(|error| self.on_error(error))
    }

    pub(super) async fn value(&mut self, message: MessageRef<'_>) -> Result<Option<String>> {
        self.transcoder.decode_value(message).await.or_else(|error| self.on_error(error))
    }

    fn on_error(&mut self, error: Error) -> Result<Option<String>> {
        if error.downcast_ref().is_some_and(tidegate_schema::Error::is_passing) {
            return Err(error);
        }
        if !self.keep_going {
            return Err(anyhow!("{error:#}\nTo print such records as they are, pass --keep-going"));
        }
        if self.warnings_left > 0 {
            self.warnings_left -= 1;
            let last = if self.warnings_left == 0 { "; further ones get no warning" } else { "" };
            output::note(format_args!("warning: {error:#}{last}"));
        }
        Ok(None)
    }
}
