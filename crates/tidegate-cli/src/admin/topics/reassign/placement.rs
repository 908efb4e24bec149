//! Spreading replicas over brokers. It counts replicas, not bytes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};

/// The rack of each broker to use.
pub(super) type Racks<'a> = BTreeMap<i32, Option<&'a str>>;

/// New replicas for the partitions that have the `current` ones, with as few copies as it finds. No
/// move for the sake of balance leaves a partition in fewer racks.
pub(super) fn spread(
    current: &[Vec<i32>],
    racks: &Racks<'_>,
    factor: Option<usize>,
) -> Result<Vec<Vec<i32>>> {
    let factors = Vec::from_iter(current.iter().map(|replicas| factor.unwrap_or(replicas.len())));
    let most = factors.iter().copied().max().unwrap_or(0);
    ensure!(most <= racks.len(), "{most} replicas need as many brokers; name more, or lower -r");

    let mut placement = Placement {
        racks,
        counts: racks.keys().map(|&id| (id, 0)).collect(),
        partitions: vec![Vec::new(); current.len()],
    };
    for (index, replicas) in current.iter().enumerate() {
        placement.fill(index, factors[index], replicas);
    }
    let all = Vec::from_iter(racks.keys().copied());
    for (index, factor) in factors.into_iter().enumerate() {
        placement.fill(index, factor, &all);
    }
    placement.balance_replicas(current);
    placement.balance_leaders(current);
    Ok(placement.partitions)
}

struct Placement<'a> {
    racks: &'a Racks<'a>,
    /// How many replicas each broker has.
    counts: BTreeMap<i32, usize>,
    partitions: Vec<Vec<i32>>,
}

