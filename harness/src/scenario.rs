//! One test, run on both the testkit and Apache Kafka.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tidegate_testkit as testkit;

use crate::{Admin, BrokerId, Kafka, Topic};

/// Makes two tests of each function: `name::on_testkit`, and `name::on_kafka`, which is ignored.
///
/// Either way the [`Cluster`] has three brokers on loopback, and the clock is the real one. The
/// tests have the deadlines of `#[deadline::test]`.
///
/// ```
/// use harness::{Topic, scenario};
///
/// scenario! {
///     async fn a_new_topic_is_empty(cluster) {
///         let topic = cluster.create_topic(Topic::unique("new").partitions(2)).await?;
///         assert_eq!(cluster.end_offsets(&topic).await?, [0, 0]);
///     }
/// }
/// ```
#[macro_export]
macro_rules! scenario {
    ($($(#[$attribute:meta])* async fn $name:ident($cluster:ident) $body:block)+) => {$(
        $(#[$attribute])*
        async fn $name($cluster: $crate::Cluster) -> $crate::Result<()> {
            let () = $body;
            Ok(())
        }

        mod $name {
            #[test]
            fn on_testkit() {
                let test = || async { super::$name($crate::Cluster::testkit().await?).await };
                $crate::Test::default().run(test);
            }

            #[test]
            #[ignore = "needs Kafka"]
            fn on_kafka() {
                let test = || async { super::$name($crate::Cluster::kafka()?).await };
                $crate::Test::default().run(test);
            }
        }
    )+};
}

/// What the testkit and Kafka can both do. Brokers are numbered from 1.
#[derive(Clone, Debug)]
pub struct Cluster {
    bootstrap: String,
    /// Its questions go over the wire without Java, so they suit the testkit too.
    admin: Admin,
    backend: Backend,
}

#[derive(Clone, Debug)]
enum Backend {
    Testkit(testkit::Cluster),
    Kafka(Kafka),
}

impl Cluster {
    /// Starts a testkit cluster of three brokers on loopback.
    pub async fn testkit() -> Result<Self> {
        let kit = testkit::Cluster::builder().brokers(3).start().await?;
        let admin = Admin::new(Arc::new((1..=3).map(|id| (id, kit.address(id))).collect()));
        Ok(Self { bootstrap: kit.bootstrap(), admin, backend: Backend::Testkit(kit) })
    }

    /// Attaches to the shared Kafka.
    pub fn kafka() -> Result<Self> {
        let kafka = Kafka::shared()?;
        let (bootstrap, admin) = (kafka.bootstrap().into(), kafka.admin().clone());
        Ok(Self { bootstrap, admin, backend: Backend::Kafka(kafka) })
    }

    /// The brokers' addresses, separated by commas.
    pub fn bootstrap(&self) -> &str {
        &self.bootstrap
    }

    /// A broker's `host:port`.
    pub fn address(&self, broker: BrokerId) -> Result<String> {
        match &self.backend {
            Backend::Testkit(kit) => Ok(kit.address(broker)),
            Backend::Kafka(kafka) => kafka.address(broker).map(Into::into),
        }
    }

    /// Creates a topic and returns its name. Of an assignment, the testkit keeps only the leaders.
    pub async fn create_topic(&self, topic: Topic) -> Result<String> {
        let Backend::Testkit(kit) = &self.backend else {
            return self.admin.create_topic(topic).await;
        };
        let mut new = testkit::Topic::new(&topic.name, topic.partitions.try_into()?);
        if let Some(replicas) = topic.replication {
            new = new.replicas(replicas);
        }
        kit.create_topic_with(topic.config.iter().fold(new, |new, (k, v)| new.config(k, v)));
        for (partition, replicas) in (0..).zip(topic.assignment.values()) {
            let leader = replicas.first().context("a partition needs a replica")?;
            kit.move_leader(&topic.name, partition, *leader);
        }
        Ok(topic.name)
    }

    /// Grows a topic to `total` partitions.
    pub async fn add_partitions(&self, topic: &str, total: usize) -> Result<()> {
        let Backend::Testkit(kit) = &self.backend else {
            return self.admin.add_partitions(topic, total).await;
        };
        let more = i32::try_from(total)? - partition_count(kit, topic)?;
        ensure!(more > 0, "{topic} already has at least {total} partitions");
        kit.add_partitions(topic, more);
        Ok(())
    }

    /// Deletes a topic.
    pub async fn delete_topic(&self, topic: &str) -> Result<()> {
        let Backend::Testkit(kit) = &self.backend else {
            return self.admin.delete_topic(topic).await;
        };
        kit.delete_topic(topic);
        Ok(())
    }

    /// Deletes a partition's records before `offset`.
    pub async fn delete_records(&self, topic: &str, partition: i32, offset: i64) -> Result<()> {
        let Backend::Testkit(kit) = &self.backend else {
            return self.admin.delete_records(topic, partition, offset).await;
        };
        kit.delete_records(topic, partition, offset);
        Ok(())
    }

    /// Makes `broker` a partition's leader.
    pub async fn move_leader(&self, topic: &str, partition: i32, broker: BrokerId) -> Result<()> {
        let Backend::Testkit(kit) = &self.backend else {
            return self.admin.move_leader(topic, partition, broker).await;
        };
        kit.move_leader(topic, partition, broker);
        Ok(())
    }

    /// Each partition's high watermark.
    pub async fn end_offsets(&self, topic: &str) -> Result<Vec<i64>> {
        let Backend::Testkit(kit) = &self.backend else {
            return self.admin.end_offsets(topic).await;
        };
        Ok((0..partition_count(kit, topic)?).map(|index| kit.end_offset(topic, index)).collect())
    }

    /// A partition's leader.
    pub async fn leader(&self, topic: &str, partition: i32) -> Result<BrokerId> {
        self.admin.leader(topic, partition).await
    }

    /// A group's coordinator.
    pub async fn coordinator(&self, group: &str) -> Result<BrokerId> {
        self.admin.coordinator(group).await
    }

    /// A group's committed offsets on a topic, for the partitions that have one.
    pub async fn committed(&self, group: &str, topic: &str) -> Result<BTreeMap<i32, i64>> {
        self.admin.committed(group, topic).await
    }
}

fn partition_count(kit: &testkit::Cluster, topic: &str) -> Result<i32> {
    kit.partition_count(topic).with_context(|| format!("there is no topic {topic}"))
}
