use std::collections::BTreeMap;

use anyhow::Result;
use tidegate::{Client, Config, End, Position, Start, TopicPartition};
use tidegate_testkit::{Cluster, Record};

use crate::soon;

type Saved = BTreeMap<TopicPartition, Position>;

const JSON: &str = include_str!("../../samples/positions.json");
const POSTCARD: &[u8] = include_bytes!("../../samples/positions.postcard");

#[test]
fn saved_positions_open_whole() -> Result<()> {
    let (from_postcard, rest) = postcard::take_from_bytes::<Saved>(POSTCARD)?;
    assert!(rest.is_empty());
    for saved in [serde_json::from_str::<Saved>(JSON)?, from_postcard] {
        let rows = saved.iter().map(|(partition, position)| {
            (partition.topic(), partition.partition(), position.offset(), position.leader_epoch())
        });
        let expected = [
            ("audit.v2_eu-west", i32::MAX, i64::MAX, Some(i32::MAX)),
            ("orders", 0, 2, Some(0)),
            ("orders", 1, 1, None),
        ];
        assert_eq!(Vec::from_iter(rows), expected);
        assert_eq!(serde_json::from_str::<Saved>(&serde_json::to_string(&saved)?)?, saved);
        assert_eq!(postcard::from_bytes::<Saved>(&postcard::to_allocvec(&saved)?)?, saved);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_reader_resumes_from_saved_positions() -> Result<()> {
    let cluster = Cluster::builder().topic("orders", 2).in_memory().start().await?;
    cluster.append("orders", 0, ["a", "b", "c"].map(Record::new));
    cluster.append("orders", 1, ["x", "y"].map(Record::new));
    let mut saved: Saved = serde_json::from_str(JSON)?;
    saved.retain(|partition, _| partition.topic() == "orders");

    let client = Client::connect(Config::new(cluster.bootstrap()).dialer(cluster.dialer())).await?;
    let reader = client.reader("orders", Start::Earliest).starts(saved).until(End::Latest);
    let mut orders = reader.build().await?.merged();
    let mut read = Vec::new();
    while let Some(message) = soon(orders.recv()).await? {
        read.extend_from_slice(message.value().unwrap_or_default());
    }
    read.sort();
    assert_eq!(read, b"cy");
    Ok(())
}
