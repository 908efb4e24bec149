//! The nodes' server properties.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Builder;
use super::builder::PLAINTEXT;
use super::node::{CONTROLLER, HOST, Node};

/// Kafka's defaults suit large machines and patient operators. Later lines override these.
const FOR_TESTS: &str = "\
auto.create.topics.enable=true
replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector

# Few threads and small buffers.
num.network.threads=2
num.io.threads=4
background.threads=2
group.coordinator.threads=1
log.cleaner.dedupe.buffer.size=8388608
metadata.max.idle.interval.ms=0

# Internal topics are quick to create, and work with one broker left.
offsets.topic.num.partitions=3
transaction.state.log.num.partitions=3
transaction.state.log.min.isr=1
share.coordinator.state.topic.num.partitions=1
share.coordinator.state.topic.min.isr=1

# A dead broker is noticed in seconds, and leaders move only when a test says so.
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
replica.lag.time.max.ms=10000
replica.fetch.backoff.ms=100
auto.leader.rebalance.enable=false

# Groups form at once and may choose short timeouts.
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=500
group.consumer.assignment.interval.ms=0
group.consumer.heartbeat.interval.ms=500
group.consumer.min.heartbeat.interval.ms=50
group.consumer.session.timeout.ms=10000
group.consumer.min.session.timeout.ms=500
group.share.assignment.interval.ms=0
group.share.heartbeat.interval.ms=500
group.share.min.heartbeat.interval.ms=50
group.share.session.timeout.ms=10000
group.share.min.session.timeout.ms=500
group.share.min.record.lock.duration.ms=1000

# Housekeeping is prompt.
log.initial.task.delay.ms=500
log.cleaner.backoff.ms=500
log.retention.check.interval.ms=500
log.segment.delete.delay.ms=1000
transaction.abort.timed.out.transaction.cleanup.interval.ms=1000
";

const REPLICATION_FACTORS: [&str; 4] = [
    "default.replication.factor",
    "offsets.topic.replication.factor",
    "transaction.state.log.replication.factor",
    "share.coordinator.state.topic.replication.factor",
];

/// How long ZooKeeper takes to notice that a broker is dead, give or take a tick.
pub(super) const ZOOKEEPER_SESSION: Duration = Duration::from_secs(4);

const ZOOKEEPER: &str = "\
dataDir=data
tickTime=500
forceSync=no
admin.enableServer=false
";

/// The text of a node's properties file.
pub(super) fn render(cluster: &Builder, node: &Node, controller_port: u16) -> String {
    if cluster.has_zookeeper() && node.id == CONTROLLER {
        return format!("{ZOOKEEPER}clientPortAddress={HOST}\nclientPort={controller_port}\n");
    }
    let protocols = list(&cluster.listeners, |name, protocol| format!("{name}:{protocol}"));
    let listeners = list(&node.ports, |name, port| format!("{name}://{HOST}:{port}"));
    let mut properties = vec![
        ("log.dirs", escape(&node.data().to_string_lossy())),
        ("listener.security.protocol.map", format!("CONTROLLER:PLAINTEXT,{protocols}")),
        ("listeners", listeners.clone()),
    ];
    if cluster.has_zookeeper() {
        properties.extend([
            ("broker.id", node.id.to_string()),
            ("zookeeper.connect", format!("{HOST}:{controller_port}")),
            ("zookeeper.connection.timeout.ms", "20000".into()),
            ("zookeeper.session.timeout.ms", ZOOKEEPER_SESSION.as_millis().to_string()),
        ]);
    } else {
        properties.extend([
            ("node.id", node.id.to_string()),
            ("process.roles", if node.id == CONTROLLER { "controller" } else { "broker" }.into()),
            ("controller.listener.names", "CONTROLLER".into()),
            ("controller.quorum.voters", format!("{CONTROLLER}@{HOST}:{controller_port}")),
        ]);
    }
    if node.id != CONTROLLER {
        properties.extend([
            ("broker.rack", format!("rack-{}", node.id)),
            ("advertised.listeners", listeners),
            ("inter.broker.listener.name", PLAINTEXT.into()),
        ]);
    }
    properties.extend(REPLICATION_FACTORS.map(|name| (name, cluster.brokers.min(3).to_string())));
    properties.extend(cluster.properties.iter().map(|(name, value)| (&**name, escape(value))));
    properties
        .iter()
        .fold(format!("{FOR_TESTS}\n"), |text, (name, value)| text + &format!("{name}={value}\n"))
}

fn list<T>(listeners: &BTreeMap<String, T>, item: impl Fn(&str, &T) -> String) -> String {
    listeners.iter().map(|(name, value)| item(name, value)).collect::<Vec<_>>().join(",")
}

/// Values such as PEM certificates span lines, and Java reads the file as Latin-1.
fn escape(value: &str) -> String {
    let escaped = value.encode_utf16().map(|unit| match u8::try_from(unit) {
        Ok(byte @ b' '..=b'~') if byte != b'\\' => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    });
    escaped.collect()
}
