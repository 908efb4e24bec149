//! The schemas that a codec has used, found without a lock, an allocation or a count of references.
//!
//! Taking the cache's lock would cost a fifth as much as decoding does. Nothing can be taken from a reader that holds
//! no lock, so what is here stays, and what comes once it is full is left to the cache.

use std::collections::HashSet;
use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;

use crate::cache::Weigh;
use crate::framing::{Part, SchemaId};

/// The bits of a key's hash that choose a child. 10,000 keys lie about five deep.
const BITS: u32 = 3;
const CHILDREN: usize = 1 << BITS;

/// A tree in which each key takes the first free place on the path that its hash spells.
pub(super) struct FirstSeen<V> {
    root: Place<V>,
    room: Mutex<Room>,
}

type Place<V> = OnceLock<Box<Node<V>>>;

struct Node<V> {
    topic: Box<str>,
    part: Part,
    id: Option<SchemaId>,
    value: Arc<V>,
    children: [Place<V>; CHILDREN],
}

struct Room {
    /// `None` once it is overdrawn. So the first value is kept, however large.
    bytes: Option<usize>,
    /// The addresses of the values, each of which is charged for once.
    values: HashSet<usize>,
}

impl<V: Weigh> FirstSeen<V> {
    pub(super) fn new(max_weight: usize) -> Self {
        let room = Room { bytes: Some(max_weight), values: HashSet::new() };
        Self { root: OnceLock::new(), room: Mutex::new(room) }
    }

    #[inline]
    pub(super) fn get(&self, topic: &str, part: Part, id: Option<SchemaId>) -> Option<&V> {
        self.find(topic, part, id).ok()
    }

    /// Keeps `value` if there is room.
    pub(super) fn offer(&self, topic: &str, part: Part, id: Option<SchemaId>, value: &Arc<V>) {
        // The lock also keeps the place free.
        let mut room = self.room.lock();
        let Some(bytes) = room.bytes else { return };
        let Err(place) = self.find(topic, part, id) else { return };
        let is_new = room.values.insert(Arc::as_ptr(value).addr());
        let value_weight = if is_new { value.weight() } else { 0 };
        room.bytes = bytes.checked_sub(size_of::<Node<V>>() + topic.len() + value_weight);
        let value = Arc::clone(value);
        let node = Node { topic: topic.into(), part, id, value, children: Default::default() };
        place.get_or_init(|| Box::new(node));
    }

    /// The key's value, or else the free place where it belongs.
    #[inline]
    fn find(&self, topic: &str, part: Part, id: Option<SchemaId>) -> Result<&V, &Place<V>> {
        let mut place = &self.root;
        // Most codecs only ever meet one key, and never hash it.
        let mut path = None;
        while let Some(node) = place.get() {
            if node.id == id && node.part == part && *node.topic == *topic {
                return Ok(&node.value);
            }
            let bits = path.unwrap_or_else(|| FxBuildHasher.hash_one((topic, part, id)));
            place = &node.children[bits as usize % CHILDREN];
            path = Some(bits.rotate_right(BITS));
        }
        Err(place)
    }
}
