//! The states and types of groups.

use std::fmt;

/// Defines an enum whose variants are named as brokers spell them, in any letter case.
macro_rules! name_enum {
    ($(#[$doc:meta])* $type:ident { $($(#[$about:meta])* $name:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $type {
            $($(#[$about])* $name,)*
            /// The broker did not say, or used a name that this client does not know.
            Unknown,
        }

        impl $type {
            pub(super) fn parse(name: &str) -> Self {
                let mut known = [$((stringify!($name), Self::$name),)*].into_iter();
                let found = known.find(|(known, _)| known.eq_ignore_ascii_case(name));
                found.map_or(Self::Unknown, |(_, value)| value)
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&format!("{self:?}"))
            }
        }
    };
}

name_enum! {
    /// What a group is doing.
    #[doc(alias = "ConsumerGroupState")]
    GroupState {
        /// It has no members, but may have committed offsets.
        Empty,
        /// Every member has its assignment.
        Stable,
        /// A classic group waits for its members to join again.
        PreparingRebalance,
        /// A classic group waits for its leader's assignment.
        CompletingRebalance,
        /// The coordinator has yet to work out a new assignment.
        Assigning,
        /// Members are moving to a new assignment.
        Reconciling,
        /// A streams group waits for its topics.
        NotReady,
        /// It is being removed.
        Dead,
    }
}

name_enum! {
    /// The protocol by which a group's members get their assignments.
    GroupType {
        /// One of the members assigns.
        Classic,
        /// The coordinator assigns, as it can since Kafka 4.0.
        Consumer,
        /// Members share partitions, and acknowledge each record.
        Share,
        /// Kafka Streams' own protocol. Such a group is listed, but cannot be described.
        Streams,
    }
}
