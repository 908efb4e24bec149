//! The first few schemas that a codec has used, found without a lock or a count of references.
//!
//! Most codecs only ever meet one or two, and taking the cache's lock would cost a fifth as much as decoding does.

use std::sync::{Arc, OnceLock};

use crate::framing::{Part, SchemaId};

const SLOTS: usize = 8;

/// Slots fill in order, and are never emptied.
pub(super) struct FirstSeen<V>([OnceLock<Slot<V>>; SLOTS]);

struct Slot<V> {
    topic: Box<str>,
    part: Part,
    id: Option<SchemaId>,
    value: Arc<V>,
}

impl<V> FirstSeen<V> {
    #[inline]
    pub(super) fn get(&self, topic: &str, part: Part, id: Option<SchemaId>) -> Option<&V> {
        let mut filled = self.0.iter().map_while(OnceLock::get);
        filled.find(|slot| slot.is(topic, part, id)).map(|slot| &*slot.value)
    }

    /// Keeps `value` if there is room.
    pub(super) fn offer(&self, topic: &str, part: Part, id: Option<SchemaId>, value: &Arc<V>) {
        for slot in &self.0 {
            let new = || Slot { topic: topic.into(), part, id, value: Arc::clone(value) };
            if slot.get_or_init(new).is(topic, part, id) {
                return;
            }
        }
    }
}

impl<V> Slot<V> {
    #[inline]
    fn is(&self, topic: &str, part: Part, id: Option<SchemaId>) -> bool {
        self.id == id && self.part == part && *self.topic == *topic
    }
}

impl<V> Default for FirstSeen<V> {
    fn default() -> Self {
        Self(Default::default())
    }
}
