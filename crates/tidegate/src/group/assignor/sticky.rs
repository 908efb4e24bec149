//! The cooperative sticky assignor: keep what is owned, place the rest, then even out.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use super::{Counts, Shares, Subscriber, takers};
use crate::group::topics::named;
use crate::topic::TopicPartition;

pub(super) fn assign(members: &[Subscriber], counts: &Counts) -> Shares {
    let claims = claims(members);
    let mut shares = place(members, counts, &claims);
    while even_out(members, &mut shares) {}

    // A partition that changes hands goes to nobody in this round. Its owner then gives it up and
    // rejoins, and the next round finds it free.
    for (member, share) in shares.iter_mut().enumerate() {
        share.retain(|partition| claims.get(partition).is_none_or(|it| it.owner == Some(member)));
    }
    shares
}

struct Claim {
    generation: i32,
    /// `None` if several members claim the partition in that generation.
    owner: Option<usize>,
}

/// The claim of the highest generation on each partition.
fn claims(members: &[Subscriber]) -> BTreeMap<&TopicPartition, Claim> {
    let mut claims = BTreeMap::<_, Claim>::new();
    for (member, Subscriber { owned, generation, .. }) in members.iter().enumerate() {
        for partition in owned {
            let owner = match claims.get(partition).map(|rival| rival.generation.cmp(generation)) {
                Some(Ordering::Greater) => continue,
                Some(Ordering::Equal) => None,
                Some(Ordering::Less) | None => Some(member),
            };
            claims.insert(partition, Claim { generation: *generation, owner });
        }
    }
    claims
}

/// Leaves each partition with its owner, and gives a free one to the subscriber that has fewest.
/// Free ones come last in a share, which is the end that evening out takes from.
fn place(
    members: &[Subscriber],
    counts: &Counts,
    claims: &BTreeMap<&TopicPartition, Claim>,
) -> Shares {
    let mut shares = vec![Vec::new(); members.len()];
    let mut topics = Vec::new();
    for (topic, &count) in counts {
        let mut free = Vec::new();
        for partition in named(topic, 0..count) {
            match claims.get(&partition).and_then(|claim| claim.owner) {
                Some(owner) if members[owner].topics.contains(topic) => {
                    shares[owner].push(partition)
                }
                _ => free.push(partition),
            }
        }
        topics.push((takers(members, topic), free));
    }

    // Topics with few subscribers go first, while those still have room.
    topics.sort_by_key(|(takers, _)| takers.len());
    for (takers, free) in topics {
        let mut lightest: BinaryHeap<_> =
            takers.into_iter().map(|member| Reverse((shares[member].len(), member))).collect();
        for partition in free {
            let Some(Reverse((load, member))) = lightest.pop() else { break };
            shares[member].push(partition);
            lightest.push(Reverse((load + 1, member)));
        }
    }
    shares
}

/// Moves partitions, always from the heaviest member that can give one, to members with at least
/// two fewer. Says whether it moved any. Each move lowers the sum of the squared loads, so
/// repeating this comes to an end.
fn even_out(members: &[Subscriber], shares: &mut Shares) -> bool {
    let mut by_load: BTreeSet<_> = shares.iter().map(Vec::len).zip(0..).collect();
    let mut moved = false;
    while let Some((load, giver)) = by_load.pop_last() {
        let mut lighter = by_load.iter().take_while(|&&(light, _)| light + 1 < load);
        let Some((light, taker, index)) = lighter.find_map(|&(light, taker): &(usize, usize)| {
            let wanted = |it: &TopicPartition| members[taker].topics.contains(it.topic());
            Some((light, taker, shares[giver].iter().rposition(wanted)?))
        }) else {
            continue;
        };
        let partition = shares[giver].remove(index);
        shares[taker].push(partition);
        by_load.remove(&(light, taker));
        by_load.extend([(light + 1, taker), (load - 1, giver)]);
        moved = true;
    }
    moved
}