impl Placement<'_> {
    /// Adds `candidates` to a partition until it has `factor` replicas, or there are no more.
    fn fill(&mut self, index: usize, factor: usize, candidates: &[i32]) {
        while self.partitions[index].len() < factor {
            let replicas = &self.partitions[index];
            let free = candidates
                .iter()
                .filter(|id| self.racks.contains_key(id) && !replicas.contains(id));
            let best = free.min_by_key(|&&id| (self.in_rack_of(id, replicas), self.counts[&id]));
            let Some(&id) = best else { return };
            self.partitions[index].push(id);
            *self.counts.entry(id).or_default() += 1;
        }
    }

    /// How many other `replicas` share a broker's rack.
    fn in_rack_of(&self, broker: i32, replicas: &[i32]) -> usize {
        let rack = self.racks[&broker];
        replicas
            .iter()
            .filter(|&&id| id != broker && rack.is_some() && self.racks[&id] == rack)
            .count()
    }

    /// Moves replicas from the fullest brokers to the emptiest. Each move narrows a gap, so it ends.
    fn balance_replicas(&mut self, current: &[Vec<i32>]) {
        let mut exhausted = BTreeSet::new();
        while let Some((from, to)) = self.widest_gap(&exhausted) {
            let movable = self.partitions.iter().enumerate().filter(|(_, replicas)| {
                let joins_rack = usize::from(self.in_rack_of(to, &[from]) > 0);
                replicas.contains(&from)
                    && !replicas.contains(&to)
                    && self.in_rack_of(to, replicas) - joins_rack <= self.in_rack_of(from, replicas)
            });
            // It costs nothing to move a replica that has yet to be copied, or to keep an old one.
            let cheapest = movable.min_by_key(|&(index, replicas)| {
                let old = &current[index];
                let new_replicas = replicas.iter().filter(|id| !old.contains(id)).count();
                (!old.contains(&to), old.contains(&from), new_replicas)
            });
            let Some((index, _)) = cheapest else {
                exhausted.insert((from, to));
                continue;
            };
            self.partitions[index].retain(|&id| id != from);
            self.partitions[index].push(to);
            *self.counts.entry(from).or_default() -= 1;
            *self.counts.entry(to).or_default() += 1;
        }
    }

    fn widest_gap(&self, exhausted: &BTreeSet<(i32, i32)>) -> Option<(i32, i32)> {
        let pairs =
            self.counts.keys().flat_map(|&from| self.counts.keys().map(move |&to| (from, to)));
        let gap = |(from, to): &(i32, i32)| self.counts[from].saturating_sub(self.counts[to]);
        pairs.filter(|pair| gap(pair) > 1 && !exhausted.contains(pair)).max_by_key(gap)
    }

    /// Keeps the old order of replicas, except where another first one evens out the leaders.
    fn balance_leaders(&mut self, current: &[Vec<i32>]) {
        let mut leads = BTreeMap::from_iter(self.racks.keys().map(|&id| (id, 0_usize)));
        for (replicas, old) in self.partitions.iter_mut().zip(current) {
            replicas.sort_by_key(|id| old.iter().position(|old| old == id).unwrap_or(usize::MAX));
            if let Some(&first) = replicas.first() {
                *leads.entry(first).or_default() += 1;
            }
        }
        let mut has_changed = true;
        while has_changed {
            has_changed = false;
            for replicas in &mut self.partitions {
                let idlest = (0..replicas.len()).min_by_key(|&index| leads[&replicas[index]]);
                if let Some(index) = idlest
                    && leads[&replicas[0]] > leads[&replicas[index]] + 1
                {
                    *leads.entry(replicas[0]).or_default() -= 1;
                    *leads.entry(replicas[index]).or_default() += 1;
                    replicas.swap(0, index);
                    has_changed = true;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As Kafka would place them on brokers 1 to `brokers`.
    fn round_robin(partitions: i32, factor: i32, brokers: i32) -> Vec<Vec<i32>> {
        (0..partitions).map(|p| (p..p + factor).map(|n| n % brokers + 1).collect()).collect()
    }

    fn without_racks(ids: impl IntoIterator<Item = i32>) -> Racks<'static> {
        ids.into_iter().map(|id| (id, None)).collect()
    }

    fn copies(current: &[Vec<i32>], new: &[Vec<i32>]) -> usize {
        let added =
            |(old, new): (&Vec<i32>, &Vec<i32>)| new.iter().filter(|id| !old.contains(id)).count();
        current.iter().zip(new).map(added).sum()
    }

    #[test]
    fn an_even_topic_stays_and_a_new_broker_gets_its_share_and_no_more() {
        let current = round_robin(12, 3, 3);
        assert_eq!(spread(&current, &without_racks(1..=3), None).unwrap(), current);

        let new = spread(&current, &without_racks(1..=4), None).unwrap();
        assert_eq!(copies(&current, &new), 9);
        for id in 1..=4 {
            assert_eq!(new.iter().filter(|replicas| replicas.contains(&id)).count(), 9);
            assert_eq!(new.iter().filter(|replicas| replicas[0] == id).count(), 3);
        }
    }

    #[test]
    fn draining_a_broker_copies_only_its_replicas() {
        let current = round_robin(20, 3, 5);
        let new = spread(&current, &without_racks(1..=4), None).unwrap();
        assert_eq!(copies(&current, &new), 12);
        assert!(spread(&current, &without_racks(1..=2), None).is_err());
    }

    #[test]
    fn racks_come_before_balance() {
        let racks = Racks::from([(1, Some("a")), (2, Some("b")), (3, Some("b")), (4, Some("b"))]);
        let new = spread(&round_robin(6, 2, 2), &racks, None).unwrap();
        let count = |id| new.iter().filter(|replicas| replicas.contains(&id)).count();
        assert_eq!([1, 2, 3, 4].map(count), [6, 2, 2, 2]);
    }

    #[test]
    fn any_shape_ends_even_with_distinct_replicas_on_the_chosen_brokers() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let before = rng.i32(1..8);
            let current = round_robin(rng.i32(1..40), rng.i32(1..=before), before);
            let first = rng.i32(1..6);
            let racks = without_racks(first..first + rng.i32(1..8));
            let factor = rng.usize(1..=racks.len());
            let new = spread(&current, &racks, Some(factor)).unwrap();

            for replicas in &new {
                let usable =
                    BTreeSet::from_iter(replicas.iter().filter(|id| racks.contains_key(id)));
                assert_eq!((replicas.len(), usable.len()), (factor, factor), "{new:?}");
            }
            let counts = racks.keys().map(|id| new.iter().filter(|it| it.contains(id)).count());
            assert!(counts.clone().max().unwrap() <= counts.min().unwrap() + 1, "{new:?}");
        }
    }
}
