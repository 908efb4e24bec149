use std::borrow::Cow;
use std::fmt;

use anyhow::{Result, anyhow, ensure};
use serde::de::{self, Deserializer, IgnoredAny, MapAccess, Visitor};
use tidegate::Record;

use super::data::{BorrowedStr, Data};
use super::headers::{Header, Headers};

const BOM: &[u8] = "\u{feff}".as_bytes();

/// What a line says of its record.
#[derive(Debug, Default)]
pub(crate) struct JsonRecord<'a> {
    pub(crate) partition: Option<i32>,
    timestamp: Option<i64>,
    headers: Vec<Header<'a>>,
    key: Option<Data<'a>>,
    payload: Option<Data<'a>>,
}

/// Reads one line, borrowing from it what needs no decoding. A blank one gives `None`.
pub(crate) fn parse(line: &[u8]) -> Result<Option<JsonRecord<'_>>> {
    let line = without_bom(line);
    if line.trim_ascii().is_empty() {
        return Ok(None);
    }
    let is_utf_16 =
        matches!(line, [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'{', 0, ..] | [0, b'{', ..]);
    ensure!(!is_utf_16, "this is UTF-16; convert it with `iconv -f UTF-16 -t UTF-8`");
    let mut json = serde_json::Deserializer::from_slice(line);
    let parsed =
        json.deserialize_map(JsonRecord::default()).and_then(|line| json.end().map(|()| line));
    parsed.map(Some).map_err(|error| {
        // The parser saw this line alone, so its own line number would mislead.
        let message = error.to_string();
        let message = message.rsplit_once(" at line ").map_or(&*message, |(what, _)| what);
        let hint = if error.is_data() { "" } else { "; -J takes one JSON object on each line" };
        anyhow!("column {}: {}{hint}", error.column().max(1), shortened(message))
    })
}

/// Any line may have one, since files that were joined with `cat` have their marks in the middle.
pub(crate) fn without_bom(line: &[u8]) -> &[u8] {
    line.strip_prefix(BOM).unwrap_or(line)
}

/// The parser quotes a string however long it is, between what it found and what it expected.
fn shortened(message: &str) -> Cow<'_, str> {
    const KEPT: usize = 70;

    if message.len() <= 2 * KEPT {
        return message.into();
    }
    let (head, tail) =
        (message.floor_char_boundary(KEPT), message.ceil_char_boundary(message.len() - KEPT));
    format!("{}…{}", &message[..head], &message[tail..]).into()
}

impl<'a> JsonRecord<'a> {
    pub(crate) fn into_record(self, topic: &'a str) -> Record<'a> {
        let mut record = Record::to(topic).key(self.key).value(self.payload);
        if let Some(timestamp) = self.timestamp {
            record = record.timestamp(timestamp);
        }
        for header in self.headers {
            record = record.header(header.name, header.value);
        }
        record
    }
}

impl<'a> Visitor<'a> for JsonRecord<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a record such as {"key":"k","payload":"v"}"#)
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        const FIELDS: [&str; 5] = ["payload", "key", "headers", "ts", "partition"];

        let mut seen = [false; FIELDS.len()];
        while let Some(BorrowedStr(name)) = map.next_key()? {
            let Some(index) = FIELDS.iter().position(|field| is_name_of(&name, field)) else {
                map.next_value::<IgnoredAny>()?;
                continue;
            };
            if seen[index] {
                return Err(de::Error::duplicate_field(FIELDS[index]));
            }
            seen[index] = true;
            match FIELDS[index] {
                "payload" => self.payload = map.next_value()?,
                "key" => self.key = map.next_value()?,
                "headers" => {
                    self.headers = map.next_value::<Option<Headers>>()?.unwrap_or_default().0
                }
                "ts" => self.timestamp = map.next_value()?,
                _ => self.partition = map.next_value()?,
            }
        }
        // Otherwise any JSON object at all would be sent as a tombstone.
        if !seen[0] {
            let message = "no `payload` field (to send lines as they are, leave out -J)";
            return Err(de::Error::custom(message));
        }
        Ok(self)
    }
}

/// Unknown fields are ignored, so a near miss must not count as one: its data would be dropped.
fn is_name_of(name: &str, field: &str) -> bool {
    let is = |known| name.trim_ascii().eq_ignore_ascii_case(known);
    is(field) || (field == "payload" && is("value")) || (field == "ts" && is("timestamp"))
}
