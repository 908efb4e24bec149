use harness::{Peer, PeerKind, Protocol, Result};
use rustix::process::Signal;

use super::{json, text};
use crate::numbers;
use crate::support::{Running, tidegate, without_brokers};

async fn serve() -> (Running, String) {
    let mut server = without_brokers("dev-cluster --brokers 2 --port 0 --topic orders:3").spawn();
    let brokers = server.line().await.trim().to_owned();
    tidegate(&brokers, "produce -t orders -p 2").feed(numbers(0..5)).await.text();
    (server, brokers)
}

#[deadline::test]
async fn it_serves_its_topics_until_it_is_interrupted() {
    let (server, brokers) = serve().await;
    assert_eq!(text(&brokers, "consume -t orders -e").await, numbers(0..5));
    assert_eq!(json(&brokers, "cluster").await["brokers"].as_array().unwrap().len(), 2);

    let taken = brokers.rsplit(':').next().unwrap();
    without_brokers(&format!("dev-cluster --port {taken}")).run().await.assert_exit(1, &[taken]);
    server.signal(Signal::INT);
    server.wait().await.assert_exit(0, &["in memory only"]);
}

#[deadline::test]
#[ignore = "needs Java and the librdkafka peer"]
async fn other_clients_and_kafkas_tools_work_against_it() -> Result<()> {
    let (_server, brokers) = serve().await;
    let member = Peer::start(PeerKind::Librdkafka, &brokers).await?;
    member.join("c", &["orders"], Protocol::Range).await?;
    member.observe_until(|seen| seen.records.len() == 5).await?;
    member.leave().await?;

    let arguments = format!(
        "--bootstrap-server {brokers} --topic orders --group java --from-beginning --max-messages 5"
    );
    let arguments: Vec<_> = arguments.split(' ').collect();
    let printed =
        harness::tool("org.apache.kafka.tools.consumer.ConsoleConsumer", &arguments).await?;
    assert!(printed.contains(&numbers(0..5)), "{printed}");
    for group in json(&brokers, "groups lag c java").await.as_array().unwrap() {
        assert_eq!(group["lag"], 0, "{group}");
    }
    Ok(())
}
