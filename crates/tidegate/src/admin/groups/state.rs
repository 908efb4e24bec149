//! The states and types of groups.

use crate::admin::codes::name_enum;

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
