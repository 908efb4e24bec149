//! What each error code does to a member, beside what it does to one of the Java client.
//!
//! The Java columns follow `AbstractCoordinator`, `ConsumerCoordinator` and `AbstractHeartbeatRequestManager`.

use tidegate_wire::protocol::messages::offset_fetch::OffsetFetchResponse;

use self::Outcome::{Fails, GivesUp, Rejoins, Retries};
use super::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outcome {
    /// Sends the request again, or the JoinGroup before it, and keeps its partitions.
    Retries,
    /// Loses its partitions, and joins again.
    Rejoins,
    /// Drops the request, and goes on.
    GivesUp,
    /// The consumer ends. In Java, `poll` throws.
    Fails,
}

/// Codes, with Java's outcome and then ours. The first row that has a code counts.
type Row<'a> = (&'a [ErrorCode], Outcome, Outcome);

const COORDINATOR_MOVES: &[ErrorCode] = &[
    ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode::COORDINATOR_NOT_AVAILABLE,
    ErrorCode::NOT_COORDINATOR,
];

/// Every code that Kafka has, and some that it may add.
fn all_codes() -> impl Iterator<Item = ErrorCode> {
    (-1..=150).map(ErrorCode::new).filter(|&code| code != ErrorCode::NONE)
}

/// The codes that Kafka calls retriable, and the unknown error of a coordinator that is shutting down.
fn passing() -> Vec<ErrorCode> {
    let numbers = [
        -1, 2, 3, 5, 6, 7, 8, 9, 13, 14, 15, 16, 19, 20, 41, 51, 56, 70, 71, 72, 74, 75, 78, 80,
        83, 84, 88, 89, 100, 103, 106, 122, 123, 129, 133,
    ];
    numbers.map(ErrorCode::new).to_vec()
}

fn refused(code: ErrorCode) -> Error {
    Error::refused("refused", code, None)
}

