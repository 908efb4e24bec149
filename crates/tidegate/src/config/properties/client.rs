//! The keys that hold for a whole client.

use super::table::{Names, PropertyTable};
use super::value::{self, Problem};
use super::{sasl, tls};
use crate::config::address::SecurityProtocol;
use crate::config::{Address, Config};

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

    // As in both clients, the greatest holds if the two cross.
    let backoff = &mut config.backoff;
    table.set(&mut backoff.min, &["retry.backoff.ms"], value::clamped_millis);
    backoff.max = table
        .get(&["retry.backoff.max.ms"], value::clamped_millis)
        .unwrap_or(backoff.max.max(backoff.min));
    backoff.min = backoff.min.min(backoff.max);

    read_security(table, config);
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
