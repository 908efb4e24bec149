//! Fencing a commit that went unanswered.

use super::*;

fn timeout() -> Error {
    Error::new(ErrorKind::Timeout, "no reply")
}

impl Fixture {
    fn unanswered(&self) -> Vec<TopicPartition> {
        self.machine.unanswered_commits().iter().flat_map(|all| all.iter().cloned()).collect()
    }

    fn hand_over_all(&mut self) {
        self.events();
        self.machine.rejoin_as_new_member(self.now);
        assert_eq!(self.events(), "[Revoked([t[0], t[1]])]");
        self.machine.release(&partition(0), self.now);
        self.machine.release(&partition(1), self.now);
    }
}

#[test]
fn a_commit_is_unanswered_until_the_member_id_changes() {
    let mut fixture = Fixture::joined();
    let old_id = fixture.machine.group_metadata().member_id;
    fixture.commit();
    fixture.respond(Response::OffsetCommit(Err(timeout().unsent())));
    assert_eq!(fixture.unanswered(), []);
    fixture.wait(Duration::from_secs(1)).commit();
    fixture.respond(Response::OffsetCommit(Err(timeout())));
    fixture.hand_over_all();

    let leave = fixture.heartbeat();
    assert_eq!((&leave.member_id, leave.member_epoch), (&old_id, -1));
    assert_eq!(fixture.unanswered(), [partition(0)]);
    fixture.respond(Response::LeaveGroup(Ok(())));
    let join = fixture.heartbeat();
    assert!(join.member_id != old_id && join.member_epoch == 0);
    fixture.accept(3, Some(&[0]));
    assert_eq!((&*fixture.events(), fixture.unanswered()), ("[Assigned([t[0]])]", vec![]));

    fixture.heartbeat();
    fixture.wait(Duration::from_secs(1)).commit();
    assert_eq!(fixture.unanswered(), []);
}

#[test]
fn nothing_is_taken_under_a_member_id_that_is_being_given_up() {
    let mut fixture = Fixture::joined();
    fixture.machine.rejoin_as_new_member(fixture.now);
    fixture.machine.release(&partition(0), fixture.now);
    fixture.events();
    fixture.wait(INTERVAL).heartbeat();
    fixture.accept(1, Some(&[0, 1]));
    assert_eq!(fixture.events(), "[]");
}

#[test]
fn a_classic_member_joins_without_its_old_id_even_if_it_cannot_leave() {
    let mut fixture = Fixture::joined_classic();
    fixture.hand_over_all();
    for _ in 0..3 {
        assert!(matches!(fixture.poll(), Some(Action::LeaveGroup(it)) if it.member_id == "m"));
        fixture.respond(Response::LeaveGroup(Err(timeout())));
        fixture.wait(Duration::from_secs(1));
    }
    assert_eq!((&*fixture.join_group().member_id, &*fixture.events()), ("", "[]"));
}

#[test]
fn a_static_classic_member_replaces_itself_without_leaving() {
    let mut fixture = Fixture::with(Some(Protocol::Classic), Some("i"));
    fixture.join_group();
    fixture.admit("m", 1);
    fixture.sync(&[0, 1]);
    fixture.hand_over_all();
    assert_eq!(fixture.join_group().member_id, "");
}

#[test]
fn a_member_that_ends_meanwhile_does_not_join_again() {
    let mut fixture = Fixture::joined();
    fixture.hand_over_all();
    fixture.heartbeat();
    fixture.machine.leave(false);
    fixture.respond(Response::LeaveGroup(Ok(())));
    assert!(fixture.poll().is_none());
    assert_eq!(fixture.events(), "[Left]");
}
