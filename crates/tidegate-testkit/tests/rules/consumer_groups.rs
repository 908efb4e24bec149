use std::time::Duration;

use tidegate_testkit::Cluster;
use tidegate_wire::protocol::Uuid;
use tidegate_wire::protocol::messages::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest as Heartbeat, TopicPartitions,
};
use tokio::time::sleep;

use crate::expiration::{LIMIT, SECOND, expiring};
use crate::support::*;

/// An error code, and the assigned partitions if the reply has them.
type HeartbeatResult = (i16, Option<Vec<i32>>);

struct Member {
    client: RawClient,
    id: &'static str,
    epoch: i32,
    topic_id: Uuid,
}

impl Member {
    async fn new(cluster: &Cluster, id: &'static str) -> Self {
        let mut client = RawClient::to(cluster, 1).await;
        let topic_id = client.metadata(TOPIC, false).await.topics[0].topic_id;
        Self { client, id, epoch: 0, topic_id }
    }

    /// Member `a`, which owns both partitions, and `b`, which has just joined.
    async fn pair(cluster: &Cluster) -> (Self, Self) {
        let mut a = Self::new(cluster, "a").await;
        let mut b = Self::new(cluster, "b").await;
        assert_eq!(a.send(joining()).await, (0, Some(vec![0, 1])));
        assert_eq!(b.send(joining()).await, (0, Some(vec![])));
        (a, b)
    }

    async fn send(&mut self, request: Heartbeat) -> HeartbeatResult {
        let request = Heartbeat {
            group_id: GROUP.into(),
            member_id: self.id.into(),
            member_epoch: self.epoch,
            ..request
        };
        let response = self.client.call(&request, 1).await;
        if response.error_code == 0 {
            self.epoch = response.member_epoch;
        }
        let topics = response.assignment.map(|assignment| assignment.topic_partitions);
        (
            response.error_code,
            topics.map(|topics| topics.into_iter().flat_map(|t| t.partitions).collect()),
        )
    }

    async fn heartbeat(&mut self) -> HeartbeatResult {
        self.send(Heartbeat::default()).await
    }

    async fn owns(&mut self, partitions: &[i32]) -> HeartbeatResult {
        let owned = TopicPartitions { topic_id: self.topic_id, partitions: partitions.into() };
        self.send(message!(Heartbeat { topic_partitions: Some(vec![owned]) })).await
    }
}

fn joining() -> Heartbeat {
    message!(Heartbeat {
        rebalance_timeout_ms: 3000,
        subscribed_topic_names: Some(vec![TOPIC.into()]),
        topic_partitions: Some(Vec::new()),
    })
}

#[deadline::test(start_paused = true)]
async fn a_partition_moves_only_once_its_owner_has_revoked_it() {
    let (cluster, _) = start(builder()).await;
    let (mut a, mut b) = Member::pair(&cluster).await;
    let first_epoch = a.epoch;
    let kept = a.heartbeat().await.1.unwrap();
    assert_eq!((kept.len(), a.epoch), (1, first_epoch));
    assert_eq!((a.heartbeat().await, a.owns(&[0, 1]).await), ((0, None), (0, None)));
    assert_eq!(b.heartbeat().await, (0, None));

    a.owns(&kept).await;
    assert_eq!(a.epoch, b.epoch);
    assert_eq!(b.heartbeat().await, (0, Some(vec![1 - kept[0]])));
    assert_eq!(a.client.commit("a", a.epoch + 1).await, StaleMemberEpoch.code());
    assert_eq!(a.client.commit("a", a.epoch).await, 0);

    a.epoch = first_epoch;
    assert_eq!(a.heartbeat().await.0, FencedMemberEpoch.code());
    assert_eq!(a.owns(&[0, 1]).await.0, FencedMemberEpoch.code());
    assert_eq!((a.owns(&kept).await.0, a.epoch), (0, b.epoch));
}

#[deadline::test(start_paused = true)]
async fn a_member_that_does_not_revoke_in_time_is_dropped() {
    let (cluster, _) = start(builder()).await;
    let (mut a, mut b) = Member::pair(&cluster).await;
    a.heartbeat().await;
    sleep(Duration::from_secs(4)).await;
    assert_eq!(a.heartbeat().await.0, UnknownMemberId.code());
    assert_eq!(b.heartbeat().await, (0, Some(vec![0, 1])));
}

