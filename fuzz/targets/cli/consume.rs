//! The flags of `consume`.

#[path = "../../../crates/tidegate-cli/src/consume/format.rs"]
mod format;
#[allow(dead_code)]
#[path = "../../../crates/tidegate-cli/src/consume/range.rs"]
mod range;

use crate::{End, Record, Start, flags, hex_escaped, stored};

pub(crate) fn any_format_prints(words: &str) {
    print(words.split('\n'));
}

pub(crate) fn escapes_print_their_bytes(bytes: &[u8]) {
    let format = format!("%o{}%%", hex_escaped(bytes));
    assert_eq!(print(["-f", &format]).unwrap(), [b"0", bytes, b"%"].concat());
}

fn print<'a>(words: impl IntoIterator<Item = &'a str>) -> Option<Vec<u8>> {
    let (format, mut out) = (flags::<format::Layout>(words)?.format(), Vec::new());
    format.write(stored(&Record::to("t").value(b"\xff").header("h", "v")).view(), &mut out);
    Some(out)
}

/// To a broker a negative time or offset means the start or the end of the log.
pub(crate) fn any_range_is_refused_or_sound(words: &str) {
    let Some(range) = flags::<range::Range>(words.split('\n')) else { return };
    let Ok((start, end)) = range.bounds() else { return };
    assert!(!matches!(start, Some(Start::Time(..0))) && !matches!(end, Some(End::Time(..0))));
    assert!(!matches!(start, Some(Start::At(position)) if position.offset() < 0));
}
