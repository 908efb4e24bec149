//! Where each partition is, and what the application does with it.

use fastrand::Rng;

use crate::shape::{MIB, Shape};

/// The client's default, which is the most that it reads ahead in one partition.
pub(crate) const HIGH_WATERMARK: usize = 8 * MIB;

/// A run's *reach* is the data that can be on its way at once: the budget, and a batch for each
/// eager partition or a send for each sender. A run moves this many times its reach. The first
/// third of that warms it up, and the rest is its *steady state*.
pub(crate) const RUN_IN_REACHES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    /// Served as fast as the client allows.
    Eager,
    Slow,
    Stalled,
    /// Waited for, on a broker that hangs.
    Hung,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub broker: i32,
    pub role: Role,
}

/// Partitions are known by their index here, and are dealt to the topics in turn.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub places: Vec<Place>,
    pub topics: Vec<String>,
}

impl Layout {
    /// Broker 1 is always well, and leads at least one partition that is not stalled.
    pub(crate) fn new(shape: &Shape) -> Self {
        let broker = |index: usize| index % shape.brokers + 1;
        let is_hung = |index: usize| broker(index) > shape.brokers - shape.hung;
        let mut roles = vec![Role::Eager; shape.partitions];
        if shape.way.sends() {
            for (index, role) in roles.iter_mut().enumerate() {
                if broker(index) > shape.brokers - shape.slow {
                    *role = Role::Slow;
                }
            }
        } else {
            let eager = shape.partitions - shape.stalled - shape.slow;
            roles[eager..].fill(Role::Slow);
            roles[eager + shape.slow..].fill(Role::Stalled);
            let mut rng = Rng::with_seed(shape.seed);
            rng.shuffle(&mut roles[1..]);
            let on_first_broker = rng.usize(..shape.partitions) / shape.brokers * shape.brokers;
            roles.swap(0, on_first_broker);
        }
        let places = roles.into_iter().enumerate().map(|(index, role)| Place {
            broker: broker(index) as i32,
            role: if is_hung(index) && role != Role::Stalled { Role::Hung } else { role },
        });
        Self::of(places.collect(), shape.topics)
    }

    /// Only the eager partitions, each on the broker that it had.
    pub(crate) fn alone(&self) -> Self {
        let eager = self.places.iter().filter(|place| place.role == Role::Eager);
        Self::of(eager.copied().collect(), self.topics.len())
    }

    fn of(places: Vec<Place>, topics: usize) -> Self {
        let topics = (0..topics.min(places.len())).map(|number| format!("t{number}")).collect();
        Self { places, topics }
    }

    pub(crate) fn count(&self, role: Role) -> usize {
        self.places.iter().filter(|place| place.role == role).count()
    }

    pub(crate) fn name(&self, index: usize) -> (&str, i32) {
        (&self.topics[index % self.topics.len()], (index / self.topics.len()) as i32)
    }

    pub(crate) fn index(&self, topic: &str, partition: i32) -> usize {
        let topic: usize = topic[1..].parse().expect("topics are numbered");
        partition as usize * self.topics.len() + topic
    }

    pub(crate) fn partitions_of(&self, topic: usize) -> i32 {
        (self.places.len() - topic).div_ceil(self.topics.len()) as i32
    }
}
