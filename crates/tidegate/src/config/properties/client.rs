//! The keys that hold for a whole client.

use super::sheet::{Names, Sheet};
use super::value::{self, Flaw};
use super::{sasl, tls};
use crate::config::{Address, Config};

const BOOTSTRAP: Names = &["bootstrap.servers", "metadata.broker.list"];
const PROTOCOL: Names = &["security.protocol"];

/// Whether each has TLS, and whether it has a login.
const PROTOCOLS: [(&str, (bool, bool)); 4] = [
    ("PLAINTEXT", (false, false)),
    ("SSL", (true, false)),
    ("SASL_PLAINTEXT", (false, true)),
    ("SASL_SSL", (true, true)),
];

pub(super) fn read(sheet: &mut Sheet, config: &mut Config) {
    sheet.set(&mut config.bootstrap.0, BOOTSTRAP, addresses);
    sheet.set(&mut config.client_id, &["client.id"], value::text);
    config.rack = sheet.get(&["client.rack"], value::text);
    sheet.set(&mut config.connect_timeout, &["socket.connection.setup.timeout.ms"], value::period);
    sheet.set(
        &mut config.request_timeout,
        &["request.timeout.ms", "socket.timeout.ms"],
        value::period,
    );
    sheet.set(&mut config.operation_timeout, &["default.api.timeout.ms"], value::period);
    sheet.set(&mut config.idle_timeout, &["connections.max.idle.ms"], value::limit);
    let max_age = &["metadata.max.age.ms", "topic.metadata.refresh.interval.ms"];
    sheet.set(&mut config.metadata_max_age, max_age, |age| {
        if age.trim() == "-1" { value::limit(age) } else { value::period(age) }
    });
    sheet.set(&mut config.max_reply_bytes, &["receive.message.max.bytes"], value::at_least(1024));

    // As in both clients, the greatest holds if the two cross.
    let backoff = &mut config.backoff;
    sheet.set(&mut backoff.min, &["retry.backoff.ms"], value::pause);
    backoff.max =
        sheet.get(&["retry.backoff.max.ms"], value::pause).unwrap_or(backoff.max.max(backoff.min));
    backoff.min = backoff.min.min(backoff.max);

    read_security(sheet, config);
}

fn addresses(list: &str) -> Result<String, Flaw> {
    Address::parse_list(list)
        .map_err(|_| "must be host:port, or several with commas between them")?;
    value::text(list)
}

fn read_security(sheet: &mut Sheet, config: &mut Config) {
    let prefixed = Address::security_named(&config.bootstrap.0);
    let stated = sheet.get(PROTOCOL, value::choice(&PROTOCOLS));
    let (tls, sasl) = stated.unwrap_or(prefixed);
    if (prefixed.0 && !tls) || (prefixed.1 && !sasl) {
        sheet.reject(PROTOCOL, "is weaker than the prefix of a bootstrap address");
    }

    for (prefix, is_on) in [("ssl.", tls), ("sasl.", sasl)] {
        // Both clients would quietly go without, which nobody who wrote such keys and no protocol can have meant.
        if !is_on && sheet.set_aside(prefix, "security.protocol does not call for it") {
            sheet.require(stated, PROTOCOL, &format!("any `{prefix}` key"));
        }
    }
    let settings = tls::read(sheet);
    config.sasl = sasl::read(sheet, sasl);
    config.tls = tls.then_some(settings);
}
