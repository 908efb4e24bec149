//! The keys that hold for a whole client.

use super::table::{Names, PropertyTable};
use super::value::{self, Problem};
use super::{sasl, tls};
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

pub(super) fn read(table: &mut PropertyTable, config: &mut Config) {
    table.set(&mut config.bootstrap.0, BOOTSTRAP, addresses);
    table.set(&mut config.client_id, &["client.id"], value::text);
    config.rack = table.get(&["client.rack"], value::text);
    table.set(
        &mut config.connect_timeout,
        &["socket.connection.setup.timeout.ms"],
        value::positive_millis,
    );
    table.set(
        &mut config.request_timeout,
        &["request.timeout.ms", "socket.timeout.ms"],
        value::positive_millis,
    );
    table.set(&mut config.operation_timeout, &["default.api.timeout.ms"], value::positive_millis);
    table.set(&mut config.idle_timeout, &["connections.max.idle.ms"], value::millis_or_never);
    let max_age = &["metadata.max.age.ms", "topic.metadata.refresh.interval.ms"];
    table.set(&mut config.metadata_max_age, max_age, |age| {
        if age.trim() == "-1" { value::millis_or_never(age) } else { value::positive_millis(age) }
    });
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

    read_security(table, config);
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

fn read_security(table: &mut PropertyTable, config: &mut Config) {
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
    config.sasl = sasl::read(table, sasl);
    config.tls = tls.then_some(settings);
}
