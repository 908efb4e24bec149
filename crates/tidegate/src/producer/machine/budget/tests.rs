use super::*;

const LIMIT: usize = 1 << 20;

#[test]
fn the_pool_shrinks_when_the_last_batch_ends_even_if_that_leaves_no_buffer() {
    let (mut budget, mut usage) = (Budget::new(64 << 20), Usage::new(Account::Stuck));
    budget.charge(&mut usage, 100);
    for _ in 0..20 {
        budget.recycle(Vec::with_capacity(1 << 20));
    }
    assert_eq!(budget.pool.bytes(), 20 << 20);
    budget.release(&mut usage, 100);
    assert_eq!(budget.pool.bytes(), 8 << 20);
}

/// Takes all that the account may, a little at a time.
fn fill(budget: &mut Budget, usage: &mut Usage, health: Health) {
    while budget.room(usage.account, health) >= 100 {
        budget.charge(usage, 100);
    }
}

fn with_brokers(count: BrokerId) -> (Budget, Vec<Usage>) {
    let mut budget = Budget::new(LIMIT);
    let mut usages: Vec<_> = (0..count).map(|_| Usage::new(Account::Stuck)).collect();
    for (usage, broker) in usages.iter_mut().zip(0..) {
        budget.transfer(usage, Account::Broker(broker));
    }
    (budget, usages)
}

#[test]
fn brokers_that_hang_together_leave_a_fifth_even_if_nobody_else_wanted_it() {
    for count in 2..=30 {
        let (mut budget, mut usages) = with_brokers(count);
        let mut last = usages.pop().unwrap();
        for usage in &mut usages {
            fill(&mut budget, usage, Health::Answering);
        }
        for (usage, broker) in usages.iter_mut().zip(0..) {
            budget.set_stalled(broker, true);
            fill(&mut budget, usage, Health::Stalled);
        }
        fill(&mut budget, &mut last, Health::Answering);
        assert!(last.bytes + 100 > LIMIT / 5, "{count} brokers: {}", last.bytes);
    }
}

#[test]
fn busy_brokers_that_hang_one_by_one_leave_a_fifth() {
    for count in 2..=30 {
        let (mut budget, mut usages) = with_brokers(count);
        for hung in 0..usages.len() {
            budget.demand = Demand { accounts: usages.len(), answering: usages.len() - hung };
            for usage in &mut usages[hung..] {
                budget.release(usage, usage.bytes);
            }
            for (at, usage) in usages.iter_mut().enumerate() {
                fill(
                    &mut budget,
                    usage,
                    if at < hung { Health::Stalled } else { Health::Answering },
                );
            }
            let answering: usize = usages[hung..].iter().map(|usage| usage.bytes + 100).sum();
            assert!(answering > LIMIT / 5, "{hung} of {count} brokers hung: {answering}");
            budget.set_stalled(hung as BrokerId, true);
        }
    }
}
