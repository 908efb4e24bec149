//! The command line's formats. The input's first byte chooses the check.

#![no_main]

// The command line's sources find the client's plain types here.
extern crate self as tidegate;

#[allow(dead_code, unfulfilled_lint_expectations, unused_imports)]
#[path = "../../../crates/tidegate/src"]
mod client {
    pub(crate) mod error;
    pub(crate) mod message;
    pub(crate) mod position;
    pub(crate) mod record;
    pub(crate) mod topic;
}
#[allow(dead_code, unreachable_patterns)]
#[path = "../../../crates/tidegate-cli/src"]
mod command {
    pub(crate) mod exit;
    pub(crate) mod json;
    pub(crate) mod output;
    pub(crate) mod parse;
}
mod consume;
mod produce;
mod stand_ins;

use clap::{Args, Command};
use client::error::{Error, ErrorKind};
use client::message::{Message, MessageRef, TimestampKind};
use client::position::{End, Position, Start};
use client::record::{Field, Record};
use client::*;
use command::*;
use stand_ins::*;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [choice, data @ ..] = input else { return };
    match (choice % 8, str::from_utf8(data)) {
        (0, _) => a_line_is_refused_or_survives_a_dump(data),
        (1, _) => any_bytes_survive_a_dump(data),
        (2, _) => produce::lines_are_cut_at_each_delimiter(data),
        (3, Ok(text)) => produce::any_flags_shape_any_line(text),
        (4, Ok(text)) => consume::any_format_prints(text),
        (5, Ok(text)) => consume::any_range_is_refused_or_sound(text),
        (6, Ok(text)) => a_time_is_refused_or_survives_printing(text),
        _ => any_bytes_can_be_escaped(data),
    }
});

fn a_line_is_refused_or_survives_a_dump(line: &[u8]) {
    if let Ok(Some(line)) = json::parse(line) {
        survives_a_dump(line.into_record("t"));
    }
}

fn any_bytes_survive_a_dump(data: &[u8]) {
    let mut fields = data.split(|&byte| byte == b'|').map(|it| (it != b"-").then_some(it));
    let mut record = Record::to("t").key(fields.next().flatten()).value(fields.next().flatten());
    while let Some(name) = fields.next() {
        let name = String::from_utf8_lossy(name.unwrap_or_default());
        record = record.header(name, fields.next().flatten());
    }
    survives_a_dump(record);
}

fn survives_a_dump(record: Record<'_>) {
    let (message, mut dump) = (stored(&record), Vec::new());
    json::write(message.view(), &mut dump);
    assert_is_inert(dump.strip_suffix(b"\n").unwrap());
    let again = json::parse(&dump).unwrap().unwrap().into_record("t");
    assert_eq!(again, record.timestamp(message.timestamp()));
}

fn a_time_is_refused_or_survives_printing(text: &str) {
    let _ = parse::interval(text);
    if let Ok(millis) = parse::time(text) {
        assert!(millis >= 0);
        if let Ok(time) = jiff::Timestamp::from_millisecond(millis) {
            assert_eq!(parse::time(&time.to_string()).unwrap(), millis);
        }
    }
}

fn any_bytes_can_be_escaped(bytes: &[u8]) {
    let mut shown = Vec::new();
    output::escape(bytes, &mut shown);
    assert_is_inert(&shown);
    let delimiter = parse::delimiter(&hex_escaped(bytes)).ok();
    assert_eq!(delimiter.map(|it| it.0), (!bytes.is_empty()).then(|| bytes.to_vec()));
    consume::escapes_print_their_bytes(bytes);
}

/// Asserts that a terminal would only show these bytes.
fn assert_is_inert(bytes: &[u8]) {
    assert!(!str::from_utf8(bytes).unwrap().contains(char::is_control));
}

fn hex_escaped(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("\\x{byte:02x}")).collect()
}

fn flags<'a, A: Args>(words: impl IntoIterator<Item = &'a str>) -> Option<A> {
    let command = A::augment_args(Command::new("tidegate").no_binary_name(true));
    A::from_arg_matches(&command.try_get_matches_from(words).ok()?).ok()
}
