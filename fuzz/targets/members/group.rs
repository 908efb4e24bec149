//! Stands where the client's `group` module does, since only that can call the assignors.

#[allow(dead_code)]
#[path = "../../../crates/tidegate/src/group/assignor/mod.rs"]
mod assignor;

use std::collections::BTreeSet;

use bytes::Bytes;

use self::assignor::{Assignor, Counts, Subscriber, wire};
use crate::topic::TopicPartition;

const TOPICS: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];

/// A group whose members all do as they are told needs two.
const MAX_ROUNDS: i32 = 20;

/// A member's topics as bits, its generation, the partitions that it claims, and damage to its message.
pub(crate) type Sketch = (u8, i8, Vec<(u8, i8)>, Vec<(u8, u8)>);

pub(crate) fn check(sizes: [u8; 8], sketches: &[Sketch], raw: &[u8]) {
    let raw = Bytes::copy_from_slice(raw);
    if let Ok(share) = wire::decode_assignment(&raw) {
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
    let all = Vec::from_iter(counts.iter().flat_map(|(name, &n)| topics::named(name, 0..n)));
    for generation in 0..MAX_ROUNDS {
        let shares = assignor.assign(&members, counts);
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
    wire::decode_assignment(&wire::encode_assignment(share).unwrap()).unwrap()
}

/// The helper that the assignors take from a module that would bring in the network.
mod topics {
    use std::sync::Arc;

    use crate::topic::TopicPartition;

    pub(super) fn named(
        topic: &Arc<str>,
        numbers: impl IntoIterator<Item = i32>,
    ) -> std::vec::IntoIter<TopicPartition> {
        let partition = |number| TopicPartition::new(Arc::clone(topic), number);
        Vec::from_iter(numbers.into_iter().map(partition)).into_iter()
    }
}
