//! Fills and lists the fields of a message, be it ours or the `kafka-protocol` crate's.

use std::ops::RangeBounds;
use std::str::FromStr;

use bytes::Bytes;
use kafka_protocol::messages::{BrokerId, GroupId, ProducerId, TopicName, TransactionalId};
use kafka_protocol::protocol::StrBytes;
use tidegate_wire::protocol::Uuid;

/// Visits the named fields of a struct.
///
/// A name is followed by its versions in parentheses unless it has them all, then by the fields of
/// its elements in `[]`, of its struct in `{}`, or of its nullable struct in `? {}`.
macro_rules! walk {
    ($walk:ident, $parent:expr, {}) => {};
    ($walk:ident, $parent:expr, { $field:ident $(($in:expr))? [$($inner:tt)*] $($rest:tt)* }) => {
        let fill = $walk.fills(walk!(@versions $($in)?));
        for element in $crate::walk::List::elements(&mut $parent.$field, fill) {
            walk!($walk, element, { $($inner)* });
        }
        walk!($walk, $parent, { $($rest)* });
    };
    ($walk:ident, $parent:expr, { $field:ident ? $inner:tt $($rest:tt)* }) => {
        if $walk.fills(..) {
            $parent.$field = Some(Default::default());
        }
        walk!($walk, $parent.$field.as_mut().unwrap(), $inner);
        walk!($walk, $parent, { $($rest)* });
    };
    ($walk:ident, $parent:expr, { $field:ident { $($inner:tt)* } $($rest:tt)* }) => {
        walk!($walk, $parent.$field, { $($inner)* });
        walk!($walk, $parent, { $($rest)* });
    };
    ($walk:ident, $parent:expr, { $field:ident ($in:expr) $($rest:tt)* }) => {
        $walk.leaf(stringify!($field), $walk.fills($in), &mut $parent.$field);
        walk!($walk, $parent, { $($rest)* });
    };
    ($walk:ident, $parent:expr, { $field:ident $($rest:tt)* }) => {
        walk!($walk, $parent, { $field(..) $($rest)* });
    };
    (@versions) => { .. };
    (@versions $in:expr) => { $in };
}

pub(crate) use walk;

/// One pass over a message.
#[derive(Default)]
pub(crate) struct Walk {
    /// The version whose fields get values. With none, the pass only looks.
    fill: Option<i16>,
    /// Each field met, with its value.
    pub(crate) seen: Vec<String>,
}

impl Walk {
    pub(crate) fn filling(version: i16) -> Self {
        Self { fill: Some(version), seen: Vec::new() }
    }

    pub(crate) fn fills(&self, versions: impl RangeBounds<i16>) -> bool {
        self.fill.is_some_and(|version| versions.contains(&version))
    }

    /// Each field gets a value of its own, so that two cannot swap places unnoticed.
    pub(crate) fn leaf<Kind, T: Leaf<Kind>>(&mut self, name: &str, fill: bool, value: &mut T) {
        if fill {
            *value = T::sample((self.seen.len() % 100) as u8 + 1);
        }
        self.seen.push(format!("{name}: {}", value.show()));
    }
}

pub(crate) trait List {
    type Element;
    fn elements(&mut self, fill: bool) -> &mut [Self::Element];
}

impl<T: Default> List for Vec<T> {
    type Element = T;
    fn elements(&mut self, fill: bool) -> &mut [T] {
        if fill {
            self.resize_with(2, T::default);
        }
        self
    }
}

impl<T: Default> List for Option<Vec<T>> {
    type Element = T;
    fn elements(&mut self, fill: bool) -> &mut [T] {
        self.get_or_insert_default().elements(fill)
    }
}

/// A value without fields. `Kind` only keeps the blanket implementations apart.
pub(crate) trait Leaf<Kind> {
    fn sample(seed: u8) -> Self;
    fn show(&self) -> String;
}

macro_rules! leaves {
    ($($($type:ty),+ => $sample:expr;)*) => {$($(
        impl Leaf<()> for $type {
            fn sample(seed: u8) -> Self {
                let sample: fn(u8) -> Self = $sample;
                sample(seed)
            }
            fn show(&self) -> String {
                format!("{self:?}")
            }
        }
    )+)*};
}

leaves! {
    bool => |seed| seed % 2 == 1;
    i8 => |seed| seed as i8;
    i16, i32, i64, f64 => |seed| Self::from(seed) * Self::from(-128_i8);
    String => |seed| format!("é{seed}");
    StrBytes => |seed| <String as Leaf<()>>::sample(seed).into();
    Bytes => |seed| vec![seed; seed.into()].into();
    BrokerId, ProducerId, GroupId, TopicName, TransactionalId => |seed| Self(Leaf::<()>::sample(seed));
}

impl Leaf<()> for Uuid {
    fn sample(seed: u8) -> Self {
        Self(u128::from(seed).to_be_bytes())
    }
    fn show(&self) -> String {
        format!("{:?}", self.0)
    }
}

/// The other crate's id type, which it does not export.
impl<T: Copy + FromStr + AsRef<[u8]>> Leaf<Uuid> for T {
    fn sample(seed: u8) -> Self {
        format!("{seed:032x}").parse().ok().unwrap()
    }
    fn show(&self) -> String {
        format!("{:?}", self.as_ref())
    }
}

impl<Kind, T: Leaf<Kind>> Leaf<Option<Kind>> for Option<T> {
    fn sample(seed: u8) -> Self {
        Some(T::sample(seed))
    }
    fn show(&self) -> String {
        self.as_ref().map_or("null".to_owned(), T::show)
    }
}

impl<Kind, T: Leaf<Kind>> Leaf<Vec<Kind>> for Vec<T> {
    fn sample(seed: u8) -> Self {
        vec![T::sample(seed), T::sample(seed + 1)]
    }
    fn show(&self) -> String {
        format!("{:?}", self.iter().map(T::show).collect::<Vec<_>>())
    }
}
