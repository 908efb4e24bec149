//! The requests in flight that the client reports are those that a proxy sees.

use std::time::Duration;

use harness::{Api, Cluster, Fault, Proxy, Result, Topic, scenario};
use tidegate::stats::InFlight;
use tidegate::{Client, Config, Producer, Record};

use super::read_all;

const RECORDS: usize = 60;

scenario! {
    async fn the_figures_equal_what_the_proxy_sees(cluster) {
        let (proxy, client, producer, topic) = behind_a_slow_link(&cluster).await?;
        send_a_batch_each(&producer, &topic).await?;

        let seen = proxy.counts().of(Api::PRODUCE);
        let stats = client.stats();
        let reported = stats.traffic().request("Produce").unwrap();
        assert_eq!((reported.in_flight().peak(), seen.peak_in_flight), (5, 5));
        assert_eq!((reported.sent(), reported.in_flight().now()), (seen.total, 0));
        assert!(reported.round_trip().p50() >= Duration::from_millis(100));
        assert!((0.1..5.0).contains(&reported.in_flight().mean()));

        let leader = cluster.leader(&topic, 0).await?;
        let broker = stats.brokers().iter().find(|broker| broker.id() == Some(leader)).unwrap();
        assert_eq!(broker.traffic().request("Produce").unwrap().in_flight().peak(), 5);
    }

    async fn the_figures_return_to_zero_after_disconnects(cluster) {
        let (proxy, client, producer, topic) = behind_a_slow_link(&cluster).await?;
        proxy.inject(Fault::cut_reply().api(Api::PRODUCE).skip(8).times(3));
        send_a_batch_each(&producer, &topic).await?;

        let stats = client.stats();
        assert!(stats.traffic().request("Produce").unwrap().unanswered() >= 3);
        let everywhere = stats.brokers().iter().map(|broker| broker.traffic()).chain([stats.traffic()]);
        let left = everywhere.filter_map(|traffic| traffic.request("Produce")).map(|produce| produce.in_flight());
        assert_eq!(left.map(|in_flight: InFlight| in_flight.now()).sum::<usize>(), 0);
        assert_eq!(read_all(&client, &topic).await?.len(), RECORDS);
    }
}

async fn behind_a_slow_link(cluster: &Cluster) -> Result<(Proxy, Client, Producer, String)> {
    let topic = cluster.create_topic(Topic::unique("in-flight")).await?;
    let proxy = Proxy::new();
    proxy.set_round_trip(Duration::from_millis(100));
    let client = Client::connect(Config::new(cluster.bootstrap()).dialer(proxy.dialer())).await?;
    let producer = client.producer().batch_bytes(2000).build().await?;
    Ok((proxy, client, producer, topic))
}

async fn send_a_batch_each(producer: &Producer, topic: &str) -> Result<()> {
    for _ in 0..RECORDS {
        producer.send(Record::to(topic).value(&[0; 1500][..])).await?;
    }
    Ok(producer.flush().await?)
}
