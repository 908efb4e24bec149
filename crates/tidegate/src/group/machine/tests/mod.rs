//! A member, and a coordinator that says what each test tells it to.

mod classic_protocol;
mod consumer_protocol;
mod error_codes;
mod new_member_id;

use std::time::Duration;

use tidegate_wire::protocol::messages::consumer_group_heartbeat::{
    Assignment, ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, TopicPartitions,
};
use tidegate_wire::protocol::messages::join_group::{JoinGroupRequest, JoinGroupResponse};
use tidegate_wire::protocol::messages::offset_commit::{
    OffsetCommitResponse, OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use tidegate_wire::protocol::messages::sync_group::SyncGroupResponse;

use super::*;
use crate::error::ErrorCode;
use crate::group::assignor::wire;
use crate::position::Position;

const ID: Uuid = Uuid([1; 16]);
const INTERVAL: Duration = Duration::from_secs(5);
const OPERATION_TIMEOUT: Duration = Duration::from_secs(60);

/// A member, and its clock.
struct Fixture {
    machine: GroupMachine,
    now: Instant,
}

fn partition(number: i32) -> TopicPartition {
    TopicPartition::new("t", number)
}

impl Fixture {
    fn new(instance_id: Option<&str>) -> Self {
        Self::with(None, instance_id)
    }

    fn with(protocol: Option<Protocol>, instance_id: Option<&str>) -> Self {
        let mut settings = GroupSettings::new("g", &crate::Config::new("broker").rack("rack"));
        settings.protocol = protocol;
        settings.instance_id = instance_id.map(Into::into);
        let topics = [("t".into(), (ID, 2))].into();
        let metadata = SubscriptionMetadata {
            subscribed: ["t".into()].into(),
            topics,
            ..SubscriptionMetadata::default()
        };
        let backoff = Backoff { min: Duration::from_millis(100), max: Duration::from_secs(1) };
        let machine =
            GroupMachine::new(settings, backoff, OPERATION_TIMEOUT, metadata, Rng::with_seed(1));
        Self { machine, now: Instant::now() }
    }

    /// Owns both partitions in epoch 1, and has said so. Their OffsetFetch is in flight.
    fn joined() -> Self {
        let mut fixture = Self::new(None);
        fixture.heartbeat();
        fixture.accept(1, Some(&[0, 1]));
        fixture.heartbeat();
        fixture.accept(1, None);
        assert!(
            matches!(fixture.poll(), Some(Action::OffsetFetch(request)) if request.require_stable)
        );
        fixture.events();
        fixture
    }

    /// Like [`joined`](Self::joined), as follower `m` of a classic group.
    fn joined_classic() -> Self {
        let mut fixture = Self::with(Some(Protocol::Classic), None);
        fixture.join_group();
        fixture.admit("m", 1);
        fixture.sync(&[0, 1]);
        assert!(matches!(fixture.poll(), Some(Action::Heartbeat(_))));
        fixture.respond(Response::Heartbeat(Ok(())));
        assert!(matches!(fixture.poll(), Some(Action::OffsetFetch(_))));
        fixture.events();
        fixture
    }

    fn respond(&mut self, response: Response) {
        self.machine.on_response(response, self.now);
    }

    #[track_caller]
    fn join_group(&mut self) -> JoinGroupRequest {
        match self.poll() {
            Some(Action::JoinGroup(request)) => request,
            other => panic!("expected JoinGroup, not {other:?}"),
        }
    }

    fn admit(&mut self, member_id: &str, generation_id: i32) {
        let member_id = member_id.to_owned();
        let reply = JoinGroupResponse { member_id, generation_id, ..Default::default() };
        self.respond(Response::JoinGroup(Ok((reply, 9))));
    }

    #[track_caller]
    fn sync(&mut self, assigned: &[i32]) {
        assert!(matches!(self.poll(), Some(Action::SyncGroup(_))));
        let assigned = Vec::from_iter(assigned.iter().copied().map(partition));
        let assignment = wire::encode_assignment(&assigned).unwrap();
        self.respond(Response::SyncGroup(Ok(SyncGroupResponse {
            assignment,
            ..Default::default()
        })));
    }

    /// Sends a commit of the first partition.
    #[track_caller]
    fn commit(&mut self) {
        self.machine.commit(partition(0), Commit { position: Position::new(5), revision: 1 });
        assert!(matches!(self.poll(), Some(Action::OffsetCommit(_))));
    }

    fn poll(&mut self) -> Option<Action> {
        self.machine.poll(self.now)
    }

    fn wait(&mut self, time: Duration) -> &mut Self {
        self.now += time;
        self
    }

    #[track_caller]
    fn heartbeat(&mut self) -> ConsumerGroupHeartbeatRequest {
        match self.poll() {
            Some(Action::ConsumerGroupHeartbeat(request) | Action::ConsumerGroupLeave(request)) => {
                request
            }
            other => panic!("expected a heartbeat, not {other:?}"),
        }
    }

    fn accept(&mut self, member_epoch: i32, assigned: Option<&[i32]>) {
        let assignment = assigned.map(|it| Assignment {
            topic_partitions: vec![TopicPartitions { topic_id: ID, partitions: it.to_vec() }],
        });
        let heartbeat_interval_ms = crate::time::to_millis(INTERVAL);
        let reply = ConsumerGroupHeartbeatResponse {
            member_epoch,
            heartbeat_interval_ms,
            assignment,
            ..Default::default()
        };
        self.machine.on_response(Response::ConsumerGroupHeartbeat(Ok(reply)), self.now);
    }

    fn refuse(&mut self, code: ErrorCode) {
        let reply = ConsumerGroupHeartbeatResponse { error_code: code.get(), ..Default::default() };
        self.machine.on_response(Response::ConsumerGroupHeartbeat(Ok(reply)), self.now);
    }

    fn events(&mut self) -> String {
        format!("{:?}", Vec::from_iter(std::iter::from_fn(|| self.machine.next_event())))
    }
}
