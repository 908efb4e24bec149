//! The format of a properties file.
//!
//! Crates for it know only Java's rules, under which a librdkafka file loses the backslashes of its paths and
//! passwords without a word.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::str::Chars;

use zeroize::Zeroizing;

use super::Origin;
use super::value::Problem;
use crate::config::security::Secret;

/// Room for a bundle of certificates given inline.
const MAX_FILE_BYTES: u64 = 4 << 20;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// A key and its value, which may be continued over several lines of the file.
pub(super) struct LogicalLine {
    pub(super) number: usize,
    pub(super) key: String,
    pub(super) value: Result<Secret, Problem>,
}

pub(super) fn read(path: &Path) -> io::Result<Secret> {
    let mut bytes = Zeroizing::new(Vec::new());
    if File::open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)? as u64 == MAX_FILE_BYTES {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units).map_err(io::Error::other)
    };
    Ok(Secret::new(match bytes[..] {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(u16::from_be_bytes)?,
        _ => bytes.split_inclusive(|byte| b"\r\n".contains(byte)).map(decode).collect(),
    }))
}

/// Each line is decoded by itself, so that a comment from an older editor cannot garble a password.
fn decode(line: &[u8]) -> Cow<'_, str> {
    str::from_utf8(line).map_or_else(|_| line.iter().copied().map(char::from).collect(), Cow::from)
}

pub(super) fn parse(text: &str, origin: Option<Origin>) -> Vec<LogicalLine> {
    let escapes = origin != Some(Origin::Librdkafka);
    let text = Zeroizing::new(text.replace("\r\n", "\n"));
    // Files that were joined have a mark at the start of each part.
    let trimmed =
        text.split(['\n', '\r']).map(|line| line.trim_start_matches(BYTE_ORDER_MARK).trim_start());
    let mut physical = (1..).zip(trimmed);
    let mut lines = Vec::new();
    while let Some((number, first)) = physical.next() {
        if first.is_empty() || first.starts_with(['#', '!']) {
            continue;
        }
        let mut line = Zeroizing::new(first.to_owned());
        while escapes && ends_in_escape(&line) {
            line.pop();
            line.extend(physical.next().map(|(_, next)| next));
        }
        let (key, value) = split(&line);
        let value =
            if escapes { unescape(value, origin) } else { Ok(Secret::new(value.trim_end())) };
        lines.push(LogicalLine { number, key: key.to_owned(), value });
    }
    lines
}

fn ends_in_escape(text: &str) -> bool {
    text.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1
}

/// No key that means anything holds a separator, so a key has no escapes.
fn split(line: &str) -> (&str, &str) {
    let end = line.find(|c: char| c == '=' || c == ':' || c.is_whitespace()).unwrap_or(line.len());
    let (key, rest) = line.split_at(end);
    let rest = rest.trim_start();
    (key, rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start())
}

/// Kafka's Java client trims every value, so space at the end goes even if it is escaped.
fn unescape(value: &str, origin: Option<Origin>) -> Result<Secret, Problem> {
    let mut units = Zeroizing::new(Vec::new());
    let mut chars = value.chars();
    while let Some(c) = chars.next() {
        match c {
            '\\' => units.extend(escaped(&mut chars, origin)?),
            _ => units.extend_from_slice(c.encode_utf16(&mut [0; 2])),
        }
    }
    let value =
        Zeroizing::new(String::from_utf16(&units).map_err(|_| "has half of a surrogate pair")?);
    Ok(Secret::new(value.trim_end()))
}

/// The UTF-16 unit that follows a backslash, or none if the backslash is just dropped.
fn escaped(chars: &mut Chars<'_>, origin: Option<Origin>) -> Result<Option<u16>, Problem> {
    let rest = chars.as_str();
    let byte = match rest.bytes().next() {
        Some(b'u') => {
            let digits =
                rest.get(1..5).filter(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()));
            let unit = digits.and_then(|digits| u16::from_str_radix(digits, 16).ok());
            chars.nth(4);
            return unit.map(Some).ok_or_else(stray_backslash);
        }
        Some(b'n') => b'\n',
        Some(b'r') => b'\r',
        Some(b't') => b'\t',
        Some(b'f') => 0x0c,
        Some(byte @ (b'\\' | b':' | b'=' | b'#' | b'!' | b'"' | b'\'')) => byte,
        Some(b' ') if !rest.trim().is_empty() => b' ',
        _ if origin == Some(Origin::Java) => return Ok(None),
        _ => return Err(stray_backslash()),
    };
    chars.next();
    Ok(Some(byte.into()))
}

fn stray_backslash() -> Problem {
    "has a backslash that escapes nothing; double it, or, if it continues the line, remove the space after it".into()
}
