//! Keys of other clients that Tidegate does not apply. A name that ends in a dot stands for all that begin with it.

use std::collections::BTreeSet;

use zeroize::Zeroizing;

use super::spring;

/// Keys whose meaning is lost without harm, and why they have none here.
const IGNORED: &[(&str, &str)] = &[
    (
        "records are bytes here, and the application encodes them",
        "key.serializer value.serializer key.deserializer value.deserializer key.converter. value.converter. \
         key.converter value.converter spring.json. specific.avro.reader specific.protobuf.value.type json.value.type \
         apicurio.",
    ),
    (
        "it is for a schema registry's client, such as tidegate-schema",
        "schema.registry. basic.auth. bearer.auth. auto.register.schemas use.latest.version use.schema.id \
         normalize.schemas key.subject.name.strategy value.subject.name.strategy key.schema.id. value.schema.id.",
    ),
    (
        "it is for another program or library",
        "kcat. kafkacat. go. dotnet. confluent. spring. application.id builtin.features internal.termination.signal \
         enabled_events enabled.events enable.random.seed client.software.name client.software.version \
         enable_sasl_queue internal.throw.on.fetch.stable.offset.unsupported",
    ),
    (
        "it is a pointer into another program",
        "background_event_cb closesocket_cb connect_cb consume_cb default_topic_conf dr_cb dr_msg_cb error_cb log_cb \
         offset_commit_cb on_delivery opaque open_cb rebalance_cb resolve_cb socket_cb stats_cb throttle_cb",
    ),
    (
        "statistics come from Client::stats, and logs go to tracing",
        "debug log_level log.queue log.thread.name log.connection.close statistics.interval.ms metric.reporters \
         metrics. auto.include.jmx.reporter enable.metrics.push",
    ),
    (
        "the client finds brokers and their versions by itself",
        "api.version.request api.version.request.timeout.ms api.version.fallback.ms broker.version.fallback \
         client.dns.lookup broker.address.ttl broker.address.family enable.sparse.connections metadata.max.idle.ms \
         metadata.recovery. metadata.cluster.check.enable metadata.request.timeout.ms topic.metadata.refresh.sparse \
         topic.metadata.refresh.fast.interval.ms topic.metadata.refresh.fast.cnt coordinator.query.interval.ms \
         bootstrap.resolve.timeout.ms",
    ),
    (
        "sockets use keepalive, send at once, and have the system's buffers",
        "socket.keepalive.enable socket.nagle.disable socket.send.buffer.bytes socket.receive.buffer.bytes \
         send.buffer.bytes receive.buffer.bytes socket.max.fails socket.blocking.max.ms \
         socket.connection.setup.timeout.max.ms",
    ),
    (
        "the retry and reconnect back-offs pace every attempt, with jitter",
        "reconnect.backoff.jitter.ms fetch.error.backoff.ms",
    ),
    (
        "the buffer is bounded in bytes, and a send waits for room",
        "max.block.ms queue.buffering.max.messages batch.num.messages queue.buffering.backpressure.threshold \
         message.copy.max.bytes queuing.strategy buffer.memory.allocation.strategy",
    ),
    (
        "records without a key go where there is room",
        "sticky.partitioning.linger.ms partitioner.adaptive.partitioning.enable partitioner.availability.timeout.ms \
         partitioner.rack.aware",
    ),
    ("every record has a Delivery", "delivery.report.only.error produce.offset.report"),
    ("LZ4 has one level here", "compression.lz4.level"),
    (
        "fetches are sized by the budget and by what the application has read",
        "fetch.min.bytes fetch.max.bytes max.partition.fetch.bytes fetch.message.max.bytes queued.min.messages \
         fetch.queue.backoff.ms max.poll.records consume.callback.max.messages",
    ),
    (
        "a consumer commits a record once its Ack is done, and never before",
        "enable.auto.commit auto.commit.enable enable.auto.offset.store offset.store.method offset.store.path \
         offset.store.sync.interval.ms topic.auto.commit.interval.ms",
    ),
    (
        "a share consumer gives each record an Ack, and acquires no more than it has room for",
        "share.acknowledgement.mode share.acquire.mode",
    ),
    ("a reader can be given an end, and can tell when it has caught up", "enable.partition.eof"),
    ("it is what the client does anyway", "exclude.internal.topics group.protocol.type"),
    (
        "rustls chooses its algorithms, and a store's type is read from the store",
        "ssl.cipher.suites ssl.curves.list ssl.sigalgs.list ssl.protocol ssl.provider ssl.providers ssl.keystore.type \
         ssl.truststore.type ssl.keymanager.algorithm ssl.trustmanager.algorithm ssl.secure.random.implementation \
         ssl.ca.certificate.stores security.providers",
    ),
    ("Kerberos is not in use", "sasl.kerberos."),
    (
        "tokens are fetched and renewed by the client's own rules, and validated by brokers",
        "sasl.login.refresh. sasl.login.retry. sasl.login.connect.timeout.ms sasl.login.read.timeout.ms \
         sasl.oauthbearer.scope.claim.name sasl.oauthbearer.sub.claim.name sasl.oauthbearer.expected. \
         sasl.oauthbearer.jwks. sasl.oauthbearer.clock.skew.seconds sasl.oauthbearer.allow.unverified.",
    ),
    (
        "classes cannot run here; what one would supply comes from properties or from Config::sasl",
        "sasl.login.class sasl.oauthbearer.jwt.retriever.class sasl.oauthbearer.jwt.validator.class \
         sasl.oauthbearer.grant.type",
    ),
];

