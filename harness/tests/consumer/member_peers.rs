//! Classic groups with clients that have other defaults, or are older.

use harness::{Api, Kafka, Peer, PeerKind, Protocol, Proxy, Result};
use tidegate::consumer;
use tidegate::{Client, Config, Start};

use super::support::{Setup, eventually, membership};

#[deadline::test]
#[ignore = "needs Kafka"]
async fn librdkafkas_default_assignors_are_met_as_the_manual_says() -> Result<()> {
    let kafka = Kafka::shared()?;
    let setup = Setup::new(&kafka, Protocol::Range, 3).await?;
    let (before, after) = (setup.client().await?, setup.client().await?);
    let _before = setup.consumer(&before).build().await?;
    eventually(|| membership(&before).partitions() == 3).await;

    let peer = kafka.peer(PeerKind::Librdkafka).await?;
    let peer = peer.with("partition.assignment.strategy", "range,roundrobin");
    peer.join(&setup.group, &[&setup.topic], Protocol::Range).await?;
    peer.observe_until(|seen| !seen.assigned.is_empty()).await?;

    // A member that comes later needs no setting.
    let default = after.consumer(&setup.group, &setup.topic, Start::Earliest);
    let _after = default.protocol(consumer::Protocol::Classic).build().await?;
    eventually(|| [&before, &after].iter().all(|client| membership(client).partitions() == 1))
        .await;
    peer.observe_until(|seen| seen.assigned.len() == 1).await?;
    tokio::try_join!(before.close(), after.close())?;
    Ok(())
}

#[deadline::test(timeout = 300)]
#[ignore = "needs Kafka"]
async fn a_java_3_3_leader_gives_away_no_partition_that_is_still_held() -> Result<()> {
    let kafka = Kafka::shared()?;
    let setup = Setup::new(&kafka, Protocol::CooperativeSticky, 6).await?;
    let leader = Peer::start_java("3.3.2", kafka.bootstrap()).await?;
    leader.join(&setup.group, &[&setup.topic], setup.protocol).await?;
    leader.observe_until(|seen| seen.assigned.len() == 6).await?;
    let client = setup.client().await?;
    let mut holder = setup.consumer(&client).build().await?;
    let mut held = Vec::new();
    while held.len() < 3 {
        held.push(holder.next().await?.expect("the consumer has no end").resume());
    }

    let proxy = Proxy::new();
    let other = Client::connect(Config::new(&setup.bootstrap).dialer(proxy.dialer())).await?;
    let mut newcomer = setup.consumer(&other).build().await?;
    let heartbeats = || proxy.counts().of(Api::HEARTBEAT).total;
    let round_is_over = async {
        eventually(|| held.iter().any(|partition| partition.lease().ending().is_some())).await;
        let before = heartbeats();
        eventually(|| heartbeats() >= before + 5).await;
    };
    let mut taken = Vec::new();
    let take = async {
        while let Some(assigned) = newcomer.next().await? {
            taken.push(assigned.resume());
        }
        tidegate::Result::<()>::Ok(())
    };
    tokio::select! {
        () = round_is_over => {}
        outcome = take => outcome?,
    }
    for partition in &taken {
        let name = partition.topic_partition();
        assert!(held.iter().all(|it| it.topic_partition() != name), "{name} has two owners");
    }

    drop((held, taken));
    eventually(|| [&client, &other].iter().all(|client| membership(client).partitions() == 2))
        .await;
    tokio::try_join!(client.close(), other.close())?;
    Ok(())
}
