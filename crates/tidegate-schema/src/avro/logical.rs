//! Avro's logical types, as text and as their underlying types.

use apache_avro::schema::{DecimalSchema, InnerDecimalSchema};
use apache_avro::types::Value;
use apache_avro::{BigDecimal, Decimal, Schema};
use jiff::civil::{Date, DateTime, Time};
use jiff::{SignedDuration, Timestamp};

use super::layout::MAX_DECIMAL_BYTES;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

const DAY: i128 = 86_400 * 1_000_000_000;
const MILLISECOND: i128 = 1_000_000;
const MICROSECOND: i128 = 1_000;

/// A decimal's scale, and its digits as text, stay within this, so that no power of ten fills the memory.
const MAX_DIGITS: usize = 2 * MAX_DECIMAL_BYTES;

#[derive(Clone, Copy)]
enum Form {
    Date,
    Time,
    Timestamp,
    LocalTimestamp,
}

/// How a type of time is written, and the nanoseconds in its unit.
fn temporal(schema: &Schema) -> Option<(Form, i128)> {
    Some(match schema {
        Schema::Date => (Form::Date, DAY),
        Schema::TimeMillis => (Form::Time, MILLISECOND),
        Schema::TimeMicros => (Form::Time, MICROSECOND),
        Schema::TimestampMillis => (Form::Timestamp, MILLISECOND),
        Schema::TimestampMicros => (Form::Timestamp, MICROSECOND),
        Schema::TimestampNanos => (Form::Timestamp, 1),
        Schema::LocalTimestampMillis => (Form::LocalTimestamp, MILLISECOND),
        Schema::LocalTimestampMicros => (Form::LocalTimestamp, MICROSECOND),
        Schema::LocalTimestampNanos => (Form::LocalTimestamp, 1),
        _ => return None,
    })
}

pub(super) fn is_temporal(schema: &Schema) -> bool {
    temporal(schema).is_some()
}

/// The count of units in a value of time.
pub(super) fn time_units(value: &Value) -> Option<i64> {
    match *value {
        Value::Date(units) | Value::TimeMillis(units) => Some(units.into()),
        Value::TimeMicros(units)
        | Value::TimestampMillis(units)
        | Value::TimestampMicros(units)
        | Value::TimestampNanos(units)
        | Value::LocalTimestampMillis(units)
        | Value::LocalTimestampMicros(units)
        | Value::LocalTimestampNanos(units) => Some(units),
        _ => None,
    }
}

/// `None` if it is beyond the calendar, or the day.
pub(super) fn format_time(units: i64, schema: &Schema) -> Option<String> {
    let (form, unit) = temporal(schema)?;
    let since = SignedDuration::try_from_nanos_i128(i128::from(units) * unit)?;
    Some(match form {
        Form::Date => EPOCH.checked_add(since).ok()?.date().to_string(),
        Form::Time => Time::midnight().checked_add(since).ok()?.to_string(),
        Form::Timestamp => Timestamp::UNIX_EPOCH.checked_add(since).ok()?.to_string(),
        Form::LocalTimestamp => EPOCH.checked_add(since).ok()?.to_string(),
    })
}

/// `None` if it does not parse, or is finer than the unit.
pub(super) fn parse_time(text: &str, schema: &Schema) -> Option<i64> {
    let (form, unit) = temporal(schema)?;
    let since = match form {
        Form::Date => text.parse::<Date>().ok()?.duration_since(EPOCH.date()),
        Form::Time => text.parse::<Time>().ok()?.duration_since(Time::midnight()),
        Form::Timestamp => text.parse::<Timestamp>().ok()?.as_duration(),
        Form::LocalTimestamp => text.parse::<DateTime>().ok()?.duration_since(EPOCH),
    };
    let nanoseconds = since.as_nanos();
    (nanoseconds % unit == 0).then(|| (nanoseconds / unit).try_into().ok())?
}

pub(super) fn format_decimal(decimal: &BigDecimal) -> String {
    if decimal.fractional_digit_count().unsigned_abs() <= MAX_DIGITS as u64 {
        return decimal.to_plain_string();
    }
    let (digits, scale) = decimal.as_bigint_and_scale();
    format!("{digits}e{}", -i128::from(scale))
}

pub(super) fn parse_big_decimal(text: &str) -> Option<BigDecimal> {
    let decimal: BigDecimal = Some(text).filter(|text| text.len() <= MAX_DIGITS)?.parse().ok()?;
    (decimal.fractional_digit_count().unsigned_abs() <= MAX_DIGITS as u64).then_some(decimal)
}

/// `None` if it would have to be rounded, or has too many digits.
pub(super) fn parse_decimal(text: &str, schema: &DecimalSchema) -> Option<Decimal> {
    let given = parse_big_decimal(text)?;
    let scaled = given.with_scale(Some(schema.scale).filter(|scale| *scale <= MAX_DIGITS)? as i64);
    let fits = scaled == given && scaled.digits() <= schema.precision.get().min(MAX_DIGITS) as u64;
    let is_sized = !matches!(&schema.inner, InnerDecimalSchema::Fixed(fixed) if fixed.size > MAX_DECIMAL_BYTES);
    Decimal::new(scaled.into_bigint_and_scale().0.to_signed_bytes_be())
        .ok()
        .filter(|_| fits && is_sized)
}
