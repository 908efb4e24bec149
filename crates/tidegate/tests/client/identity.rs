//! An address comes to lead to another cluster.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tidegate::{Client, Config, Outcome, Record};
use tidegate_testkit::{Api, Cluster};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::sleep;

use crate::{connect, soon, write};

/// One broker behind the name `balancer`, which can be made to report another cluster id.
struct Fixture {
    cluster: Cluster,
    client: Client,
    id: String,
    is_foreign: Arc<AtomicBool>,
}

async fn fixture() -> Fixture {
    let cluster = Cluster::builder().brokers(1).topic("t", 1).in_memory().start().await.unwrap();
    let described = connect(&cluster).await.admin().describe_cluster().await.unwrap();
    let (id, is_foreign) = (described.id().unwrap().to_owned(), Arc::<AtomicBool>::default());
    let config = Config::new("balancer:1").dialer({
        let (cluster, id, is_foreign) = (cluster.clone(), id.clone(), Arc::clone(&is_foreign));
        move |mut host, mut port| {
            if host == "balancer" {
                let address = cluster.address(1);
                let real = address.rsplit_once(':').unwrap();
                (host, port) = (real.0.into(), real.1.parse().unwrap());
            }
            let dial = cluster.dialer()(host, port);
            let (id, is_foreign) = (id.clone(), Arc::clone(&is_foreign));
            async move {
                let (near, far) = tokio::io::duplex(1 << 16);
                tokio::spawn(relay(far, dial.await?, id, is_foreign));
                Ok(near)
            }
        }
    });
    Fixture { client: Client::connect(config).await.unwrap(), cluster, id, is_foreign }
}

async fn relay(
    client: impl AsyncRead + AsyncWrite,
    broker: impl AsyncRead + AsyncWrite,
    id: String,
    is_foreign: Arc<AtomicBool>,
) -> io::Result<()> {
    let (mut requests, mut to_client) = tokio::io::split(client);
    let (mut replies, mut to_broker) = tokio::io::split(broker);
    let forge = async {
        loop {
            let mut reply = vec![0; replies.read_u32().await? as usize];
            replies.read_exact(&mut reply).await?;
            let at = reply.windows(id.len()).position(|bytes| bytes == id.as_bytes());
            if let Some(at) = at.filter(|_| is_foreign.load(Ordering::Relaxed)) {
                reply[at..][..5].copy_from_slice(b"OTHER");
            }
            to_client.write_u32(reply.len() as u32).await?;
            to_client.write_all(&reply).await?;
        }
    };
    tokio::select! {
        ended = forge => ended,
        ended = tokio::io::copy(&mut requests, &mut to_broker) => ended.map(drop),
    }
}

#[deadline::test(start_paused = true)]
async fn a_bootstrap_name_that_leads_to_another_cluster_is_refused_until_it_leads_back() {
    let Fixture { cluster, client, id, is_foreign } = fixture().await;
    let producer = client.producer().build().await.unwrap();
    write(&producer, 0).await;

    cluster.stop_broker(1);
    cluster.start_broker_elsewhere(1).await.unwrap();
    is_foreign.store(true, Ordering::Relaxed);
    sleep(Duration::from_secs(1)).await;
    let error = soon(client.admin().committed_offsets("g")).await.unwrap_err().to_string();
    assert!(error.contains(&id) && error.contains("OTHER"), "{error}");
    assert!(cluster.requests_of(Api::FindCoordinator).is_empty());
    let failed = soon(producer.send(Record::to("t")).await.unwrap()).await.unwrap_err();
    assert_eq!((failed.outcome(), cluster.end_offset("t", 0)), (Outcome::NotWritten, 1));

    is_foreign.store(false, Ordering::Relaxed);
    assert_eq!(write(&producer, 0).await, 1);
}

#[deadline::test(start_paused = true)]
async fn metadata_of_another_cluster_is_not_believed() {
    let Fixture { cluster, client, is_foreign, .. } = fixture().await;
    is_foreign.store(true, Ordering::Relaxed);
    let producer = client.producer().build().await.unwrap();
    let failed = soon(producer.send(Record::to("t")).await.unwrap()).await.unwrap_err();
    assert!(failed.to_string().contains("OTHER"), "{failed}");
    assert_eq!(cluster.end_offset("t", 0), 0);
}
