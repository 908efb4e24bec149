use harness::{
    Api, Codec, Isolation, Kafka, MockCluster, Peer, PeerKind, Protocol, Proxy, Record, Result,
    Topic, TransactionEnd, unique,
};

const KINDS: [PeerKind; 2] = [PeerKind::Java, PeerKind::Librdkafka];

fn awkward_records(topic: &str) -> Vec<Record> {
    let record = Record::to(topic).partition(0).timestamp(1_700_000_000_000);
    vec![
        record.clone(),
        record.clone().key("").value(""),
        record.clone().key([0, 255]).value(vec![7; 1000]).timestamp(1),
        record.header("é", "1").null_header("é").header("é", ""),
    ]
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn each_peer_reads_what_both_wrote_in_every_codec() -> Result<()> {
    let kafka = Kafka::shared()?;
    let topic =
        kafka.admin().create_topic(Topic::unique("peers").config("retention.ms", -1)).await?;
    let peers = [kafka.peer(KINDS[0]).await?, kafka.peer(KINDS[1]).await?];
    let records = awkward_records(&topic);
    for peer in &peers {
        for codec in Codec::ALL {
            peer.produce(&records, codec).await?;
        }
    }

    let numbered = (0..40).zip(records.into_iter().cycle());
    let expected: Vec<_> = numbered.map(|(at, it)| Record { offset: Some(at), ..it }).collect();
    for peer in &peers {
        assert_eq!(peer.consume(&topic, Isolation::ReadCommitted).await?, expected);
    }
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn transactions_are_committed_aborted_or_left_open() -> Result<()> {
    let kafka = Kafka::shared()?;
    for kind in KINDS {
        let topic = kafka.admin().create_topic(Topic::unique("verdicts")).await?;
        let (peer, id) = (kafka.peer(kind).await?, unique("id"));
        let mut stored = Vec::new();
        for end in [TransactionEnd::Commit, TransactionEnd::Abort, TransactionEnd::Open] {
            let record = Record::to(&topic).value(format!("{end:?}"));
            stored.extend(peer.transact(&id, &[record], Codec::None, end).await?);
        }
        let offsets = |records: &[Record]| records.iter().map(|it| it.offset).collect::<Vec<_>>();

        let committed = peer.consume(&topic, Isolation::ReadCommitted).await?;
        assert_eq!(offsets(&committed), offsets(&stored[..1]), "{kind:?}");
        let all = peer.consume(&topic, Isolation::ReadUncommitted).await?;
        assert_eq!(offsets(&all), offsets(&stored), "{kind:?}");
        assert_eq!(kafka.admin().stable_offsets(&topic).await?, [4], "{kind:?}");
        peer.transact(&id, &[], Codec::None, TransactionEnd::Abort).await?;
    }
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn the_peers_share_a_group_under_each_protocol() -> Result<()> {
    let kafka = Kafka::shared()?;
    let topic = kafka.admin().create_topic(Topic::unique("group").partitions(2)).await?;
    let (java, other) = (kafka.peer(KINDS[0]).await?, kafka.peer(KINDS[1]).await?);
    java.produce(&[0, 1, 1].map(|at| Record::to(&topic).partition(at)), Codec::None).await?;

    for protocol in [Protocol::Consumer, Protocol::Range, Protocol::CooperativeSticky] {
        let group = unique("group");
        java.join(&group, &[&topic], protocol).await?;
        java.observe_until(|seen| seen.records.len() == 3).await?;
        java.commit().await?;
        assert_eq!(kafka.admin().committed(&group, &topic).await?, [(0, 1), (1, 2)].into());

        other.join(&group, &[&topic], protocol).await?;
        let gained = other.observe_until(|seen| seen.assigned.len() == 1).await?.assigned;
        let kept = java.observe_until(|seen| seen.assigned.len() == 1).await?;
        assert!(kept.assigned.is_disjoint(&gained), "{protocol:?}");
        assert_eq!(kept.revoked.len(), if protocol == Protocol::Range { 2 } else { 1 });

        java.leave().await?;
        let alone = other.observe_until(|seen| seen.assigned.len() == 2).await?;
        assert_eq!(alone.records, [], "{protocol:?}");
        other.leave().await?;
    }
    Ok(())
}

#[deadline::test]
#[ignore = "needs Kafka"]
async fn a_client_that_bootstraps_at_a_front_reaches_every_broker_through_it() -> Result<()> {
    let kafka = Kafka::shared()?;
    let topic = kafka.admin().create_topic(Topic::unique("front").assignment([[2], [3]])).await?;
    for kind in KINDS {
        let proxy = Proxy::new();
        let peer = Peer::start(kind, &proxy.front(kafka.address(1)?)?).await?;
        peer.produce(&[0, 1].map(|at| Record::to(&topic).partition(at)), Codec::None).await?;
        for broker in [2, 3] {
            assert_eq!(proxy.counts_at(kafka.address(broker)?).of(Api::PRODUCE).total, 1);
        }
    }
    Ok(())
}

#[deadline::test]
#[ignore = "needs librdkafka"]
async fn the_mock_cluster_stores_records() -> Result<()> {
    let mock = MockCluster::start(3).await?;
    mock.create_topic("mocked", 1).await?;
    let peer = Peer::start(PeerKind::Librdkafka, mock.bootstrap()).await?;
    let stored = peer.produce(&awkward_records("mocked"), Codec::Lz4).await?;
    assert_eq!(peer.consume("mocked", Isolation::ReadUncommitted).await?, stored);
    Ok(())
}