#[track_caller]
fn check(rows: &[Row<'_>], others: (Outcome, Outcome), run: impl Fn(ErrorCode) -> Outcome) {
    let mut wrong = Vec::new();
    for code in all_codes() {
        let row = rows.iter().find(|(codes, ..)| codes.contains(&code));
        let (java, expected) = row.map_or(others, |&(_, java, ours)| (java, ours));
        // A broker gives this code only to a login, where Java fails too.
        let is_login = code.kind() == ErrorKind::Authentication;
        assert!(expected != Fails || java == Fails || is_login, "Java goes on after {code}");
        let outcome = run(code);
        if outcome != expected {
            wrong.push((code, outcome));
        }
    }
    assert_eq!(wrong, []);
}

impl Fixture {
    /// What the member does within a back-off. `is_retry` picks out the request that failed.
    fn outcome(&mut self, is_retry: impl Fn(&Action) -> bool) -> Outcome {
        let mut actions = Vec::from_iter(std::iter::from_fn(|| self.poll()));
        self.wait(Duration::from_secs(3));
        actions.extend(std::iter::from_fn(|| self.poll()));
        let events = self.events();
        let is_join = |action: &Action| match action {
            Action::ConsumerGroupHeartbeat(request) => request.member_epoch == 0,
            other => is_join_group(other),
        };
        if events.contains("Failed") {
            Fails
        } else if events.contains("Lost") {
            assert!(actions.iter().any(is_join), "{actions:?}");
            Rejoins
        } else if actions.iter().any(is_retry) {
            Retries
        } else {
            GivesUp
        }
    }

    /// A classic member with a heartbeat in flight.
    fn heartbeating() -> Self {
        let mut fixture = Self::joined_classic();
        assert!(matches!(fixture.wait(INTERVAL).poll(), Some(Action::Heartbeat(_))));
        fixture
    }

    /// A classic member that owns partitions, with a JoinGroup in flight.
    fn rebalancing() -> Self {
        let mut fixture = Self::heartbeating();
        fixture.respond(Response::Heartbeat(Err(refused(ErrorCode::REBALANCE_IN_PROGRESS))));
        fixture.join_group();
        fixture
    }

    fn refuse_join(&mut self, code: ErrorCode) {
        let reply = JoinGroupResponse { error_code: code.get(), ..Default::default() };
        self.respond(Response::JoinGroup(Ok((reply, 9))));
    }
}

fn is_join_group(action: &Action) -> bool {
    matches!(action, Action::JoinGroup(_))
}

/// A failed look-up is the response to the request that needed it, which at first is a join.
#[test]
fn find_coordinator() {
    let rows: &[Row<'_>] = &[
        (&[ErrorCode::UNKNOWN_SERVER_ERROR], Fails, Retries),
        (&passing(), Retries, Retries),
        // No look-up gets these. They are taken as the join's.
        (
            &[
                ErrorCode::ILLEGAL_GENERATION,
                ErrorCode::INCONSISTENT_GROUP_PROTOCOL,
                ErrorCode::UNKNOWN_MEMBER_ID,
                ErrorCode::REBALANCE_IN_PROGRESS,
                ErrorCode::GROUP_ID_NOT_FOUND,
                ErrorCode::MEMBER_ID_REQUIRED,
            ],
            Fails,
            Retries,
        ),
    ];
    check(rows, (Fails, Fails), |code| {
        let mut fixture = Fixture::with(Some(Protocol::Classic), None);
        fixture.join_group();
        let error = refused(code).context("cannot find the coordinator").unsent();
        fixture.respond(Response::JoinGroup(Err(error)));
        fixture.outcome(is_join_group)
    });
}

#[test]
fn join_group() {
    let rows: &[Row<'_>] = &[
        (COORDINATOR_MOVES, Retries, Retries),
        (&[ErrorCode::REBALANCE_IN_PROGRESS], Retries, Retries),
        (&[ErrorCode::UNKNOWN_MEMBER_ID, ErrorCode::MEMBER_ID_REQUIRED], Rejoins, Rejoins),
        (&[ErrorCode::ILLEGAL_GENERATION, ErrorCode::GROUP_ID_NOT_FOUND], Fails, Rejoins),
        // It hands its partitions over, to offer the eager assignors.
        (&[ErrorCode::INCONSISTENT_GROUP_PROTOCOL], Fails, GivesUp),
        (&passing(), Fails, Retries),
    ];
    check(rows, (Fails, Fails), |code| {
        let mut fixture = Fixture::rebalancing();
        fixture.refuse_join(code);
        fixture.outcome(is_join_group)
    });
}

#[test]
fn sync_group() {
    let rows: &[Row<'_>] = &[
        (&[ErrorCode::COORDINATOR_NOT_AVAILABLE, ErrorCode::NOT_COORDINATOR], Retries, Retries),
        (&[ErrorCode::REBALANCE_IN_PROGRESS], Retries, Retries),
        (&[ErrorCode::UNKNOWN_MEMBER_ID, ErrorCode::ILLEGAL_GENERATION], Rejoins, Rejoins),
        (&[ErrorCode::MEMBER_ID_REQUIRED, ErrorCode::GROUP_ID_NOT_FOUND], Fails, Rejoins),
        (&[ErrorCode::INCONSISTENT_GROUP_PROTOCOL], Fails, GivesUp),
        (&passing(), Fails, Retries),
    ];
    check(rows, (Fails, Fails), |code| {
        let mut fixture = Fixture::rebalancing();
        fixture.admit("m", 2);
        assert!(matches!(fixture.poll(), Some(Action::SyncGroup(_))));
        let reply = SyncGroupResponse { error_code: code.get(), ..Default::default() };
        fixture.respond(Response::SyncGroup(Ok(reply)));
        fixture.outcome(is_join_group)
    });
}

#[test]
fn heartbeat() {
    let logins = Vec::from_iter(all_codes().filter(|it| it.kind() == ErrorKind::Authentication));
    let rows: &[Row<'_>] = &[
        (&[ErrorCode::UNKNOWN_MEMBER_ID, ErrorCode::ILLEGAL_GENERATION], Rejoins, Rejoins),
        (&[ErrorCode::GROUP_ID_NOT_FOUND], Retries, Rejoins),
        (&[ErrorCode::FENCED_INSTANCE_ID], Fails, Fails),
        (&logins, Retries, Fails),
    ];
    check(rows, (Retries, Retries), |code| {
        let mut fixture = Fixture::heartbeating();
        fixture.respond(Response::Heartbeat(Err(refused(code))));
        fixture.outcome(|action| matches!(action, Action::Heartbeat(_)))
    });
}

#[test]
fn consumer_group_heartbeat() {
    let unsupported = Vec::from_iter(all_codes().filter(|it| it.kind() == ErrorKind::Unsupported));
    let rows: &[Row<'_>] = &[
        (COORDINATOR_MOVES, Retries, Retries),
        (&[ErrorCode::FENCED_MEMBER_EPOCH, ErrorCode::UNKNOWN_MEMBER_ID], Rejoins, Rejoins),
        // Java also throws this one from `poll`. We report it once it has lasted.
        (&[ErrorCode::TOPIC_AUTHORIZATION_FAILED], Retries, Retries),
        (&[ErrorCode::UNRELEASED_INSTANCE_ID], Fails, Retries),
        (&[ErrorCode::GROUP_ID_NOT_FOUND], Fails, Rejoins),
        (&unsupported, Fails, Rejoins),
        (&passing(), Fails, Retries),
    ];
    check(rows, (Fails, Fails), |code| {
        let mut fixture = Fixture::joined();
        fixture.wait(INTERVAL).heartbeat();
        fixture.refuse(code);
        fixture.outcome(|action| matches!(action, Action::ConsumerGroupHeartbeat(_)))
    });
}

#[test]
fn leave_group() {
    check(&[(&passing(), GivesUp, Retries)], (GivesUp, GivesUp), |code| {
        let mut fixture = Fixture::joined_classic();
        fixture.machine.leave(false);
        assert!(matches!(fixture.poll(), Some(Action::LeaveGroup(_))));
        fixture.respond(Response::LeaveGroup(Err(refused(code))));
        fixture.outcome(|action| matches!(action, Action::LeaveGroup(_)))
    });
}

/// A commit that is given up fails its partition's receive, as `commitSync` throws.
#[test]
fn offset_commit() {
    let rows: &[Row<'_>] = &[
        (COORDINATOR_MOVES, Retries, Retries),
        (&[ErrorCode::REQUEST_TIMED_OUT, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION], Retries, Retries),
        (&[ErrorCode::STALE_MEMBER_EPOCH], Retries, Retries),
        (&[ErrorCode::REBALANCE_IN_PROGRESS], GivesUp, Retries),
        (&[ErrorCode::UNKNOWN_MEMBER_ID, ErrorCode::ILLEGAL_GENERATION], Rejoins, Rejoins),
        (&[ErrorCode::FENCED_MEMBER_EPOCH, ErrorCode::GROUP_ID_NOT_FOUND], GivesUp, Rejoins),
        (&[ErrorCode::FENCED_INSTANCE_ID], Fails, Fails),
        (&passing(), GivesUp, Retries),
    ];
    check(rows, (GivesUp, GivesUp), |code| {
        let mut fixture = Fixture::joined_classic();
        fixture.commit();
        let partition =
            OffsetCommitResponsePartition { partition_index: 0, error_code: code.get() };
        let topic = OffsetCommitResponseTopic {
            name: "t".into(),
            partitions: vec![partition],
            ..Default::default()
        };
        let reply = OffsetCommitResponse { topics: vec![topic], ..Default::default() };
        fixture.respond(Response::OffsetCommit(Ok(reply)));
        fixture.outcome(|action| matches!(action, Action::OffsetCommit(_)))
    });
}

/// The request names no member, so it cannot be stale or fenced.
#[test]
fn offset_fetch() {
    let rows: &[Row<'_>] =
        &[(&[ErrorCode::UNKNOWN_SERVER_ERROR], Fails, Retries), (&passing(), Retries, Retries)];
    check(rows, (Fails, Fails), |code| {
        let mut fixture = Fixture::joined();
        let reply = OffsetFetchResponse { error_code: code.get(), ..Default::default() };
        fixture.respond(Response::OffsetFetch(Ok(reply)));
        fixture.outcome(|action| matches!(action, Action::OffsetFetch(_)))
    });
}

#[test]
fn a_heartbeat_that_the_members_own_next_id_fences_is_ignored() {
    let mut fixture = Fixture::rebalancing();
    assert!(matches!(fixture.wait(INTERVAL).poll(), Some(Action::Heartbeat(_))));
    fixture.refuse_join(ErrorCode::UNKNOWN_MEMBER_ID);
    fixture.respond(Response::Heartbeat(Err(refused(ErrorCode::FENCED_INSTANCE_ID))));
    assert_eq!(fixture.outcome(is_join_group), Rejoins);
}

#[test]
fn a_default_member_tries_both_of_its_offers_at_every_join() {
    let offer =
        |fixture: &mut Fixture| fixture.wait(INTERVAL).join_group().protocols.remove(0).name;
    let mut fixture = Fixture::with(Some(Protocol::Classic), None);
    assert_eq!(offer(&mut fixture), "cooperative-sticky");
    fixture.refuse_join(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    assert_eq!(offer(&mut fixture), "range");
    fixture.admit("m", 1);
    fixture.sync(&[]);

    fixture.wait(Duration::from_secs(60));
    assert_eq!(offer(&mut fixture), "range");
    fixture.refuse_join(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    assert_eq!(offer(&mut fixture), "cooperative-sticky");
    fixture.refuse_join(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    assert_eq!(fixture.outcome(is_join_group), Fails);
}
