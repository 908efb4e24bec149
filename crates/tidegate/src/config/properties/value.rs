//! Parsers of single values. An error never quotes the value, which may be a secret on the wrong line.

use std::time::Duration;

use regex_lite::Regex;

use crate::config::security::Secret;

/// What is wrong with a value, to follow the name of its key.
pub(super) type Problem = String;

pub(super) fn text(value: &str) -> Result<String, Problem> {
    Ok(value.trim().to_owned())
}

pub(super) fn secret(value: &str) -> Result<Secret, Problem> {
    Ok(Secret::new(value))
}

/// One of some names, in any letter case.
pub(super) fn choice<T: Clone>(options: &[(&str, T)]) -> impl Fn(&str) -> Result<T, Problem> {
    move |value| {
        let found = options.iter().find(|(name, _)| name.eq_ignore_ascii_case(value.trim()));
        found.map(|(_, option)| option.clone()).ok_or_else(|| {
            let names: Vec<_> = options.iter().map(|(name, _)| *name).collect();
            format!("must be one of: {}", names.join(", "))
        })
    }
}

pub(super) fn flag(value: &str) -> Result<bool, Problem> {
    let options =
        [("true", true), ("false", false), ("t", true), ("f", false), ("1", true), ("0", false)];
    choice(&options)(value).map_err(|_| "must be true or false".into())
}

/// A flag that is supported only when it is `supported`.
pub(super) fn only(supported: bool, instead: &str) -> impl Fn(&str) -> Result<(), Problem> {
    move |value| {
        if flag(value)? == supported {
            Ok(())
        } else {
            Err(format!("must be {supported}; {instead}"))
        }
    }
}

pub(super) fn list(value: &str) -> impl Iterator<Item = &str> {
    value.split(',').map(str::trim).filter(|item| !item.is_empty())
}

pub(super) fn integer(value: &str) -> Result<i32, Problem> {
    value.trim().parse().map_err(|_| "must be a whole number".into())
}

pub(super) fn at_least(least: usize) -> impl Fn(&str) -> Result<usize, Problem> {
    move |value| {
        let number = value.trim().parse().ok().filter(|&number| number >= least);
        number.ok_or_else(|| format!("must be a whole number, {least} or more"))
    }
}

/// Reads KiB, and gives bytes.
pub(super) fn kibibytes(least: usize) -> impl Fn(&str) -> Result<usize, Problem> {
    move |value| Ok(at_least(least)(value)?.saturating_mul(1024))
}

/// Milliseconds, with any fraction.
pub(super) fn millis(value: &str) -> Result<Duration, Problem> {
    let millis =
        value.trim().parse::<f64>().ok().filter(|millis| millis.is_finite() && *millis >= 0.0);
    let millis = millis.ok_or("must be a number of milliseconds, 0 or more")?;
    Ok(Duration::try_from_secs_f64(millis / 1000.0).unwrap_or(Duration::MAX))
}

/// Milliseconds, raised to 1 if they are fewer: for a wait in a loop, where 0 would spin.
pub(super) fn clamped_millis(value: &str) -> Result<Duration, Problem> {
    Ok(millis(value)?.max(Duration::from_millis(1)))
}

/// Whole milliseconds, 1 or more.
pub(super) fn positive_millis(value: &str) -> Result<Duration, Problem> {
    let millis = at_least(1)(value).map_err(|problem| problem + ", in milliseconds")?;
    Ok(Duration::from_millis(millis as u64))
}

/// Whole milliseconds, where 0 and -1 mean never.
pub(super) fn millis_or_never(value: &str) -> Result<Duration, Problem> {
    if matches!(value.trim(), "0" | "-1") { Ok(Duration::MAX) } else { positive_millis(value) }
}

/// A duration of ISO 8601 as Java reads it: days, hours, minutes and seconds, as in `P1DT2H30M0.5S`.
pub(super) fn iso_duration(value: &str) -> Result<Duration, Problem> {
    const FORM: &str = r"^(?i)P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:[.,]\d*)?)S)?)?$";
    const UNITS: [f64; 4] = [86_400.0, 3_600.0, 60.0, 1.0];

    let parts = Regex::new(FORM).ok().and_then(|form| form.captures(value));
    let parts = parts.filter(|_| !value.ends_with(['p', 'P', 't', 'T']));
    let parts = parts.ok_or("must have a duration of ISO 8601, such as PT30M or P7D")?;
    let counts = parts.iter().skip(1).map(|part| part?.as_str().replace(',', ".").parse().ok());
    let seconds = counts.zip(UNITS).map(|(count, unit)| count.unwrap_or(0.0) * unit).sum();
    Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}
