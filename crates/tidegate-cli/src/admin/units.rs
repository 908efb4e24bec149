//! Sizes and times, as people write them.

use anyhow::{Context, Result};
use indicatif::HumanBytes;
use jiff::Timestamp;

use super::table::or_dash;

pub(super) fn bytes(count: Option<u64>) -> String {
    or_dash(count.map(HumanBytes))
}

/// A positive number of bytes that fits Kafka's `long`, such as `500000`, `10MB` or `1GiB`.
pub(super) fn parse_bytes(text: &str) -> Result<i64> {
    let unit = text.trim_start_matches(|character: char| character.is_ascii_digit());
    let factor = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => Some(1),
        "kb" => Some(1_000),
        "mb" => Some(1_000_000),
        "gb" => Some(1_000_000_000),
        "kib" => Some(1 << 10),
        "mib" => Some(1 << 20),
        "gib" => Some(1 << 30),
        _ => None,
    };
    let number = text[..text.len() - unit.len()].parse::<i64>().ok();
    let count = number.zip(factor).and_then(|(number, factor)| number.checked_mul(factor));
    count.filter(|count| *count > 0).context("expected a size such as 500000, 10MB or 1GiB")
}

/// A count or a rate in at most six characters, as in `0.3`, `120` and `12.3k`.
pub(super) fn short(number: Option<f64>) -> String {
    or_dash(number.map(|number| match number {
        ..=0.0 => "0".to_owned(),
        ..0.1 => "<0.1".to_owned(),
        ..10.0 if number.fract() > 0.0 => format!("{number:.1}"),
        ..9_999.5 => format!("{number:.0}"),
        ..999_950.0 => format!("{:.1}k", number / 1e3),
        ..999_950_000.0 => format!("{:.1}M", number / 1e6),
        ..999_950_000_000.0 => format!("{:.1}G", number / 1e9),
        _ => format!("{number:.1e}"),
    }))
}

/// A duration in its two largest units, as in `3h07m`.
pub(super) fn duration(seconds: u64) -> String {
    let (minutes, hours, days) = (seconds / 60, seconds / 3600, seconds / 86_400);
    match seconds {
        ..60 => format!("{seconds}s"),
        60..3600 => format!("{minutes}m{:02}s", seconds % 60),
        3600..86_400 => format!("{hours}h{:02}m", minutes % 60),
        _ => format!("{days}d{:02}h", hours % 24),
    }
}

/// The whole seconds since a time in milliseconds, or none if that lies ahead.
pub(super) fn seconds_since(time: i64) -> u64 {
    u64::try_from(Timestamp::now().as_millisecond().saturating_sub(time) / 1000).unwrap_or(0)
}

/// A time in milliseconds as RFC 3339, or as that number if no calendar reaches it.
pub(super) fn time(time: Option<i64>) -> String {
    let show = |ms| Timestamp::from_millisecond(ms).map_or(ms.to_string(), |it| format!("{it:.3}"));
    or_dash(time.map(show))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_positive_and_has_a_known_unit() {
        let sizes = ["7", "10MB", "2kib"].map(|text| parse_bytes(text).unwrap());
        assert_eq!(sizes, [7, 10_000_000, 2048]);
        for wrong in ["", "0", "-1", "MB", "1.5MB", "10M", "9é", "99999999999999GiB"] {
            assert!(parse_bytes(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_short_number_is_never_zero_unless_it_is() {
        let shown = [0.0, 0.03, 0.5, 7.0, 9999.0, 12_345.0, 999_999.0].map(|it| short(Some(it)));
        assert_eq!(shown, ["0", "<0.1", "0.5", "7", "9999", "12.3k", "1.0M"]);
    }

    #[test]
    fn a_duration_has_its_two_largest_units() {
        assert_eq!([59, 60, 3725, 90_000].map(duration), ["59s", "1m00s", "1h02m", "1d01h"]);
    }
}
