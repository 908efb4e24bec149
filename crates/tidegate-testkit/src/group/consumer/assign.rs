//! The coordinator's assignors.

use std::collections::BTreeMap;

use uuid::Uuid;

use super::Partitions;

/// The default first.
pub(crate) const ASSIGNORS: [&str; 2] = ["uniform", "range"];

/// The partition count of each topic that a member subscribes to.
pub(super) type Subscription = BTreeMap<Uuid, i32>;

type Members<'a> = [(&'a Subscription, &'a mut Partitions)];

/// Turns each member's previous target into its next.
pub(super) fn assign(assignor: &str, members: &mut Members<'_>) {
    let topics = members.iter().flat_map(|(subscription, _)| (*subscription).clone()).collect();
    if assignor == "range" { range(&topics, members) } else { uniform(&topics, members) }
}

/// Cuts each topic into consecutive runs, one for each subscriber.
fn range(topics: &Subscription, members: &mut Members<'_>) {
    for (_, target) in members.iter_mut() {
        target.clear();
    }
    for (topic, count) in topics {
        let subscribers: Vec<_> = members.iter_mut().filter(|m| m.0.contains_key(topic)).collect();
        let mut rest = (0..*count).map(|index| (*topic, index));
        for (remaining, (_, target)) in (1..=subscribers.len()).rev().zip(subscribers) {
            let share = rest.len().div_ceil(remaining);
            target.extend(rest.by_ref().take(share));
        }
    }
}

/// Leaves partitions where they are, except to even out the members' loads.
fn uniform(topics: &Subscription, members: &mut Members<'_>) {
    for (subscription, target) in members.iter_mut() {
        target.retain(|(topic, _)| subscription.contains_key(topic));
    }
    let all = || topics.iter().flat_map(|(topic, count)| (0..*count).map(|index| (*topic, index)));
    // Placing those without an owner first often evens the loads with nothing moved.
    for partition in all() {
        if owner(members, partition).is_none()
            && let Some(least_loaded) = least_loaded(members, partition.0)
        {
            members[least_loaded].1.insert(partition);
        }
    }
    while let Some((from, to, partition)) = best_move(members) {
        members[from].1.remove(&partition);
        members[to].1.insert(partition);
    }
}

/// A partition of the most loaded member that can pass one to a member with at least two fewer.
fn best_move(members: &Members<'_>) -> Option<(usize, usize, (Uuid, i32))> {
    let moves = members.iter().enumerate().filter_map(|(from, (subscription, target))| {
        subscription.keys().find_map(|topic| {
            let partition = target.range((*topic, 0)..=(*topic, i32::MAX)).next_back()?;
            let to = least_loaded(members, *topic)
                .filter(|to| members[*to].1.len() + 1 < target.len())?;
            Some((from, to, *partition))
        })
    });
    moves.max_by_key(|(from, ..)| members[*from].1.len())
}

fn owner(members: &Members<'_>, partition: (Uuid, i32)) -> Option<usize> {
    members.iter().position(|(_, target)| target.contains(&partition))
}

fn least_loaded(members: &Members<'_>, topic: Uuid) -> Option<usize> {
    let subscribers = (0..members.len()).filter(|index| members[*index].0.contains_key(&topic));
    subscribers.min_by_key(|index| members[*index].1.len())
}
