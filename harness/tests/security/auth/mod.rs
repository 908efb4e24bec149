//! The logins of `tidegate-auth`, on a broker that checks each of them.
//!
//! Every cloud login is given an environment in which each metadata service is on loopback or turned off.

mod aws;
mod azure;
mod cloud;
mod google;
#[cfg(feature = "kerberos")]
mod kerberos;

use std::fs;
use std::time::Duration;

use harness::{Builder, Kafka, PrivateKafka, Result};
use tidegate::admin::NewTopic;
use tidegate::{Client, Config, Record, Start};
use tokio::sync::OnceCell;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);

struct Broker {
    kafka: PrivateKafka,
    #[cfg(feature = "kerberos")]
    kdc: harness::Kdc,
}

impl Broker {
    /// The first test to ask starts it.
    async fn shared() -> Result<&'static Self> {
        static SHARED: OnceCell<Broker> = OnceCell::const_new();
        SHARED.get_or_try_init(Self::start).await
    }

    async fn start() -> Result<Self> {
        let broker = with_clouds(Kafka::builder().one_process().property("num.network.threads", 1));
        #[cfg(feature = "kerberos")]
        let kdc = harness::Kdc::start()?;
        #[cfg(feature = "kerberos")]
        let broker = kerberos::with_listener(broker, &kdc)?;
        let kafka = broker.start_out_of_turn().await?;
        fs::create_dir(kafka.directory().join("issued"))?;
        Ok(Self {
            kafka,
            #[cfg(feature = "kerberos")]
            kdc,
        })
    }
}

/// A node runs in a directory under the cluster's.
fn with_clouds(mut broker: Builder) -> Builder {
    let bearer = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required \
                  unsecuredLoginStringClaim_sub=\"broker\"";
    for (mechanism, module) in [("oauthbearer", bearer), ("aws_msk_iam", "MskIamModule required")] {
        let prefix = format!("listener.name.cloud.{mechanism}.sasl");
        broker = broker
            .property(&format!("{prefix}.jaas.config"), format!("{module} issued=\"../issued\";"))
            .property(&format!("{prefix}.server.callback.handler.class"), "CloudLogins");
    }
    broker
        .listener("CLOUD", "SASL_PLAINTEXT")
        .property("listener.name.cloud.sasl.enabled.mechanisms", "OAUTHBEARER,AWS_MSK_IAM")
        .property("listener.name.cloud.connections.max.reauth.ms", 3_600_000)
}

/// Writes numbered records until `is_done`, while it reads them, each once and in order.
async fn relay(config: Config, is_done: impl Fn() -> bool) -> Result<Client> {
    let client = Client::connect(config.connect_timeout(CONNECT_TIMEOUT)).await?;
    let topic = harness::unique("rotation");
    client.admin().create_topics([NewTopic::new(&topic).partitions(1)]).await.all()?;
    let producer = client.producer().batch_bytes(4096).build().await?;
    let mut reader = client.reader(&*topic, Start::Earliest).build().await?.merged();

    let writing = async {
        let mut pace = tokio::time::interval(Duration::from_millis(10));
        pace.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut count = 0u64;
        while !is_done() {
            pace.tick().await;
            for _ in 0..20 {
                producer
                    .send(Record::to(&topic).key(&count.to_be_bytes()[..]).value(&[0; 500][..]))
                    .await?;
                count += 1;
            }
        }
        producer.send(Record::to(&topic)).await?;
        producer.flush().await?;
        anyhow::Ok(count)
    };
    let reading = async {
        let mut count = 0u64;
        while let Some(key) = reader.recv().await?.unwrap().key() {
            assert_eq!(key, count.to_be_bytes());
            count += 1;
        }
        Ok(count)
    };
    let (written, read) = tokio::try_join!(writing, reading)?;
    assert!(written == read && read > 0, "{written} written, {read} read");
    Ok(client)
}
