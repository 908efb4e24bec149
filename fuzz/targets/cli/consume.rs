//! The flags of `consume`.

use tidegate::fuzzing::to_message;
use tidegate::{End, Record, Start};
use tidegate_cli::fuzzing as cli;

use crate::hex_escaped;

pub(crate) fn any_format_prints(words: &str) {
    print(&Vec::from_iter(words.split('\n')));
}

pub(crate) fn escapes_print_their_bytes(bytes: &[u8]) {
    let format = format!("%o{}%%", hex_escaped(bytes));
    assert_eq!(print(&["-f", &format]).unwrap(), [b"0", bytes, b"%"].concat());
}

fn print(words: &[&str]) -> Option<Vec<u8>> {
    let message = to_message(&Record::to("t").value(b"\xff").header("h", "v")).unwrap();
    cli::format_message(words, message.view())
}

/// To a broker a negative time or offset means the start or the end of the log.
pub(crate) fn any_range_is_refused_or_sound(words: &str) {
    let words = Vec::from_iter(words.split('\n'));
    let Some((start, end)) = cli::parse_range(&words) else { return };
    assert!(!matches!(start, Some(Start::Time(..0))) && !matches!(end, Some(End::Time(..0))));
    assert!(!matches!(start, Some(Start::At(position)) if position.offset() < 0));
}