/// Keys that would change what is stored, read or trusted if they were passed over, and what to do instead.
const UNSUPPORTED: &[(&str, &str)] = &[
    ("do that work in the application", "interceptor.classes plugin.library.paths topic.blacklist"),
    (
        "set that in code, on Config or on a builder",
        "oauth_cb oauthbearer_token_refresh_cb partitioner_cb msg_order_cmp interceptors",
    ),
    ("use tidegate-testkit for a cluster in the process", "test.mock."),
    ("put the values themselves in the properties", "config.providers config.providers."),
    ("give the keys of one profile, without the others", "spring.config.activate. spring.profiles"),
    (
        "it is a config of the group and not of a client; set it with Admin::alter_configs",
        "share.auto.offset.reset share.isolation.level share.record.lock.duration.ms share.delivery.count.limit \
         share.partition.max.record.locks share.renew.acknowledge.enable share.session.timeout.ms \
         share.heartbeat.interval.ms",
    ),
    (
        "a transaction cannot be prepared for an outside coordinator",
        "transaction.two.phase.commit.enable",
    ),
    ("the client speaks only to brokers; give bootstrap.servers", "bootstrap.controllers"),
    ("revocation lists are not checked", "ssl.crl.location"),
    (
        "name files for keys and certificates",
        "ssl.engine. ssl_ca ssl_certificate ssl_key ssl_engine_callback_data ssl.certificate.verify_cb",
    ),
    ("give Config::sasl a token provider", "sasl.oauthbearer.assertion."),
];

/// Other clients' defaults for unsupported keys. Like an empty value, they ask for nothing.
const INERT_VALUES: &[(&str, &str)] = &[
    ("sasl.oauthbearer.assertion.algorithm", "RS256"),
    ("sasl.oauthbearer.assertion.claim.exp.seconds", "300"),
    ("sasl.oauthbearer.assertion.claim.jti.include", "false"),
    ("sasl.oauthbearer.assertion.claim.nbf.seconds", "60"),
    ("ssl.engine.id", "dynamic"),
    ("test.mock.broker.rtt", "0"),
    ("test.mock.num.brokers", "0"),
    ("transaction.two.phase.commit.enable", "false"),
];

