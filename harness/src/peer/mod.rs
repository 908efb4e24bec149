//! Other Kafka clients, each in a process of its own, to check ours against.
//!
//! The Java peer is `harness/java/Peer.java` and the librdkafka one is in `bench/`. They take the
//! same requests.

mod librdkafka;
mod options;
mod record;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

pub use self::librdkafka::{BUILD_LIBRDKAFKA_PEER, MockCluster, librdkafka_directory};
pub use self::options::{Codec, Isolation, PeerKind, Protocol, TransactionEnd};
pub use self::record::Record;
use crate::java;
use crate::json_lines::JsonLinesProcess;
use crate::support::{run_blocking, wait_for};

/// Another client. Starting one costs a second or two, so use it for several calls.
///
/// Dropping it kills its process, which neither leaves its group nor ends its transactions.
#[derive(Debug)]
pub struct Peer {
    kind: PeerKind,
    config: Map<String, Value>,
    process: Arc<Mutex<JsonLinesProcess>>,
}

/// What a group member has seen.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Observation {
    /// The topics and partitions that it owns now.
    pub assigned: BTreeSet<(String, i32)>,
    /// Those that were revoked or lost since the last observation.
    pub revoked: Vec<(String, i32)>,
    /// The records that it received since the last observation.
    pub records: Vec<Record>,
}

impl Peer {
    /// Starts a peer for the cluster at `bootstrap`.
    pub async fn start(kind: PeerKind, bootstrap: &str) -> Result<Self> {
        let process = run_blocking(move || match kind {
            PeerKind::Java => JsonLinesProcess::spawn(&mut java::client("Peer")?),
            PeerKind::Librdkafka => JsonLinesProcess::spawn(librdkafka::command()?.arg("serve")),
        });
        let process = Arc::new(Mutex::new(process.await?));
        Ok(Self { kind, config: Map::new(), process }.with("bootstrap.servers", bootstrap))
    }

    /// Starts a peer on another release of the Java client, which is fetched on first use.
    pub async fn start_java(version: &'static str, bootstrap: &str) -> Result<Self> {
        let process =
            run_blocking(move || JsonLinesProcess::spawn(&mut java::client_of(version, "Peer")?));
        let process = Arc::new(Mutex::new(process.await?));
        Ok(Self { kind: PeerKind::Java, config: Map::new(), process }
            .with("bootstrap.servers", bootstrap))
    }

    /// Sets one of that client's own properties for later calls, over any that a call implies.
    #[must_use]
    pub fn with(mut self, property: &str, value: impl Display) -> Self {
        self.config.insert(property.into(), value.to_string().into());
        self
    }

    /// Produces records, and returns them in the same order with their partitions and offsets.
    pub async fn produce(&self, records: &[Record], codec: Codec) -> Result<Vec<Record>> {
        let request = json!({ "op": "produce", "records": records });
        self.call(request, json!({ "compression.type": codec })).await
    }

    /// Produces records, perhaps none, in the open transaction of `id` or else in a new one.
    /// An id keeps the codec of its first call.
    pub async fn transact(
        &self,
        id: &str,
        records: &[Record],
        codec: Codec,
        end: TransactionEnd,
    ) -> Result<Vec<Record>> {
        let request = json!({ "op": "produce", "records": records, "transaction": end });
        self.call(request, json!({ "compression.type": codec, "transactional.id": id })).await
    }

    /// Reads a topic from its start to its end, and returns it by partition and then by offset.
    pub async fn consume(&self, topic: &str, isolation: Isolation) -> Result<Vec<Record>> {
        let request = json!({ "op": "consume", "topic": topic });
        let mut records: Vec<Record> =
            self.call(request, json!({ "isolation.level": isolation })).await?;
        records.sort_by_key(|record| record.partition);
        Ok(records)
    }

    /// Starts to join a group, and from then on consumes in the background, from the earliest offset
    /// where none is committed. It commits on revocation and when told to. A peer is one member.
    pub async fn join(&self, group: &str, topics: &[&str], protocol: Protocol) -> Result<()> {
        let mut config = json!({ "group.id": group, "isolation.level": Isolation::ReadCommitted });
        for (name, value) in protocol.properties(self.kind) {
            config[name] = value.into();
        }
        self.call(json!({ "op": "join", "topics": topics }), config).await
    }

    /// What the member has seen since the last observation.
    pub async fn observe(&self) -> Result<Observation> {
        self.observe_until(|_| true).await
    }

    /// Gathers what the member sees until `enough` holds of the whole.
    pub async fn observe_until(
        &self,
        enough: impl Fn(&Observation) -> bool + Send + 'static,
    ) -> Result<Observation> {
        let process = Arc::clone(&self.process);
        run_blocking(move || {
            let mut whole = Observation::default();
            wait_for("a peer to see what was expected", || {
                let latest: Observation = process.lock().call(&json!({ "op": "observe" }))?;
                whole.assigned = latest.assigned;
                whole.revoked.extend(latest.revoked);
                whole.records.extend(latest.records);
                Ok(enough(&whole))
            })?;
            Ok(whole)
        })
        .await
    }

    /// Commits everything that the member has received.
    pub async fn commit(&self) -> Result<()> {
        call(&self.process, json!({ "op": "commit" })).await
    }

    /// Commits and leaves the group. What was not yet observed still can be.
    pub async fn leave(&self) -> Result<()> {
        call(&self.process, json!({ "op": "leave" })).await
    }

    async fn call<T>(&self, mut request: Value, mut config: Value) -> Result<T>
    where
        T: DeserializeOwned + Send + 'static,
    {
        for (name, value) in &self.config {
            config[name] = value.clone();
        }
        request["config"] = config;
        call(&self.process, request).await
    }
}

async fn call<T>(process: &Arc<Mutex<JsonLinesProcess>>, request: Value) -> Result<T>
where
    T: DeserializeOwned + Send + 'static,
{
    let process = Arc::clone(process);
    run_blocking(move || process.lock().call(&request)).await
}
