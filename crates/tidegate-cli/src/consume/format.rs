//! How a record is printed.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result};
use clap::Args;
use tidegate::MessageRef;

use super::decode::Decoded;
use super::encoding::Encoding;
use crate::json;
use crate::output::{escape, number};
use crate::parse::{self, Delimiter};

#[derive(Debug, Args)]
#[command(next_help_heading = "Output")]
pub(crate) struct FormatArgs {
    /// Print each record in this format (see the tokens below)
    #[arg(short, long, value_parser = Template::parse, allow_hyphen_values = true)]
    format: Option<Template>,

    /// Print JSON Lines, from which `produce -J` loses nothing
    #[arg(short = 'J', long, conflicts_with_all = ["format", "key_delimiter", "delimiter"])]
    json: bool,

    /// Print the key and DELIM before each value
    #[arg(short = 'K', long, value_name = "DELIM", conflicts_with = "format")]
    #[arg(value_parser = parse::delimiter, allow_hyphen_values = true)]
    key_delimiter: Option<Delimiter>,

    /// What follows each value; it may be empty
    #[arg(short = 'D', long, value_name = "DELIM", default_value = r"\n")]
    #[arg(value_parser = parse::delimiter_or_none, allow_hyphen_values = true, conflicts_with = "format")]
    delimiter: Delimiter,

    /// Show keys as
    #[arg(
        long,
        value_name = "FORM",
        default_value_t,
        hide_default_value = true,
        conflicts_with = "json"
    )]
    pub(super) key_as: Encoding,

    /// Show values as
    #[arg(
        long,
        value_name = "FORM",
        default_value_t,
        hide_default_value = true,
        conflicts_with = "json"
    )]
    value_as: Encoding,

    /// Print null keys and values as NULL
    #[arg(short = 'Z', long)]
    null: bool,

    /// Has no effect: kcat needs it to flush, which happens here whenever input pauses
    #[arg(short = 'u', hide = true)]
    _unbuffered: bool,
}

impl FormatArgs {
    pub(crate) fn formatter(&self) -> Formatter {
        let tokens = match &self.format {
            Some(Template(tokens)) => tokens.clone(),
            None if self.json => vec![Token::Json],
            None => {
                let text = |delimiter: &Delimiter| Token::Text(delimiter.0.clone());
                let key = self.key_delimiter.iter().flat_map(|after| [Token::Key, text(after)]);
                key.chain([Token::Value, text(&self.delimiter)]).collect()
            }
        };
        let null = if self.null { "NULL" } else { "" };
        Formatter {
            tokens,
            null,
            key_as: self.key_as,
            value_as: self.value_as,
            escaping: io::stdout().is_terminal(),
        }
    }
}

#[derive(Clone, Debug)]
struct Template(Vec<Token>);

#[derive(Clone, Debug)]
enum Token {
    Text(Vec<u8>),
    Topic,
    Partition,
    Offset,
    Timestamp,
    Key,
    KeyLength,
    Value,
    ValueLength,
    BinaryValueLength,
    Headers,
    Json,
}

impl Template {
    fn parse(text: &str) -> Result<Self> {
        let mut tokens = Vec::new();
        let mut rest = text.as_bytes();
        loop {
            if let Some(after) = rest.strip_prefix(b"%") {
                let token = after.first().and_then(|letter| Token::named(*letter));
                tokens.push(token.context("the tokens are %t %p %o %T %k %K %s %S %R %h and %%")?);
                rest = &after[1..];
                continue;
            }
            match (parse::next_unescaped(&mut rest)?, tokens.last_mut()) {
                (None, _) => return Ok(Self(tokens)),
                (Some(byte), Some(Token::Text(text))) => text.push(byte),
                (Some(byte), _) => tokens.push(Token::Text(vec![byte])),
            }
        }
    }
}

impl Token {
    fn named(letter: u8) -> Option<Self> {
        Some(match letter {
            b't' => Self::Topic,
            b'p' => Self::Partition,
            b'o' => Self::Offset,
            b'T' => Self::Timestamp,
            b'k' => Self::Key,
            b'K' => Self::KeyLength,
            b's' => Self::Value,
            b'S' => Self::ValueLength,
            b'R' => Self::BinaryValueLength,
            b'h' => Self::Headers,
            b'%' => Self::Text(vec![b'%']),
            _ => return None,
        })
    }
}

#[derive(Debug)]
pub(crate) struct Formatter {
    tokens: Vec<Token>,
    null: &'static str,
    key_as: Encoding,
    value_as: Encoding,
    /// Whether a terminal would take a record's bytes as commands.
    escaping: bool,
}

impl Formatter {
    /// Whether a person is shown the bytes of keys or values.
    pub(super) fn shows_raw_bytes(&self) -> bool {
        self.escaping
            && self.tokens.iter().any(|token| match token {
                Token::Key => self.key_as == Encoding::Raw,
                Token::Value => self.value_as == Encoding::Raw,
                token => matches!(token, Token::Json),
            })
    }

    /// The lengths are those of the record's own bytes.
    #[inline]
    pub(crate) fn write(&self, message: MessageRef<'_>, decoded: Decoded<'_>, out: &mut Vec<u8>) {
        for token in &self.tokens {
            match token {
                Token::Text(text) => out.extend_from_slice(text),
                Token::Topic => self.data(message.topic().as_bytes(), out),
                Token::Partition => number(message.partition(), out),
                Token::Offset => number(message.offset(), out),
                Token::Timestamp => number(message.timestamp(), out),
                Token::Key => self.field(message.key(), decoded.key, self.key_as, out),
                Token::KeyLength => number(length(message.key()), out),
                Token::Value => self.field(message.value(), decoded.value, self.value_as, out),
                Token::ValueLength => number(length(message.value()), out),
                Token::BinaryValueLength => self.data(&length(message.value()).to_be_bytes(), out),
                Token::Headers => self.headers(message, out),
                Token::Json => json::write(message, decoded, out),
            }
        }
    }

    #[inline]
    fn field(
        &self,
        bytes: Option<&[u8]>,
        decoded: Option<&str>,
        encoding: Encoding,
        out: &mut Vec<u8>,
    ) {
        match (decoded, bytes) {
            (Some(json), _) => self.data(json.as_bytes(), out),
            (None, None) => out.extend_from_slice(self.null.as_bytes()),
            (None, Some(bytes)) => match encoding.text(bytes) {
                Some(text) => out.extend_from_slice(text.as_bytes()),
                None => self.data(bytes, out),
            },
        }
    }

    fn headers(&self, message: MessageRef<'_>, out: &mut Vec<u8>) {
        for (index, header) in message.headers().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            self.data(header.name_bytes(), out);
            out.push(b'=');
            self.data(header.value().unwrap_or(b"NULL"), out);
        }
    }

    #[inline]
    fn data(&self, bytes: &[u8], out: &mut Vec<u8>) {
        if self.escaping { escape(bytes, out) } else { out.extend_from_slice(bytes) }
    }
}

/// As on the wire, where it is 32 bits wide and -1 for null.
fn length(bytes: Option<&[u8]>) -> i32 {
    bytes.map_or(-1, |bytes| bytes.len() as i32)
}
