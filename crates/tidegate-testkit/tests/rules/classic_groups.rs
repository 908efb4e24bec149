use std::time::Duration;

use tidegate_testkit::Cluster;
use tidegate_wire::protocol::messages::heartbeat::HeartbeatRequest;
use tidegate_wire::protocol::messages::join_group::{
    JoinGroupRequest, JoinGroupRequestProtocol, JoinGroupResponse,
};
use tidegate_wire::protocol::messages::leave_group::LeaveGroupRequest;
use tidegate_wire::protocol::messages::sync_group::{SyncGroupRequest, SyncGroupRequestAssignment};
use tokio::time::{Instant, sleep};

use crate::expiration::{LIMIT, SECOND, expiring};
use crate::support::*;

const SESSION: Duration = Duration::from_secs(10);
const REBALANCE: Duration = Duration::from_secs(6);

struct Member {
    client: RawClient,
    id: String,
    instance: Option<String>,
    generation: i32,
}

impl Member {
    async fn new(cluster: &Cluster, instance: Option<&str>) -> Self {
        let client = RawClient::to(cluster, 1).await;
        let mut member =
            Self { client, id: String::new(), instance: instance.map(Into::into), generation: -1 };
        if instance.is_none() {
            assert_eq!(member.join().await.error_code, MemberIdRequired.code());
        }
        member
    }

    /// The only member of a stable group.
    async fn sole_member(cluster: &Cluster, instance: Option<&str>) -> Self {
        let mut member = Self::new(cluster, instance).await;
        let joined = member.join().await;
        assert_eq!(member.sync(&joined).await, member.id);
        member
    }

    async fn send_join(&mut self) {
        let request = message!(JoinGroupRequest {
            group_id: GROUP.into(),
            session_timeout_ms: SESSION.as_millis() as i32,
            rebalance_timeout_ms: REBALANCE.as_millis() as i32,
            member_id: self.id.clone(),
            group_instance_id: self.instance.clone(),
            protocol_type: "test".into(),
            protocols: vec![message!(JoinGroupRequestProtocol { name: "by-name".into() })],
        });
        self.client.send(&request, 9).await;
        sleep(Duration::from_millis(1)).await;
    }

    async fn joined(&mut self) -> JoinGroupResponse {
        let joined = self.client.reply::<JoinGroupRequest>(9).await.unwrap();
        self.id = joined.member_id.clone();
        self.generation = joined.generation_id;
        joined
    }

    async fn join(&mut self) -> JoinGroupResponse {
        self.send_join().await;
        self.joined().await
    }

    /// A leader assigns each member its own id.
    async fn sync(&mut self, joined: &JoinGroupResponse) -> String {
        let assignments = joined.members.iter().map(|member| SyncGroupRequestAssignment {
            member_id: member.member_id.clone(),
            assignment: member.member_id.clone().into(),
        });
        let request = message!(SyncGroupRequest {
            group_id: GROUP.into(),
            generation_id: self.generation,
            member_id: self.id.clone(),
            assignments: assignments.collect(),
        });
        String::from_utf8(self.client.call(&request, 4).await.assignment.into()).unwrap()
    }

    async fn heartbeat(&mut self) -> i16 {
        let request = HeartbeatRequest {
            group_id: GROUP.into(),
            generation_id: self.generation,
            member_id: self.id.clone(),
            group_instance_id: self.instance.clone(),
        };
        self.client.call(&request, 4).await.error_code
    }

    async fn commit(&mut self) -> i16 {
        self.client.commit(&self.id, self.generation).await
    }
}

#[deadline::test(start_paused = true)]
async fn a_new_member_starts_a_rebalance_during_which_commits_are_checked() {
    let (cluster, mut non_member) = start(builder()).await;
    let mut a = Member::sole_member(&cluster, None).await;
    let mut b = Member::new(&cluster, None).await;
    b.send_join().await;
    assert_eq!(a.heartbeat().await, RebalanceInProgress.code());
    assert_eq!(a.commit().await, 0);

    let leader = a.join().await;
    let follower = b.joined().await;
    assert_eq!((leader.members.len(), follower.members.len(), &follower.leader), (2, 0, &a.id));
    assert_eq!(a.commit().await, RebalanceInProgress.code());
    let (to_b, to_a) = tokio::join!(b.sync(&follower), a.sync(&leader));
    assert_eq!((&to_a, &to_b), (&a.id, &b.id));

    assert_eq!(non_member.commit(&a.id, a.generation - 1).await, IllegalGeneration.code());
    assert_eq!(non_member.commit("", -1).await, UnknownMemberId.code());
    assert_eq!(non_member.committed().await, (0, 5));
    non_member
        .call(&message!(LeaveGroupRequest { group_id: GROUP.into(), member_id: b.id }), 2)
        .await;
    assert_eq!(a.heartbeat().await, RebalanceInProgress.code());
}

