//! The input and the flags of `produce`.

use std::io::{Cursor, Read};
use std::sync::LazyLock;

use tidegate_cli::fuzzing::{ProduceFlags, read_lines};
use tokio::runtime::{Builder, Runtime};

use crate::hex_escaped;

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().build().unwrap());

/// The data gives the delimiter's length, where the first read ends, the delimiter, and the text.
pub(crate) fn lines_are_cut_at_each_delimiter(data: &[u8]) {
    let [width, cut, rest @ ..] = data else { return };
    let Some((delimiter, text)) = rest.split_at_checked(usize::from(width % 4) + 1) else { return };
    let (first, second) = text.split_at(text.len().min((*cut).into()));
    let source = Cursor::new(first.to_vec()).chain(Cursor::new(second.to_vec()));

    let lines = RUNTIME.block_on(read_lines(Box::new(source), delimiter)).unwrap();
    let found = Vec::from_iter(lines.iter().map(|line| latin1(line)));
    assert_eq!(found, Vec::from_iter(latin1(text).split_terminator(&latin1(delimiter))));

    let flags = ProduceFlags::parse(&["-t", "t", "-K", &hex_escaped(delimiter)]).unwrap();
    let record = flags.parse_text(text);
    let text = latin1(text);
    let (key, value) = text.split_once(&latin1(delimiter)).unzip();
    assert_eq!(record.get_key().map(latin1).as_deref(), key);
    assert_eq!(latin1(record.get_value().unwrap()), value.unwrap_or(&text));
}

/// The first line is the input, and each of the others is a word of the command.
pub(crate) fn any_flags_shape_any_line(text: &str) {
    let mut lines = text.split('\n');
    let line = lines.next().unwrap_or_default().as_bytes();
    let words = Vec::from_iter(["-t", "t"].into_iter().chain(lines));
    if let Some(flags) = ProduceFlags::parse(&words) {
        _ = flags.parse_text(line);
        _ = flags.parse_json(line);
    }
}

/// Lets the standard library's searches in text be the judge of searches in bytes.
fn latin1(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}
