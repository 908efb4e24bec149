//! The command line's formats. The input's first byte chooses the check.

#![no_main]

mod consume;
mod produce;

use tidegate::Record;
use tidegate::fuzzing::to_message;
use tidegate_cli::fuzzing as cli;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [choice, data @ ..] = input else { return };
    match (choice % 12, str::from_utf8(data)) {
        (0, _) => a_line_is_refused_or_survives_a_dump(data),
        (1, _) => any_bytes_survive_a_dump(data),
        (2, _) => produce::lines_are_cut_at_each_delimiter(data),
        (3, Ok(text)) => produce::any_flags_shape_any_line(text),
        (4, Ok(text)) => consume::any_format_prints(text),
        (5, Ok(text)) => consume::any_range_is_refused_or_sound(text),
        (6, Ok(text)) => a_time_is_refused_or_survives_printing(text),
        (8, Ok(text)) => a_command_is_accepted_or_explained(text),
        (9, _) => a_manifest_is_refused_or_survives_rewriting(data),
        _ => any_bytes_can_be_escaped(data),
    }
});

fn a_line_is_refused_or_survives_a_dump(line: &[u8]) {
    if let Ok(Some(record)) = cli::parse_json(line, "t") {
        survives_a_dump(record);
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
    let message = to_message(&record).unwrap();
    let dump = cli::write_json(message.view());
    assert_is_inert(dump.strip_suffix(b"\n").unwrap());
    let again = cli::parse_json(&dump, "t").unwrap().unwrap();
    assert_eq!(again, record.timestamp(message.timestamp()));
}

fn a_time_is_refused_or_survives_printing(text: &str) {
    let _ = cli::parse_interval(text);
    if let Ok(millis) = cli::parse_time(text) {
        assert!(millis >= 0);
        if let Ok(time) = jiff::Timestamp::from_millisecond(millis) {
            assert_eq!(cli::parse_time(&time.to_string()).unwrap(), millis);
        }
    }
}

/// Each line is a word of the command.
fn a_command_is_accepted_or_explained(text: &str) {
    if let Err(message) = cli::parse_command(&Vec::from_iter(text.split('\n'))) {
        assert!(!message.is_empty());
    }
}

/// Also with a true checksum before it, since no mutation would find one.
fn a_manifest_is_refused_or_survives_rewriting(data: &[u8]) {
    let header = format!("{{\"format\":1,\"crc32\":{}}}\n", crc32fast::hash(data));
    for bytes in [data, &[header.as_bytes(), data].concat()] {
        if let Ok(text) = cli::rewrite_manifest(bytes) {
            assert_eq!(cli::rewrite_manifest(text.as_bytes()).unwrap(), text);
        }
    }
}

fn any_bytes_can_be_escaped(bytes: &[u8]) {
    assert_is_inert(&cli::escape(bytes));
    let delimiter = cli::parse_delimiter(&hex_escaped(bytes)).ok();
    assert_eq!(delimiter, (!bytes.is_empty()).then(|| bytes.to_vec()));
    consume::escapes_print_their_bytes(bytes);
}

/// Asserts that a terminal would only show these bytes.
fn assert_is_inert(bytes: &[u8]) {
    assert!(!str::from_utf8(bytes).unwrap().contains(char::is_control));
}

fn hex_escaped(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("\\x{byte:02x}")).collect()
}