#[deadline::test(start_paused = true)]
async fn a_member_that_does_not_rejoin_in_time_is_dropped() {
    let (cluster, _) = start(builder()).await;
    let mut slow = Member::sole_member(&cluster, None).await;
    let mut b = Member::new(&cluster, None).await;
    let start_time = Instant::now();
    assert_eq!(b.join().await.members.len(), 1);
    assert_eq!(start_time.elapsed().as_secs(), REBALANCE.as_secs());
    assert_eq!(slow.heartbeat().await, UnknownMemberId.code());
}

#[deadline::test(start_paused = true)]
async fn heartbeats_keep_a_session_and_silence_ends_it() {
    let (cluster, _) = start(builder()).await;
    let mut member = Member::sole_member(&cluster, None).await;
    for (silence, answer) in [(7, 0), (7, 0), (11, UnknownMemberId.code())] {
        sleep(SESSION * silence / 10).await;
        assert_eq!(member.heartbeat().await, answer);
    }
}

#[deadline::test(start_paused = true)]
async fn a_restarted_static_member_keeps_its_assignment_and_fences_its_former_self() {
    let (cluster, _) = start(builder()).await;
    let mut old = Member::sole_member(&cluster, Some("i")).await;
    let mut new = Member::new(&cluster, Some("i")).await;
    let joined = new.join().await;
    assert_eq!((joined.generation_id, joined.skip_assignment), (old.generation, true));
    assert_eq!(new.sync(&joined).await, old.id);
    assert_eq!(old.heartbeat().await, FencedInstanceId.code());
}

#[deadline::test(start_paused = true)]
async fn controls_rebalance_evict_and_move_the_coordinator() {
    let (cluster, _) = start(builder().brokers(2)).await;
    cluster.move_group_coordinator(GROUP, 1);
    let mut member = Member::sole_member(&cluster, None).await;
    assert!(cluster.is_stable(GROUP));
    cluster.rebalance(GROUP);
    assert_eq!(member.heartbeat().await, RebalanceInProgress.code());
    cluster.evict_member(GROUP, cluster.members(GROUP)[0].id());
    assert_eq!(member.heartbeat().await, UnknownMemberId.code());
    cluster.move_group_coordinator(GROUP, 2);
    assert_eq!(member.heartbeat().await, NotCoordinator.code());
}

#[deadline::test(start_paused = true)]
async fn offsets_expire_counting_from_when_the_last_member_left() {
    let (cluster, mut client) = start(expiring()).await;
    let mut member = Member::sole_member(&cluster, None).await;
    assert_eq!(member.commit().await, 0);
    for _ in 0..2 * LIMIT.as_secs() {
        sleep(SECOND).await;
        assert_eq!(member.heartbeat().await, 0);
    }
    sleep(SESSION + LIMIT - SECOND).await;
    assert_eq!(client.committed().await, (0, 5));
    sleep(3 * SECOND).await;
    assert_eq!(client.committed().await, (0, -1));
}

#[deadline::test(start_paused = true)]
async fn the_first_rebalance_waits_for_more_members_and_later_ones_do_not() {
    let (cluster, _) = start(builder().initial_rebalance_delay(3 * SECOND)).await;
    let mut a = Member::new(&cluster, None).await;
    let started = Instant::now();
    a.send_join().await;
    sleep(2 * SECOND).await;
    let mut b = Member::new(&cluster, None).await;
    b.join().await;
    let leader = a.joined().await;
    assert_eq!((leader.members.len(), started.elapsed().as_secs()), (2, 5));

    cluster.rebalance(GROUP);
    tokio::join!(a.join(), b.join());
    assert_eq!((a.generation, started.elapsed().as_secs()), (2, 5));
}
