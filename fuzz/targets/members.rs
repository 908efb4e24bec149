//! What the members of a classic group say to each other, through every assignor.

#![no_main]

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use tidegate::TopicPartition;
use tidegate::consumer::Assignor;
use tidegate::fuzzing::{Subscriber, assign, decode_assignment, encode_assignment};

libfuzzer_sys::fuzz_target!(|input: ([u8; 8], Vec<Sketch>, &[u8])| {
    let (sizes, sketches, raw) = input;
    check(sizes, &sketches, raw);
});

/// The number of partitions in each topic.
type Counts = BTreeMap<Arc<str>, i32>;

const TOPICS: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];

/// A group whose members all do as they are told needs two.
const MAX_ROUNDS: i32 = 20;

/// A member's topics as bits, its generation, the partitions that it claims, and damage to its message.
type Sketch = (u8, i8, Vec<(u8, i8)>, Vec<(u8, u8)>);

fn check(sizes: [u8; 8], sketches: &[Sketch], raw: &[u8]) {
    let raw = Bytes::copy_from_slice(raw);
    if let Ok(share) = decode_assignment(&raw) {
        assert_eq!(delivered(&Vec::from_iter(share.clone())), share);
    }

    let messages = sketches.iter().take(12).map(message).chain([raw]);
    let members = Vec::from_iter(messages.map(|bytes| Subscriber::decode(&bytes)));
    for member in &members {
        assert_eq!(&Subscriber::decode(&member.encode(None).unwrap()), member);
    }
    let topics = BTreeSet::from_iter(members.iter().flat_map(|it| it.topics.iter().cloned()));
    let sizes = sizes.into_iter().map(|size| i32::from(size % 12)).cycle();
    let counts = Counts::from_iter(topics.into_iter().take(16).zip(sizes));
    for assignor in [Assignor::CooperativeSticky, Assignor::Range, Assignor::RoundRobin] {
        settles_with_one_owner_each(assignor, members.clone(), &counts);
    }
}

fn message((topics, generation, owned, damage): &Sketch) -> Bytes {
    let claim = |&(topic, number): &(u8, i8)| {
        TopicPartition::new(TOPICS[usize::from(topic % 8)], (number % 14).into())
    };
    let member = Subscriber {
        topics: (0..8).filter(|bit| topics >> bit & 1 == 1).map(|bit| TOPICS[bit].into()).collect(),
        owned: owned.iter().map(claim).collect(),
        generation: (generation % 4).into(),
    };
    let mut bytes = member.encode(Some("rack".into())).unwrap().to_vec();
    for &(place, byte) in damage {
        let place = usize::from(place) % bytes.len();
        bytes[place] = byte;
    }
    bytes.into()
}

fn settles_with_one_owner_each(assignor: Assignor, mut members: Vec<Subscriber>, counts: &Counts) {
    let mut all = Vec::new();
    for (topic, &count) in counts {
        all.extend((0..count).map(|number| TopicPartition::new(Arc::clone(topic), number)));
    }
    for generation in 0..MAX_ROUNDS {
        let shares = assign(assignor, &members, counts);
        let mut assigned = shares.concat();
        assigned.sort();
        assert!(assigned.is_sorted_by(|a, b| a < b), "{assignor:?} gave one partition twice");

        let mut revoked = false;
        for (member, share) in members.iter_mut().zip(shares) {
            assert!(share.iter().all(|it| member.topics.contains(it.topic())));
            let share = delivered(&share);
            revoked |= !member.owned.is_subset(&share);
            (member.owned, member.generation) = (share, generation);
        }
        // Only a member that gives something up asks for another round.
        if !revoked {
            return assert_eq!(assigned, all, "{assignor:?}");
        }
    }
    panic!("{assignor:?} does not settle");
}

fn delivered(share: &[TopicPartition]) -> BTreeSet<TopicPartition> {
    decode_assignment(&encode_assignment(share).unwrap()).unwrap()
}