#[deadline::test(start_paused = true)]
async fn a_static_member_finds_its_partitions_kept() {
    let (cluster, _) = start(builder()).await;
    let as_instance = || Heartbeat { instance_id: Some("i".into()), ..joining() };
    let mut old = Member::new(&cluster, "old").await;
    let mut new = Member::new(&cluster, "new").await;
    old.send(as_instance()).await;
    assert_eq!(new.send(as_instance()).await.0, UnreleasedInstanceId.code());

    let epoch = std::mem::replace(&mut old.epoch, -2);
    old.send(as_instance()).await;
    assert_eq!((new.send(as_instance()).await, new.epoch), ((0, Some(vec![0, 1])), epoch));
    old.epoch = epoch;
    assert_eq!(old.send(as_instance()).await.0, FencedInstanceId.code());
}

#[deadline::test(start_paused = true)]
async fn a_malformed_join_is_refused() {
    let (cluster, _) = start(builder()).await;
    let mut member = Member::new(&cluster, "a").await;
    for (request, error) in [
        (Heartbeat { topic_partitions: None, ..joining() }, InvalidRequest),
        (Heartbeat { rebalance_timeout_ms: -1, ..joining() }, InvalidRequest),
        (Heartbeat { server_assignor: Some("best".into()), ..joining() }, UnsupportedAssignor),
        (
            Heartbeat { subscribed_topic_regex: Some("(".into()), ..joining() },
            InvalidRegularExpression,
        ),
    ] {
        assert_eq!(member.send(request).await.0, error.code());
    }
}

#[deadline::test(start_paused = true)]
async fn a_pattern_follows_new_topics_and_partitions() {
    let (cluster, _) = start(builder()).await;
    let mut member = Member::new(&cluster, "a").await;
    member
        .send(Heartbeat {
            subscribed_topic_regex: Some("u.".into()),
            subscribed_topic_names: None,
            ..joining()
        })
        .await;
    cluster.create_topic("u1", 1);
    cluster.create_topic("u12", 1);
    assert_eq!(member.heartbeat().await, (0, Some(vec![0])));
    cluster.add_partitions("u1", 1);
    member.heartbeat().await;
    assert_eq!(cluster.members(GROUP)[0].partitions(), [("u1".into(), 0), ("u1".into(), 1)]);
}

#[deadline::test(start_paused = true)]
async fn both_assignors_share_partitions_evenly() {
    for assignor in ["uniform", "range"] {
        let (cluster, _) = start(builder()).await;
        cluster.add_partitions(TOPIC, 5);
        let mut members = Vec::new();
        for id in ["a", "b", "c"] {
            let mut member = Member::new(&cluster, id).await;
            member.send(Heartbeat { server_assignor: Some(assignor.into()), ..joining() }).await;
            members.push(member);
        }
        for index in [0, 1, 2, 0, 1, 2] {
            members[index].owns(&[]).await;
        }
        let mut loads: Vec<_> =
            cluster.members(GROUP).iter().map(|m| m.partitions().len()).collect();
        loads.sort();
        assert_eq!((loads, cluster.is_stable(GROUP)), (vec![2, 2, 3], true), "{assignor}");
    }
}

#[deadline::test(start_paused = true)]
async fn a_test_can_force_a_hand_over_and_silence_ends_a_session() {
    let (cluster, _) = start(builder()).await;
    let (mut a, mut b) = Member::pair(&cluster).await;
    cluster.reassign(GROUP, TOPIC, 0, "b");
    cluster.reassign(GROUP, TOPIC, 1, "b");
    assert_eq!(a.owns(&[]).await, (0, Some(vec![])));
    assert_eq!(b.heartbeat().await, (0, Some(vec![0, 1])));
    sleep(Duration::from_secs(46)).await;
    assert_eq!(cluster.members(GROUP), []);
}

#[deadline::test(start_paused = true)]
async fn an_old_offset_expires_as_soon_as_nobody_subscribes() {
    let (cluster, mut client) = start(expiring().session_timeout(10 * LIMIT)).await;
    let mut member = Member::new(&cluster, "a").await;
    member.send(joining()).await;
    assert_eq!(client.commit("a", member.epoch).await, 0);
    sleep(2 * LIMIT).await;
    assert_eq!(client.committed().await, (0, 5));
    cluster.evict_member(GROUP, "a");
    sleep(2 * SECOND).await;
    assert_eq!(client.committed().await, (0, -1));
}
