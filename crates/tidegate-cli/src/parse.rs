//! Parsers for the values of flags.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueEnum;
use jiff::{Span, SpanRelativeTo, Timestamp};
use tidegate::{Client, Compression, Position, ProducerBuilder, Start};

/// Where to start in a partition, in kcat's words: `beginning`, `end`, `OFFSET`, `-N` or `s@MS`.
pub(crate) fn start(text: &str) -> Option<Start> {
    match text {
        "beginning" => Some(Start::Earliest),
        "end" => Some(Start::Latest),
        _ => (number_after("-", text).map(|count| Start::BeforeEnd(count.unsigned_abs())))
            .or_else(|| number_after("", text).map(|offset| Position::new(offset).into()))
            .or_else(|| number_after("s@", text).map(Start::Time)),
    }
}

/// The number that follows `prefix`, unless it is negative.
pub(crate) fn number_after(prefix: &str, text: &str) -> Option<i64> {
    text.strip_prefix(prefix)?.parse().ok().filter(|number| *number >= 0)
}

/// A time in milliseconds since the Unix epoch, from RFC 3339 or from a duration before now.
pub(crate) fn time(text: &str) -> Result<i64> {
    if let Ok(time) = text.parse::<Timestamp>() {
        return Ok(time.as_millisecond().max(0));
    }
    let ago = duration(text).map_err(|_| {
        anyhow!("expected a time with its zone (2026-03-01T09:30:00Z) or a duration (15m, 2h, 7d)")
    })?;
    let ago = i64::try_from(ago.as_millis()).unwrap_or(i64::MAX);
    // A negative time would mean something else to a broker.
    Ok(Timestamp::now().as_millisecond().saturating_sub(ago).max(0))
}

/// A duration that something repeats at.
pub(crate) fn interval(text: &str) -> Result<Duration> {
    let interval = duration(text)?;
    ensure!(interval >= Duration::from_millis(10), "the least is 10ms");
    Ok(interval)
}

fn duration(text: &str) -> Result<Duration> {
    let parse = || text.parse::<Span>()?.to_duration(SpanRelativeTo::days_are_24_hours());
    let duration = parse().ok().and_then(|signed| signed.try_into().ok());
    duration.context("expected a duration such as 500ms, 5s, 1h30m or 7d")
}

pub(crate) fn key_value(pair: &str) -> Result<(String, String)> {
    let (key, value) = pair.split_once('=').context("expected KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

/// Bytes that separate records, or a key from its value.
#[derive(Clone, Debug)]
pub(crate) struct Delimiter(pub(crate) Vec<u8>);

/// One of at least one byte.
pub(crate) fn delimiter(text: &str) -> Result<Delimiter> {
    ensure!(!text.is_empty(), "a delimiter cannot be empty");
    delimiter_or_none(text)
}

pub(crate) fn delimiter_or_none(text: &str) -> Result<Delimiter> {
    let mut bytes = Vec::new();
    let mut rest = text.as_bytes();
    while let Some(byte) = next_unescaped(&mut rest)? {
        bytes.push(byte);
    }
    Ok(Delimiter(bytes))
}

/// Takes one byte, or one backslash escape, off the front of `text`.
pub(crate) fn next_unescaped(text: &mut &[u8]) -> Result<Option<u8>> {
    let digit = |digit: &u8| char::from(*digit).to_digit(16).map(|value| value as u8);
    let (byte, rest) = match *text {
        [] => return Ok(None),
        [b'\\', b'n', rest @ ..] => (b'\n', rest),
        [b'\\', b'r', rest @ ..] => (b'\r', rest),
        [b'\\', b't', rest @ ..] => (b'\t', rest),
        [b'\\', b'0', rest @ ..] => (0, rest),
        [b'\\', b'\\', rest @ ..] => (b'\\', rest),
        [b'\\', b'x', high, low, rest @ ..]
            if let (Some(high), Some(low)) = (digit(high), digit(low)) =>
        {
            (high << 4 | low, rest)
        }
        [b'\\', ..] => bail!(r"the escapes are \n, \r, \t, \0, \\ and \xNN"),
        [byte, rest @ ..] => (*byte, rest),
    };
    *text = rest;
    Ok(Some(byte))
}

/// The values of `-z`.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Codec {
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

impl Codec {
    /// Begins a producer that uses `codec`, or whatever the properties say if there is none.
    pub(crate) fn producer(codec: Option<Self>, client: &Client) -> ProducerBuilder {
        match codec {
            Some(codec) => client.producer().compression(codec.into()),
            None => client.producer(),
        }
    }
}

impl From<Codec> for Compression {
    fn from(codec: Codec) -> Self {
        match codec {
            Codec::None => Self::None,
            Codec::Gzip => Self::Gzip,
            Codec::Snappy => Self::Snappy,
            Codec::Lz4 => Self::Lz4,
            Codec::Zstd => Self::Zstd,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_needs_its_zone_and_a_duration_its_unit() {
        assert_eq!(time("1970-01-01T01:00:01.5+01:00").unwrap(), 1500);
        assert_eq!(time("1969-12-31T23:59:59.999Z").unwrap(), 0);
        assert_eq!(duration("1d2h3m").unwrap(), Duration::from_mins(26 * 60 + 3));
        for ambiguous in ["2026-03-01T09:30:00", "2026-03-01", "15", "-15m", "1 month", ""] {
            assert!(time(ambiguous).is_err(), "{ambiguous}");
        }
    }

    #[test]
    fn a_delimiter_keeps_every_byte() {
        assert_eq!(delimiter(r"é\r\n\t\0\\\xfF0").unwrap().0, b"\xc3\xa9\r\n\t\0\\\xff0");
        for wrong in ["", r"\", r"\q", r"\x1", r"\x+1"] {
            assert!(delimiter(wrong).is_err(), "{wrong}");
        }
    }
}
