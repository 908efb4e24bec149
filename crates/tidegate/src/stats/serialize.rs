//! Serialized forms that differ from the fields' own: durations are microseconds, and no tuple appears.

use std::time::Duration;

use serde::{Serialize, Serializer};

fn to_micros(time: Duration) -> u64 {
    time.as_micros().try_into().unwrap_or(u64::MAX)
}

pub(super) fn micros<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(to_micros(*time))
}

pub(super) fn optional_micros<S: Serializer>(
    time: &Option<Duration>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    time.map(to_micros).serialize(serializer)
}

pub(super) fn waits<S: Serializer>(
    waits: &[(impl Serialize, Duration)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(waits.iter().map(|(reason, time)| (reason, to_micros(*time))))
}

pub(super) fn waits_in_micros<S: Serializer>(
    waits: &[(impl Serialize, u64)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(waits.iter().map(|(reason, micros)| (reason, micros)))
}

pub(super) fn unfinished<S: Serializer>(
    record: &Option<(i64, Duration)>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Unfinished {
        offset: i64,
        age_us: u64,
    }
    record.map(|(offset, age)| Unfinished { offset, age_us: to_micros(age) }).serialize(serializer)
}
