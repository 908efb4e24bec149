//! Spring Boot's keys, which stand for those of the Java client.

use super::value::Problem;
use crate::config::security::Secret;

/// Spring gives each kind of client its own keys. One `Config` serves them all.
const CLIENTS: [&str; 3] = ["producer.", "consumer.", "admin."];

/// The keys that Spring has its own names for. A name matches without its dots, dashes and underscores.
const NAMED: &[(&str, &str, Form)] = &[
    ("acks", "acks", Form::Text),
    ("auto-commit-interval", "auto.commit.interval.ms", Form::Duration),
    ("auto-offset-reset", "auto.offset.reset", Form::Text),
    ("batch-size", "batch.size", Form::Size),
    ("bootstrap-servers", "bootstrap.servers", Form::Text),
    ("buffer-memory", "buffer.memory", Form::Size),
    ("client-id", "client.id", Form::Text),
    ("compression-type", "compression.type", Form::Text),
    ("fetch-max-wait", "fetch.max.wait.ms", Form::Duration),
    ("group-id", "group.id", Form::Text),
    ("heartbeat-interval", "heartbeat.interval.ms", Form::Duration),
    ("isolation-level", "isolation.level", Form::Constant),
    ("max-poll-interval", "max.poll.interval.ms", Form::Duration),
    ("retries", "retries", Form::Text),
    ("security.protocol", "security.protocol", Form::Text),
    ("ssl.key-password", "ssl.key.password", Form::Text),
    ("ssl.key-store-certificate-chain", "ssl.keystore.certificate.chain", Form::Text),
    ("ssl.key-store-key", "ssl.keystore.key", Form::Text),
    ("ssl.key-store-location", "ssl.keystore.location", Form::Resource),
    ("ssl.key-store-password", "ssl.keystore.password", Form::Text),
    ("ssl.key-store-type", "ssl.keystore.type", Form::Text),
    ("ssl.protocol", "ssl.protocol", Form::Text),
    ("ssl.trust-store-certificates", "ssl.truststore.certificates", Form::Text),
    ("ssl.trust-store-location", "ssl.truststore.location", Form::Resource),
    ("ssl.trust-store-password", "ssl.truststore.password", Form::Text),
    ("ssl.trust-store-type", "ssl.truststore.type", Form::Text),
];

/// In milliseconds. Each suffix comes before those that it ends with.
const DURATION_UNITS: [(&str, u64); 5] =
    [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000)];

const SIZE_UNITS: [(&str, u64); 4] = [("kb", 1 << 10), ("mb", 1 << 20), ("gb", 1 << 30), ("b", 1)];

/// How Spring reads a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form {
    Text,
    /// The name of a Java constant, with dashes or underscores.
    Constant,
    Duration,
    Size,
    Resource,
}

/// The Java client's key that a Spring key, in lower case, stands for.
pub(super) fn translate(key: &str) -> Option<(&str, Form)> {
    if let Some(rest) = key.strip_prefix("spring.cloud.stream.kafka.binder.") {
        return Some((map_key(rest, "configuration")?, Form::Text));
    }
    let rest = key.strip_prefix("spring.kafka.")?;
    let rest = CLIENTS.iter().find_map(|client| rest.strip_prefix(client)).unwrap_or(rest);
    if let Some(name) = map_key(rest, "properties") {
        return Some((name, Form::Text));
    }
    let rest = without_separators(rest);
    let (_, name, form) = NAMED.iter().find(|(own, ..)| without_separators(own) == rest)?;
    Some((name, *form))
}

/// The key in `map.key`, `map[key]` or `map.[key]`.
fn map_key<'a>(text: &'a str, map: &str) -> Option<&'a str> {
    let rest = text.strip_prefix(map)?;
    let after_dot = rest.strip_prefix('.');
    let bracketed = after_dot.unwrap_or(rest).strip_prefix('[').and_then(|it| it.strip_suffix(']'));
    bracketed.or(after_dot)
}

fn without_separators(name: &str) -> String {
    name.replace(['.', '-', '_'], "")
}

impl Form {
    /// The value as the Java client would be given it.
    pub(super) fn convert(self, value: &str) -> Result<Secret, Problem> {
        if value.split_once("${").is_some_and(|(_, rest)| rest.contains('}')) {
            return Err("has a placeholder, which only Spring can fill in; give the value".into());
        }
        let trimmed = value.trim();
        Ok(Secret::new(match self {
            Self::Text => value.to_owned(),
            Self::Constant => value.replace('-', "_"),
            Self::Duration => without_unit(trimmed, &DURATION_UNITS),
            Self::Size => without_unit(trimmed, &SIZE_UNITS),
            Self::Resource if trimmed.starts_with("classpath:") => {
                return Err("names a resource on Java's class path; name a file".into());
            }
            Self::Resource => {
                let path = trimmed.strip_prefix("file://").or(trimmed.strip_prefix("file:"));
                path.unwrap_or(trimmed).to_owned()
            }
        }))
    }
}

/// What is not a number and a unit is left for the key's own parser to read or reject.
fn without_unit(value: &str, units: &[(&str, u64)]) -> String {
    let lower = value.to_ascii_lowercase();
    let scaled = units.iter().find_map(|(unit, factor)| {
        lower.strip_suffix(unit)?.trim_end().parse::<u64>().ok()?.checked_mul(*factor)
    });
    scaled.map_or(lower, |number| number.to_string())
}

/// Whether two Spring keys for this Java key must agree. Spring chooses between them by their kind, whatever their
/// order, and the wrong choice could send records elsewhere, expose them or lose them.
pub(super) fn must_agree(name: &str) -> bool {
    ["security.", "ssl.", "sasl.", "bootstrap."].iter().any(|prefix| name.starts_with(prefix))
        || ["acks", "enable.idempotence", "isolation.level"].contains(&name)
}

/// Whether a Spring key that has no translation looks as if it secures the connections to Kafka.
pub(super) fn may_ask_for_protection(key: &str, value: &str) -> bool {
    const WORDS: [&str; 5] = ["security", "ssl", "tls", "sasl", "jaas"];
    // These come with a login, and hold none.
    const HARMLESS: [&str; 3] = ["jaasenabled", "jaasloginmodule", "jaascontrolflag"];

    if !key.starts_with("spring.") || !key.contains(".kafka.") {
        return false;
    }
    let (joined, value) = (without_separators(key), value.trim().to_ascii_uppercase());
    let names_protection = key.split(['.', '[']).any(|part| WORDS.contains(&part))
        && !HARMLESS.iter().any(|name| joined.ends_with(name))
        && !joined.contains("schemaregistry");
    let scheme = value.split_once("://").map_or(&*value, |(scheme, _)| scheme);
    names_protection || ["SSL", "SASL_SSL", "SASL_PLAINTEXT"].contains(&scheme)
}
