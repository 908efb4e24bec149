use bytes::Bytes;
use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tidegate_wire::protocol::Embedded;
use tidegate_wire::protocol::messages::consumer_protocol::ConsumerProtocolSubscription;

use super::*;

const ALL: [Assignor; 3] = [Assignor::CooperativeSticky, Assignor::Range, Assignor::RoundRobin];

fn topic() -> impl Strategy<Value = Arc<str>> {
    (0..5u8).prop_map(|number| format!("t{number}").into())
}

/// The fifth topic does not exist.
fn counts() -> impl Strategy<Value = Counts> {
    vec(0..12, 4).prop_map(|counts| (0..).map(|it| format!("t{it}").into()).zip(counts).collect())
}

/// Members with unequal subscriptions, and claims that are stale, contested or nonsense.
fn unruly() -> impl Strategy<Value = Vec<Subscriber>> {
    let claim = (topic(), -1..14).prop_map(|(topic, number)| TopicPartition::new(topic, number));
    let member = (btree_set(topic(), 0..5), btree_set(claim, 0..10), -1..3);
    vec(
        member.prop_map(|(topics, owned, generation)| Subscriber { topics, owned, generation }),
        0..7,
    )
}

fn alike(members: usize, counts: &Counts) -> Vec<Subscriber> {
    vec![Subscriber { topics: counts.keys().cloned().collect(), ..Default::default() }; members]
}

/// Rebalances until nobody has anything to give up. Returns the number of rounds.
fn settle(assignor: Assignor, members: &mut [Subscriber], counts: &Counts) -> usize {
    for round in 1.. {
        let shares = assignor.assign(members, counts);
        let mut revoked = false;
        for (member, share) in members.iter_mut().zip(shares) {
            let share = BTreeSet::from_iter(share);
            revoked |= !member.owned.is_subset(&share);
            (member.owned, member.generation) = (share, 10 + round);
        }
        if !revoked || round == 20 {
            return round as usize;
        }
    }
    unreachable!()
}

fn spread(loads: impl Iterator<Item = usize> + Clone) -> usize {
    loads.clone().max().unwrap_or(0) - loads.min().unwrap_or(0)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..Default::default() })]

    #[test]
    fn each_wanted_partition_ends_up_with_one_subscriber(members in unruly(), counts in counts()) {
        let wanted = counts.iter().filter(|(topic, _)| !takers(&members, topic).is_empty());
        let wanted = Vec::from_iter(wanted.flat_map(|(topic, &count)| named(topic, 0..count)));
        for assignor in ALL {
            let mut members = members.clone();
            prop_assert!(settle(assignor, &mut members, &counts) <= 5);
            let mut assigned = Vec::from_iter(members.iter().flat_map(|it| it.owned.iter().cloned()));
            assigned.sort();
            prop_assert_eq!(&assigned, &wanted);
            prop_assert!(members.iter().all(|it| it.owned.iter().all(|p| it.topics.contains(p.topic()))));
        }
    }

    #[test]
    fn a_claimed_partition_goes_to_its_latest_claimant_or_to_nobody(members in unruly(), counts in counts()) {
        let shares = Assignor::CooperativeSticky.assign(&members, &counts);
        for (taker, partition) in (0..).zip(&shares).flat_map(|(at, share)| share.iter().map(move |it| (at, it))) {
            for (_, rival) in members.iter().enumerate().filter(|(at, it)| *at != taker && it.owned.contains(partition)) {
                let taker: &Subscriber = &members[taker];
                prop_assert!(taker.owned.contains(partition) && taker.generation > rival.generation);
            }
        }
    }

    #[test]
    fn sticky_leaves_no_move_that_would_be_fairer(mut members in unruly(), counts in counts()) {
        settle(Assignor::CooperativeSticky, &mut members, &counts);
        for (heavy, light) in members.iter().flat_map(|heavy| members.iter().map(move |light| (heavy, light))) {
            let could_take = heavy.owned.iter().any(|it| light.topics.contains(it.topic()));
            prop_assert!(!could_take || heavy.owned.len() <= light.owned.len() + 1);
        }
    }

    #[test]
    fn sticky_moves_only_what_joiners_need_and_leavers_had(before in 1..8usize, after in 1..8usize, counts in counts()) {
        let mut members = alike(before, &counts);
        settle(Assignor::CooperativeSticky, &mut members, &counts);
        members.resize(after, alike(1, &counts).remove(0));
        let old = members.clone();
        prop_assert!(settle(Assignor::CooperativeSticky, &mut members, &counts) <= 2);
        prop_assert!(spread(members.iter().map(|it| it.owned.len())) <= 1);
        for (old, new) in old.iter().zip(&members) {
            prop_assert!(old.owned.is_subset(&new.owned) || new.owned.is_subset(&old.owned));
            prop_assert!(after > before || old.owned.is_subset(&new.owned));
        }
    }

    #[test]
    fn range_balances_each_topic_and_round_robin_all_of_them(members in 1..8usize, counts in counts()) {
        let members = alike(members, &counts);
        prop_assert!(spread(Assignor::RoundRobin.assign(&members, &counts).iter().map(Vec::len)) <= 1);
        let shares = Assignor::Range.assign(&members, &counts);
        for (topic, &count) in &counts {
            let runs = shares.iter().map(|share| share.iter().filter(|it| it.topic() == &**topic));
            prop_assert!(spread(runs.clone().map(Iterator::count)) <= 1);
            prop_assert!(runs.flatten().map(TopicPartition::partition).eq(0..count));
        }
    }

    #[test]
    fn a_subscription_survives_the_wire_and_any_cut(members in unruly(), noise in vec(any::<u8>(), 0..40)) {
        Subscriber::decode(&noise.into());
        for member in members {
            let bytes = member.encode(Some("rack".into())).unwrap();
            prop_assert_eq!(&Subscriber::decode(&bytes), &member);
            for length in 0..bytes.len() {
                let topics = Subscriber::decode(&bytes.slice(..length)).topics;
                prop_assert!(topics.is_empty() || topics == member.topics);
            }
        }
    }
}

#[test]
fn a_subscription_shorter_than_its_version_keeps_its_topics() {
    let subscription =
        ConsumerProtocolSubscription { topics: vec!["t".into()], ..Default::default() };
    let mut bytes = subscription.to_bytes(0).unwrap().to_vec();
    bytes[1] = 3;
    assert_eq!(Subscriber::decode(&bytes.into()).topics, BTreeSet::from(["t".into()]));
}

#[test]
fn an_older_java_member_gives_its_generation_in_the_user_data() {
    let user_data = Some(Bytes::copy_from_slice(&7i32.to_be_bytes()));
    let subscription = ConsumerProtocolSubscription { user_data, ..Default::default() };
    assert_eq!(Subscriber::decode(&subscription.to_bytes(1).unwrap()).generation, 7);
}
