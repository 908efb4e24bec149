//! The forms in which applications store positions. Every later release must read them.

use std::fmt;

use serde::de::{self, Deserializer, IgnoredAny, MapAccess, Unexpected, Visitor};
use serde::ser::{SerializeMap, Serializer};
use serde::{Deserialize, Serialize};

use crate::position::Position;
use crate::topic::TopicPartition;

const OFFSET: &str = "offset";
const LEADER_EPOCH: &str = "leader_epoch";

/// A map, because compact formats store a struct without its field names, and it could never gain one.
impl Serialize for Position {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(2))?;
        map.serialize_entry(OFFSET, &self.offset())?;
        map.serialize_entry(LEADER_EPOCH, &self.leader_epoch())?;
        map.end()
    }
}

impl<'de> Deserialize<'de> for Position {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(PositionVisitor)
    }
}

struct PositionVisitor;

impl<'de> Visitor<'de> for PositionVisitor {
    type Value = Position;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a position: a map with an `offset`")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Position, M::Error> {
        let mut offset = None;
        let mut epoch: Option<Option<i32>> = None;
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                OFFSET if offset.is_some() => return Err(de::Error::duplicate_field(OFFSET)),
                OFFSET => offset = Some(map.next_value()?),
                LEADER_EPOCH if epoch.is_some() => {
                    return Err(de::Error::duplicate_field(LEADER_EPOCH));
                }
                LEADER_EPOCH => epoch = Some(map.next_value()?),
                _ => {
                    map.next_value::<IgnoredAny>()?;
                }
            }
        }
        let offset = offset.ok_or_else(|| de::Error::missing_field(OFFSET))?;
        Ok(Position::new(offset).with_leader_epoch(epoch.flatten().unwrap_or(-1)))
    }
}

impl Serialize for TopicPartition {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.to_string())
    }
}

impl<'de> Deserialize<'de> for TopicPartition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let parts = text.strip_suffix(']').and_then(|rest| rest.rsplit_once('['));
        let parsed = parts.and_then(|(topic, number)| Some(Self::new(topic, number.parse().ok()?)));
        parsed.ok_or_else(|| {
            de::Error::invalid_value(Unexpected::Str(&text), &"a partition, as in `orders[3]`")
        })
    }
}
