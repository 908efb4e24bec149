use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use harness::{Kafka, Peer, PeerKind, Protocol, Result};

use super::support::Setup;
use super::worker::{Handled, Worker};

under_each_protocol!(
    [kip_848: Consumer, cooperative: CooperativeSticky, range: Range, round_robin: RoundRobin]
    tidegate_java_and_librdkafka_share_a_topic_whichever_leads
);

const PARTITIONS: usize = 6;
const ROUND: usize = 20;
/// Longer than the session of a member that left without saying so.
const TIMEOUT: Duration = Duration::from_secs(90);

/// The three members are numbered: the two peers, and then Tidegate.
struct Group {
    setup: Setup,
    handled: Arc<Handled>,
    peers: Vec<Peer>,
    /// A peer cannot be observed before it has joined once.
    has_joined: [bool; 3],
    ours: Option<Worker>,
}

async fn tidegate_java_and_librdkafka_share_a_topic_whichever_leads(
    protocol: Protocol,
) -> Result<()> {
    let kafka = Kafka::shared()?;
    let setup = Setup::new(&kafka, protocol, PARTITIONS).await?;
    let mut peers = Vec::new();
    for kind in [PeerKind::Java, PeerKind::Librdkafka] {
        let peer = kafka.peer(kind).await?;
        peers.push(if protocol == Protocol::Consumer {
            peer
        } else {
            peer.with("heartbeat.interval.ms", 200)
        });
    }
    let handled = Handled::new(PARTITIONS, 3 * ROUND);
    handled.allow(PARTITIONS * ROUND * 30);
    let mut group = Group { setup, handled, peers, has_joined: [false; 3], ours: None };

    // The first member of a classic group leads it.
    for leader in 0..3 {
        let others = [(leader + 1) % 3, (leader + 2) % 3];
        group.join(leader).await?;
        group.until(|shares, _| shares[leader] == PARTITIONS).await?;
        for member in others {
            group.join(member).await?;
        }
        group.until(|shares, _| shares == [2; 3]).await?;

        group.setup.fill(ROUND).await?;
        group.until(|_, finished| finished == (leader + 1) * ROUND * PARTITIONS).await?;
        for peer in &group.peers {
            peer.commit().await?;
        }
        for member in others.into_iter().chain([leader]) {
            group.leave(member).await?;
        }
        group.until(|_, _| true).await?;
    }

    assert_eq!(group.handled.repeats(), 0);
    assert_eq!(group.setup.committed(&kafka).await?, [3 * ROUND as i64; PARTITIONS]);
    Ok(())
}

impl Group {
    async fn join(&mut self, member: usize) -> Result<()> {
        self.has_joined[member] = true;
        let Setup { group, topic, protocol, .. } = &self.setup;
        match self.peers.get(member) {
            Some(peer) => peer.join(group, &[topic], *protocol).await?,
            None => self.ours = Some(Worker::start(&self.setup, &self.handled).await?),
        }
        Ok(())
    }

    async fn leave(&mut self, member: usize) -> Result<()> {
        if let Some(peer) = self.peers.get(member) {
            peer.leave().await?;
        } else if let Some(ours) = self.ours.take() {
            ours.leave(&self.handled).await?;
        }
        Ok(())
    }

    /// Counts what the peers receive until `enough` holds of the members' shares and the total.
    async fn until(&self, enough: impl Fn(&[usize], usize) -> bool) -> Result<()> {
        let mut ticks = tokio::time::interval(Duration::from_millis(20));
        let start = Instant::now();
        loop {
            let mut shares = Vec::new();
            for (peer, has_joined) in self.peers.iter().zip(self.has_joined) {
                let seen = if has_joined { peer.observe().await? } else { Default::default() };
                shares.push(seen.assigned.len());
                for (partition, offset) in
                    seen.records.iter().filter_map(|it| it.partition.zip(it.offset))
                {
                    self.handled.count(partition, offset);
                }
            }
            shares.push(self.ours.as_ref().map_or(0, Worker::partitions));
            let finished = self.handled.distinct();
            if enough(&shares, finished) {
                return Ok(());
            }
            ensure!(
                start.elapsed() < TIMEOUT,
                "the group is stuck: Java, librdkafka and Tidegate have {shares:?} partitions, and \
                 {finished} records are finished"
            );
            ticks.tick().await;
        }
    }
}
