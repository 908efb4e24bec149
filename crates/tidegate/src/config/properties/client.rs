//! The keys that hold for a whole client.

use std::time::Duration;

use super::login::LoginReader;
use super::table::{Names, PropertyTable};
use super::value::{self, Problem};
use super::{Origin, sasl, tls};
use crate::config::address::SecurityProtocol;
use crate::config::{Address, Config};
use crate::time::Backoff;

const BOOTSTRAP: Names = &["bootstrap.servers", "metadata.broker.list"];
const PROTOCOL: Names = &["security.protocol"];

const PROTOCOLS: [(&str, SecurityProtocol); 4] = [
    ("PLAINTEXT", SecurityProtocol { tls: false, sasl: false }),
    ("SSL", SecurityProtocol { tls: true, sasl: false }),
    ("SASL_PLAINTEXT", SecurityProtocol { tls: false, sasl: true }),
    ("SASL_SSL", SecurityProtocol { tls: true, sasl: true }),
];

pub(super) fn read(table: &mut PropertyTable, config: &mut Config, readers: &[LoginReader]) {
    table.set(&mut config.bootstrap.0, BOOTSTRAP, addresses);
    table.set(&mut config.client_id, &["client.id"], value::text);
    config.rack = table.get(&["client.rack"], value::text);
    table.set(
        &mut config.connect_timeout,
        &["socket.connection.setup.timeout.ms"],
        value::positive_millis,
    );
    read_request_timeout(table, &mut config.request_timeout);
    table.set(&mut config.operation_timeout, &["default.api.timeout.ms"], value::positive_millis);
    table.set(&mut config.idle_timeout, &["connections.max.idle.ms"], value::millis_or_never);
    read_metadata_age(table, &mut config.metadata_max_age);
    table.set(&mut config.max_reply_bytes, &["receive.message.max.bytes"], value::at_least(1024));

    let retry =
        read_backoff(table, config.backoff, &["retry.backoff.ms"], &["retry.backoff.max.ms"]);
    config.backoff = retry.unwrap_or(config.backoff);
    config.reconnect_backoff = read_backoff(
        table,
        config.backoff,
        &["reconnect.backoff.ms"],
        &["reconnect.backoff.max.ms"],
    );

    read_security(table, config, readers);
}

/// In librdkafka `request.timeout.ms` is only the broker's wait for replicas, and `socket.timeout.ms` is for requests.
fn read_request_timeout(table: &mut PropertyTable, timeout: &mut Duration) {
    const REQUEST: Names = &["request.timeout.ms"];

    let request = table.get(REQUEST, value::positive_millis);
    match (table.get(&["socket.timeout.ms"], value::positive_millis), request) {
        (Some(socket), _) => {
            table.note(REQUEST, "socket.timeout.ms sets the timeout of requests");
            *timeout = socket;
        }
        (None, Some(request)) if table.origin == Some(Origin::Librdkafka) && request < *timeout => {
            table.note(
                REQUEST,
                "only socket.timeout.ms shortens the timeout of librdkafka's requests",
            );
        }
        (None, Some(request)) => *timeout = request,
        (None, None) => {}
    }
}

/// librdkafka refreshes at its interval, and also when the metadata has reached its greatest age.
fn read_metadata_age(table: &mut PropertyTable, max_age: &mut Duration) {
    const KEYS: [Names; 2] = [&["metadata.max.age.ms"], &["topic.metadata.refresh.interval.ms"]];

    let parse = |age: &str| {
        if age.trim() == "-1" { value::millis_or_never(age) } else { value::positive_millis(age) }
    };
    let ages = KEYS.map(|names| table.get(names, parse));
    let Some(&least) = ages.iter().flatten().min() else { return };
    *max_age = least;
    for (names, age) in KEYS.into_iter().zip(ages) {
        if age != Some(least) {
            table.note(names, "another key has metadata refreshed sooner");
        }
    }
}

/// `None` if neither key is given. As in both clients, the greatest holds if the two cross.
fn read_backoff(
    table: &mut PropertyTable,
    usual: Backoff,
    min: Names,
    max: Names,
) -> Option<Backoff> {
    let [min, max] = [min, max].map(|names| table.get(names, value::clamped_millis));
    min.or(max)?;
    let min = min.unwrap_or(usual.min);
    let max = max.unwrap_or(usual.max.max(min));
    Some(Backoff { min: min.min(max), max })
}

fn addresses(list: &str) -> Result<String, Problem> {
    Address::parse_list(list)
        .map_err(|_| "must be host:port, or several with commas between them")?;
    value::text(list)
}

fn read_security(table: &mut PropertyTable, config: &mut Config, readers: &[LoginReader]) {
    let prefixed = SecurityProtocol::from_prefixes(&config.bootstrap.0);
    let stated = table.get(PROTOCOL, value::choice(&PROTOCOLS));
    let SecurityProtocol { tls, sasl } = stated.unwrap_or(prefixed);
    if (prefixed.tls && !tls) || (prefixed.sasl && !sasl) {
        table.reject(PROTOCOL, "is weaker than the prefix of a bootstrap address");
    }

    if let Some(key) = table.foreign_protocol_key().filter(|_| !tls) {
        table.require(stated, PROTOCOL, &format!("`{key}`, which is not applied,"));
    }
    for (prefix, is_on) in [("ssl.", tls), ("sasl.", sasl)] {
        // Java and librdkafka would connect in the clear, which whoever wrote these keys cannot have meant.
        if !is_on && table.note_all_with_prefix(prefix, "security.protocol does not call for it") {
            table.require(stated, PROTOCOL, &format!("any `{prefix}` key"));
        }
    }
    let settings = tls::read(table);
    config.sasl = sasl::read(table, sasl, readers);
    config.tls = tls.then_some(settings);
}