/// A key that is known and not applied, with the reason.
pub(super) enum Unapplied {
    Ignored(&'static str),
    Unsupported(&'static str),
}

pub(super) fn classify(key: &str, value: &str) -> Option<Unapplied> {
    let matches = |name: &str| name == key || (name.ends_with('.') && key.starts_with(name));
    let find = |table: &[(&'static str, &str)]| {
        table.iter().find(|(_, names)| names.split(' ').any(matches)).map(|(reason, _)| *reason)
    };
    let unsupported = find(UNSUPPORTED);
    if unsupported.is_some() && asks_for_nothing(key, value.trim()) {
        return Some(Unapplied::Ignored("with this value it asks for nothing"));
    }
    let unsupported = unsupported.or_else(|| lost_protection(key, value));
    unsupported.map(Unapplied::Unsupported).or_else(|| find(IGNORED).map(Unapplied::Ignored))
}

fn asks_for_nothing(key: &str, value: &str) -> bool {
    value.is_empty()
        || INERT_VALUES.iter().any(|it| it.0 == key && it.1.eq_ignore_ascii_case(value))
}

/// Why a key that is usually harmless cannot be passed over with this value.
fn lost_protection(key: &str, value: &str) -> Option<&'static str> {
    const ALGORITHMS: &str =
        "the client's algorithms cannot be narrowed; narrow the broker's, and remove the key";

    if spring::may_ask_for_protection(key, value) {
        return Some(
            "it may ask for protection; give the Java client's key under `spring.kafka.properties.`",
        );
    }
    let value = Zeroizing::new(value.to_ascii_lowercase());
    let items = value.split([',', ':', ' ']).filter(|item| !item.is_empty());
    // OpenSSL's lists also have items that take something out.
    let (removed, listed): (Vec<_>, Vec<_>) = items.partition(|item| item.starts_with(['!', '-']));
    let has_part = |items: &[&str], parts: &[&str]| {
        items.iter().any(|item| parts.iter().any(|part| item.contains(part)))
    };
    let has_item = |names: &[&str]| listed.iter().any(|item| names.contains(item));
    // A list is harmless if it admits something as weak as the weakest that rustls would agree to.
    let (is_harmless, reason) = match key {
        "ssl.cipher.suites" => (
            has_part(&listed, &["128", "high", "default", "all", "aesgcm"])
                && !has_part(&removed, &["128"]),
            ALGORITHMS,
        ),
        "ssl.curves.list" => {
            (has_item(&["x25519", "p-256", "prime256v1", "secp256r1", "default"]), ALGORITHMS)
        }
        "ssl.sigalgs.list" => (has_part(&listed, &["sha256", "sha1", "ed25519"]), ALGORITHMS),
        "ssl.provider" | "ssl.providers" | "security.providers" => {
            (!has_part(&listed, &["fips"]), "the client's cryptography is not FIPS-validated")
        }
        "ssl.trustmanager.algorithm" => (
            has_item(&["pkix", "sunpkix", "sunx509", "x509", "x.509"]),
            "a trust manager cannot run here; name the trusted roots, and remove the key",
        ),
        "ssl.truststore.type" => (
            has_item(&["jks", "pkcs12", "pem", "jceks", "windows-root"]),
            "give the trusted roots as PEM, JKS or PKCS12",
        ),
        _ => return None,
    };
    (!is_harmless && !value.trim().is_empty()).then_some(reason)
}

/// Describes an unknown key. One that looks like no key at all may be a piece of a secret, and is not repeated.
pub(super) fn unknown(
    key: &str,
    value: &str,
    is_line: bool,
    applied: &BTreeSet<&'static str>,
) -> String {
    const MAX_KEY_LENGTH: usize = 100;

    let without_key = if is_line {
        "this is not a known property; if it belongs to the line above, end that with a backslash"
    } else {
        "the key of a pair is not a known property"
    };
    if key.len() > MAX_KEY_LENGTH {
        return without_key.to_owned();
    }
    let ignored =
        IGNORED.iter().flat_map(|(_, names)| names.split(' ')).filter(|name| !name.ends_with('.'));
    let dotted = key.replace(['_', '-'], ".");
    let (nearest, distance) = nearest(&dotted, applied.iter().copied().chain(ignored));
    let looks_like_key = (!is_line || dotted.contains('.'))
        && dotted.chars().all(|c| c == '.' || c.is_ascii_lowercase());
    let is_near = distance <= nearest.len() / 3;
    if !value.is_empty() && is_near {
        format!("`{}` is not a known property; the nearest is `{nearest}`", key.escape_debug())
    } else if !value.is_empty() && looks_like_key {
        format!("`{}` is not a known property", key.escape_debug())
    } else if is_near {
        // With its `=` left out, a key runs on into its value.
        format!("this is not a known property and a value; the nearest is `{nearest}`")
    } else {
        without_key.to_owned()
    }
}

/// The name most like `key`, and how many edits away it is. A name under a prefix such as `producer.` is none away.
pub(super) fn nearest<'a>(key: &str, names: impl Iterator<Item = &'a str>) -> (&'a str, usize) {
    let unprefixed =
        ["producer.", "consumer.", "kafka."].iter().find_map(|prefix| key.strip_prefix(prefix));
    let distances = names.map(|name| (name, strsim::osa_distance(unprefixed.unwrap_or(key), name)));
    distances.min_by_key(|&(_, distance)| distance).unwrap_or(("", usize::MAX))
}
